"""Seeded random clusters, changes and probes.

To cover another plugin, add its objects to `OBJECTS`, what pods say about them to `pods.TRAITS`, its changes to
`RARE_CHANGES`, and its reasons to `coverage.py`. The bench needs no change for a new kind.
"""

from tests.parity.generators import nodes, pods, workloads

OBJECTS = [workloads.namespaces, workloads.services, workloads.controllers, workloads.budgets]

CHANGES = {
    pods.place: 6,
    pods.remove: 5,
    pods.terminate: 1,
    pods.finish: 0.5,
    pods.relabel: 2,
    pods.resize: 2,
    pods.nominate: 2,
    nodes.relabel: 1,
    nodes.retaint: 1,
    nodes.resize: 1,
    nodes.come_or_go: 0.5,
}
"""One is made before each probe, by weight."""

RARE_CHANGES = [workloads.relabel_namespace, workloads.retarget_service, workloads.spend_budget, nodes.pull_images]
"""These cost a restart of kube-scheduler, so they are made together."""


def cluster(dice):
    manifests = [manifest for make in OBJECTS for manifest in make(dice)]
    placed = []
    for name in dice.some(nodes.NAMES, 3, 12):
        node = nodes.node(dice, name)
        node["status"]["images"] = nodes.images(dice)
        manifests.append(node)
        for _ in range(dice.randint(1, 5)):
            placed.append(pods.placed(dice, name, placed))
    return manifests + placed


def probes(dice, world, count):
    """Fills the world with a new cluster, and changes it before each probe."""
    world.become(cluster(dice))
    for number in range(count):
        if number == count // 2:
            for change in RARE_CHANGES * 2:
                change(dice, world)
        dice.choices(list(CHANGES), list(CHANGES.values()))[0](dice, world)
        yield pods.probe(dice, world)
