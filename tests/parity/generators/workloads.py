"""Random namespaces, disruption budgets, and the objects that give default spreading its selectors."""

from tests.parity.generators.placement import NAMESPACE_LABELS, NAMESPACES, POD_LABELS, selector

CONTROLLERS = {"ReplicaSet": "apps/v1", "StatefulSet": "apps/v1", "ReplicationController": "v1"}


def namespace_name(dice):
    """Mostly one, so that pods often meet."""
    return dice.choices(NAMESPACES, [6, 2, 1])[0]


def _manifest(api_version, kind, name, namespace, **rest):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **rest}


def namespaces(dice):
    for name in NAMESPACES:
        metadata = {"name": name, "labels": dice.labels(NAMESPACE_LABELS, 0.7)}
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def services(dice):
    for name in ("front", "back", "admin"):
        spec = {"clusterIP": "None", "ipFamilyPolicy": "SingleStack", "selector": dice.labels(POD_LABELS, 0.4)}
        yield _manifest("v1", "Service", name, namespace_name(dice), spec=spec)


def controllers(dice):
    for kind, api_version in CONTROLLERS.items():
        labels = {key: dice.choice(POD_LABELS[key]) for key in dice.some(POD_LABELS, 1, 2)}
        expressions = [{"key": key, "operator": "In", "values": [value, "other"]} for key, value in labels.items()]
        chosen = dice.choice([{"matchLabels": labels}, {"matchExpressions": expressions}])
        template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "app"}]}}
        spec = {"selector": labels if api_version == "v1" else chosen, "template": template}
        yield _manifest(api_version, kind, "owner", namespace_name(dice), spec=spec)


def budgets(dice):
    for name in ("one", "two", "three", "four"):
        spec = {"selector": selector(dice, POD_LABELS)} if dice.chance(0.9) else {}
        status = {"disruptionsAllowed": dice.choice([0, 0, 1, 2])}
        yield _manifest("policy/v1", "PodDisruptionBudget", name, namespace_name(dice), spec=spec, status=status)


def owned(dice, pod):
    kind = dice.choice(list(CONTROLLERS))
    owner = {"apiVersion": CONTROLLERS[kind], "kind": kind, "name": "owner", "uid": "1", "controller": dice.chance(0.9)}
    pod["metadata"]["ownerReferences"] = [owner]


def relabel_namespace(dice, world):
    world.patch(dice.choice(world.all("Namespace")), dice.relabelling(NAMESPACE_LABELS))


def retarget_service(dice, world):
    labels = dict.fromkeys(POD_LABELS) | dice.labels(POD_LABELS, 0.4)
    world.patch(dice.choice(world.all("Service")), {"spec": {"selector": labels}})


def spend_budget(dice, world):
    disrupted = {pod["metadata"]["name"]: "2024-01-01T00:00:00Z" for pod in dice.some(world.placed_pods(), 0, 6)}
    status = {"disruptionsAllowed": dice.randint(0, 2), "disruptedPods": disrupted}
    world.patch(dice.choice(world.all("PodDisruptionBudget")), {"status": status})
