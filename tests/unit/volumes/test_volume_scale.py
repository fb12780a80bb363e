"""A cycle does no Python work for each node, volume or placed pod. Lines are counted, so speed plays no part."""

import sys

from kuberth.sandbox.manifests import node
from kuberth.simulator.simulation import Simulation
from tests.support import config
from tests.support.storage import (
    DRIVER,
    HOSTNAME,
    attachment,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    pod_with,
    storage_class,
    volume,
)

AVAILABLE = {"status": {"phase": "Available"}}


def node_with_storage(name):
    return [
        node(name),
        csi_node(name, {DRIVER: 20}),
        capacity(name, "ssd", {HOSTNAME: name}, "9Gi"),
        volume(f"{name}-1", name, labels={"disk": name}) | AVAILABLE,
        volume(f"{name}-2", name, "2Gi") | AVAILABLE,
        *bound(name, name),
        attachment(name, name, name),
        pod_with(name, name, {"gcePersistentDisk": {"pdName": name}}, nodeName=name),
    ]


def newcomer(name, near):
    """It needs all that the plugins do: two matches, provisioning, an exclusive claim and an inline disk."""
    claims = [
        claim(f"{name}-picky", selector={"matchLabels": {"disk": near}}),
        claim(f"{name}-any"),
        claim(f"{name}-new", "ssd", accessModes=["ReadWriteOncePod"]),
    ]
    names = [each["metadata"]["name"] for each in claims]
    return [*claims, pod_with(name, *names, {"gcePersistentDisk": {"pdName": name}})]


def lines_to_schedule_a_pod(node_count):
    """In a cluster that has just gained and lost a node, and whose columns an earlier pod has built."""
    with Simulation(config.load()) as sim:

        def add(manifests):
            for manifest in manifests:
                sim.store.create(manifest)
            sim.settle()

        add([storage_class(), storage_class("ssd", DRIVER), csi_driver()])
        add(each for number in range(node_count) for each in node_with_storage(f"n{number}"))
        add(newcomer("first", "n0"))
        lines = 0

        def count(frame, event, arg):
            nonlocal lines
            lines += event == "line"
            return count

        earlier = sys.gettrace()
        sys.settrace(count)
        try:
            sim.store.delete("Node", "n1")
            add(node_with_storage("late"))
            add(newcomer("second", "n2"))
        finally:
            sys.settrace(earlier)
        assert sim.store.get("Pod", "second", "default")["spec"]["nodeName"] == "n2"
        return lines


def test_five_thousand_nodes_cost_a_pod_hardly_more_lines_than_a_hundred():
    # One loop over the nodes would add 4,900.
    assert lines_to_schedule_a_pod(5000) - lines_to_schedule_a_pod(100) < 2000
