"""The Python that a cycle runs does not grow with the cluster."""

import sys

from kuberth.sandbox.manifests import node, pod
from kuberth_plugins.dynamic_resources import allocator
from tests.support.devices import (
    ATTRIBUTES,
    claim,
    device,
    device_class,
    exactly,
    resource_slice,
    same,
    using,
)

NODES = 5000
GPU, LICENCE = exactly(1, f"{ATTRIBUTES}.numa < 2"), exactly(of="licence")
SHAPES = {
    "count": {},
    "first available": {"requests": [[exactly(9), GPU]]},
    "all": {"requests": [exactly("All")]},
    "constrained": {"requests": [GPU, GPU], "constraints": [same("numa")]},
    "local and shared": {"requests": [GPU, GPU, LICENCE]},
}


def lines_run(action):
    """In the plugin. Unlike calls, lines also count the steps of a loop that calls nothing."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        if "kuberth_plugins/dynamic_resources" not in frame.f_code.co_filename:
            return None
        count += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(previous)
    return count


def test_a_cycle_among_5000_nodes_with_devices_loops_over_neither(offline, monkeypatch):
    monkeypatch.setattr(allocator, "MAX_STALL", 600)
    sim = offline()
    monkeypatch.setattr(sim.engine, "validate_state", lambda: None)
    sim.add(device_class("gpu", "device.driver != 'licence'"), device_class("licence", "device.driver == 'licence'"))
    sim.add(resource_slice("licences", NODES, driver="licence", allNodes=True))
    for name in map(str, range(NODES)):
        sim.store.create(node(name))
        sim.store.create(
            resource_slice(name, [device(f"d{n}", numa=n, uuid=f"{name}-{n}") for n in (0, 1)] + [device("d2", numa=1)])
        )

    def schedule(name, requests=(), **devices):
        sim.add(claim(name, *requests, **devices), pod(name, resourceClaims=using(name)))
        assert sim.node_of(name)

    for name, shape in SHAPES.items():
        schedule(f"{name} first", **shape)
        assert 0 < lines_run(lambda: schedule(name, **shape)) < NODES, name  # noqa: B023
