"""Random rules about where a pod may run. Each trait changes a pod's manifest in place."""

from tests.parity.generators import nodes
from tests.parity.profiles import HOSTNAME, ZONE

NAMESPACES = ["red", "green", "blue"]
NAMESPACE_LABELS = {"team": ["x", "y"], "stage": ["prod", "dev"]}
POD_LABELS = {"app": ["web", "db", "cache"], "tier": ["front", "back"], "version": ["v1", "v2"]}

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_TOPOLOGY_KEYS = [ZONE, HOSTNAME, "rack"]


def selector(dice, vocabulary):
    if dice.chance(0.06):
        return {}
    if dice.chance(0.55):
        return {"matchLabels": {key: dice.choice(vocabulary[key]) for key in dice.some(vocabulary, 1, 1)}}
    return {"matchExpressions": [_expression(dice, key, vocabulary) for key in dice.some(vocabulary, 1, 2)]}


def _expression(dice, key, vocabulary):
    operator = dice.choice(["In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"])
    return {"key": key, "operator": operator, "values": dice.some(vocabulary[key], 1, 2) if "In" in operator else []}


def _pod_selector(dice):
    """With, at times, the label keys that the API server merges into it."""
    if dice.chance(0.04):
        return {}
    if dice.chance(0.12):
        return {"labelSelector": selector(dice, {"app": POD_LABELS["app"]}), "matchLabelKeys": ["version"]}
    return {"labelSelector": selector(dice, POD_LABELS)}


def _node_term(dice, bounds=("2", "4", "010")):
    term = {"matchExpressions": [_expression(dice, key, nodes.LABELS) for key in dice.some(nodes.LABELS, 0, 2)]}
    if dice.chance(0.2):
        comparison = {"key": "generation", "operator": dice.choice(["Gt", "Lt"]), "values": [dice.choice(bounds)]}
        term["matchExpressions"].append(comparison)
    if dice.chance(0.15):
        term["matchFields"] = [_node_name(dice, dice.choice(["In", "NotIn", "NotIn"]))]
    return term


def _node_name(dice, operator="In"):
    return {"key": "metadata.name", "operator": operator, "values": [dice.choice(nodes.NAMES)]}


def _pod_term(dice):
    term = {"topologyKey": dice.choice(_TOPOLOGY_KEYS), **_pod_selector(dice)}
    if dice.chance(0.25):
        term["namespaces"] = dice.some(NAMESPACES, 1, 2)
    if dice.chance(0.3):
        term["namespaceSelector"] = selector(dice, NAMESPACE_LABELS)
    return term


def _set_affinity(pod, kind, when, rules):
    pod["spec"].setdefault("affinity", {}).setdefault(kind, {})[when] = rules


def node_selector(dice, pod):
    pod["spec"]["nodeSelector"] = {key: dice.choice(nodes.LABELS[key]) for key in dice.some(nodes.LABELS, 1, 1)}


def required_node_affinity(dice, pod):
    terms = [_node_term(dice, ("2", "4", "many")) for _ in range(dice.randint(1, 3))]
    _set_affinity(pod, "nodeAffinity", _REQUIRED, {"nodeSelectorTerms": terms})


def named_nodes(dice, pod):
    terms = [{"matchFields": dice.several(_node_name, 1, 2)} for _ in range(dice.randint(1, 3))]
    _set_affinity(pod, "nodeAffinity", _REQUIRED, {"nodeSelectorTerms": terms})


def preferred_node_affinity(dice, pod):
    terms = [{"weight": dice.randint(1, 100), "preference": term} for term in dice.several(_node_term, 1, 3)]
    _set_affinity(pod, "nodeAffinity", _PREFERRED, terms)


def pod_affinity(dice, pod):
    _set_affinity(pod, "podAffinity", _REQUIRED, dice.several(_pod_term, 1, 2))


def pod_anti_affinity(dice, pod):
    _set_affinity(pod, "podAntiAffinity", _REQUIRED, dice.several(_pod_term, 1, 2))


def preferred_pod_affinity(dice, pod):
    for kind in dice.some(["podAffinity", "podAntiAffinity"], 1, 2):
        terms = [{"weight": dice.randint(1, 100), "podAffinityTerm": term} for term in dice.several(_pod_term, 1, 2)]
        _set_affinity(pod, kind, _PREFERRED, terms)


def spread(dice, pod):
    kinds = [(key, when) for key in _TOPOLOGY_KEYS for when in ("DoNotSchedule", "ScheduleAnyway")]
    policies = dict.fromkeys(["nodeAffinityPolicy", "nodeTaintsPolicy"], ("Honor", "Ignore"))
    constraints = pod["spec"]["topologySpreadConstraints"] = []
    for key, when in dice.some(kinds, 1, 3):
        constraint = {"topologyKey": key, "whenUnsatisfiable": when, "maxSkew": dice.choice([1, 1, 1, 2, 5])}
        if when == "DoNotSchedule" and dice.chance(0.3):
            constraint["minDomains"] = dice.randint(1, 6)
        constraints.append(constraint | _pod_selector(dice) | dice.labels(policies, 0.4))


def tolerations(dice, pod):
    def toleration(dice):
        key = dice.choice([*nodes.TAINTS, "node.kubernetes.io/unschedulable", ""])
        effect = dice.choice(["", "", "NoSchedule", "NoExecute", "PreferNoSchedule"])
        if key in nodes.TAINTS and dice.chance(0.5):
            value = dice.choice(nodes.TAINTS[key])
            return {"key": key, "effect": effect, "operator": dice.choice(["", "Equal"]), "value": value}
        return {"key": key, "effect": effect, "operator": "Exists"}

    pod["spec"]["tolerations"] = dice.several(toleration, 1, 3)
