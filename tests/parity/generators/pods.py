"""Random pods, placed, nominated and to be scheduled, and changes to them."""

from datetime import UTC, datetime, timedelta

from tests.parity.generators import placement, resources, workloads
from tests.parity.profiles import PROFILES
from tests.parity.world import GATE, is_terminating

TRAITS = {
    resources.init_containers: (0.25, 0.25),
    resources.large_requests: (0.3, 0.12),
    resources.unusual_resources: (0.2, 0.2),
    resources.overhead: (0.12, 0.12),
    resources.pod_level_resources: (0.15, 0.15),
    resources.host_port: (0.2, 0.3),
    workloads.owned: (0.4, 0),
    placement.tolerations: (0.4, 0),
    placement.node_selector: (0.12, 0),
    placement.required_node_affinity: (0.15, 0),
    placement.named_nodes: (0.06, 0),
    placement.preferred_node_affinity: (0.3, 0),
    placement.pod_affinity: (0.15, 0.12),
    placement.pod_anti_affinity: (0.18, 0.06),
    placement.preferred_pod_affinity: (0.25, 0.15),
    placement.spread: (0.35, 0),
}
"""The chance of each, applied in this order, in a probe and in any other pod."""

_PRIORITIES = [-5, 0, 0, 10, 10, 1000]
_MAX_NOMINEES = 3


def _pod(dice, stem, column):
    labels = dice.labels(placement.POD_LABELS, 0.75)
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": dice.name(stem), "namespace": workloads.namespace_name(dice), "labels": labels},
        "spec": {
            "schedulerName": dice.choice([PROFILES[0], *PROFILES])["schedulerName"],
            "priority": dice.choice(_PRIORITIES),
            "containers": dice.several(resources.container, 1, 2),
        },
    }
    for trait, chances in TRAITS.items():
        if dice.chance(chances[column]):
            trait(dice, pod)
    return pod


def probe(dice, world):
    pod = _pod(dice, "probe", 0)
    pod["spec"]["priority"] += dice.choice([0, 1, 2000])
    if dice.chance(0.06):
        pod["spec"]["preemptionPolicy"] = "Never"
    if dice.chance(0.12):
        draining = [each["spec"]["nodeName"] for each in world.placed_pods() if is_terminating(each)]
        pod["status"] = {"nominatedNodeName": dice.choice([*draining, _node_name(dice, world)])}
    return pod


def placed(dice, node_name, others):
    """No two start at the same time, which is what leaves upstream's preemption without ties."""
    pod = _pod(dice, "placed", 1)
    pod["spec"]["nodeName"] = node_name
    # A kubelet refuses a second user of a host port, and upstream counts on that. See `test_exceptions.py`.
    taken = {resources.host_port_of(each) for each in others if each["spec"]["nodeName"] == node_name}
    if resources.host_port_of(pod) in taken - {None}:
        return placed(dice, node_name, others)
    started = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=dice.randrange(300), seconds=dice.serial())
    pod["status"] = {"startTime": started.strftime("%Y-%m-%dT%H:%M:%SZ")}
    return pod


def _node_name(dice, world):
    return dice.choice(world.all("Node"))["metadata"]["name"]


def place(dice, world):
    pod = placed(dice, _node_name(dice, world), world.placed_pods())
    if all("startTime" in each["status"] for each in world.placed_pods()):
        pod["status"] = {}  # one pod may have yet to start
    world.add(pod)


def remove(dice, world):
    terminating = [pod for pod in world.placed_pods() if is_terminating(pod)]
    for pod in dice.some(terminating if terminating and dice.chance(0.8) else world.placed_pods(), 1, 1):
        world.delete(pod)


def terminate(dice, world):
    for pod in dice.some(world.placed_pods(), 1, 1):
        world.terminate(pod)


def finish(dice, world):
    for pod in dice.some([each for each in world.placed_pods() if not is_terminating(each)], 1, 1):
        world.patch(pod, {"status": {"phase": dice.choice(["Succeeded", "Failed"])}})


def relabel(dice, world):
    for pod in dice.some(world.all("Pod"), 1, 1):
        world.patch(pod, dice.relabelling(placement.POD_LABELS))


def resize(dice, world):
    for pod in dice.some(world.placed_pods(), 1, 1):
        world.patch(pod, {"status": resources.resizing_status(dice, pod)})


def nominate(dice, world):
    """A gate keeps a nominee pending."""
    status = {"status": {"nominatedNodeName": _node_name(dice, world)}}
    nominees = world.nominees()
    if nominees and dice.chance(0.3):
        world.patch(dice.choice(nominees), status)
        return
    if len(nominees) == _MAX_NOMINEES:
        world.delete(nominees[0])
    pod = _pod(dice, "nominee", 1)
    pod["spec"] |= {"schedulingGates": GATE, "priority": dice.choice([0, 10, 1000, 5000])}
    world.add(pod | status)
