"""Random histories: no gang starts in part, nothing stays reserved, and a gang that fits is not left waiting."""

from random import Random

import pytest

from kuberth.framework import PermitPlugin, ReservePlugin, Status
from kuberth_plugins.coscheduling.store import Gangs
from tests.support.gangs import GPU, gpu_node, gpu_pod, holds_nothing, member, members_of, nodes_of


class History:
    def __init__(self, offline, seed):
        self.random = random = Random(seed)
        self.reserved = reserved = set()
        self.flaky = True
        history = self

        class Fickle(ReservePlugin, PermitPlugin):
            def reserve(self, state, pod, node_name):
                reserved.add(pod.uid)

            def unreserve(self, state, pod, node_name):
                reserved.discard(pod.uid)

            def permit(self, state, pod, node_name):
                roll = random.random() if history.flaky else 1
                return Status.unschedulable("not now") if roll < 0.05 else Status.wait(2) if roll < 0.1 else None

        self.sim = offline("Coscheduling", Fickle)
        self.minimum, self.unborn = {}, []
        self.names = (f"n{n}" for n in range(1000))

    def step(self):
        random, sim, name = self.random, self.sim, next(self.names)
        pods, nodes, roll = sim.store.items("Pod"), sim.store.items("Node"), random.random()
        if roll < 0.12 or len(nodes) < 2:
            sim.store.create(gpu_node(name, random.randint(1, 4)))
        elif roll < 0.3:
            size = self.minimum[name] = random.randint(2, 5)
            priority = random.choice([0, 0, 10])
            self.unborn += [member(name, n, size, priority=priority) for n in range(size + random.randint(0, 1))]
        elif roll < 0.6:
            random.shuffle(self.unborn)
            for _ in self.unborn[: random.randint(1, 6)]:
                sim.store.create(self.unborn.pop())
        elif roll < 0.7:
            sim.store.create(gpu_pod(name, priority=random.choice([0, 5, 20])))
        elif roll < 0.85 and pods:
            chosen = random.choice(pods)["metadata"]["name"]
            for each in members_of(pods, chosen.rpartition("-")[0]) if "-" in chosen and roll < 0.8 else [None]:
                sim.store.delete("Pod", each["metadata"]["name"] if each else chosen, "default")
        elif roll < 0.88:
            sim.store.patch("Node", random.choice(nodes)["metadata"]["name"], {"spec": {"unschedulable": True}})
        else:
            sim.advance(random.choice([1, 3, 20, 310]))

    def watch_bindings(self):
        """Each gang's first bindings must number its minimum."""
        self.bindings = bindings = {}
        patch = self.sim.store.patch

        def noting(kind, name, change, *args, **settings):
            patched = patch(kind, name, change, *args, **settings)
            if change.get("spec", {}).get("nodeName"):
                bindings.setdefault(name.rpartition("-")[0], []).append(name)
            return patched

        self.sim.store.patch = noting

    def free_gpus(self):
        nodes = [each for each in self.sim.handle.nodes if not each.node.spec.unschedulable]
        return sum(each.allocatable[GPU] - each.requested.get(GPU, 0) for each in nodes)


@pytest.mark.parametrize("seed", range(24))
def test_random_histories(offline, monkeypatch, seed):
    # The loop is shared after every cycle or never, so that a history does not depend on the machine's speed.
    monkeypatch.setattr("kuberth.engine.inbox.TIME_SLICE", -1 if seed % 2 else 1e9)
    history = History(offline, seed)
    sim = history.sim
    history.watch_bindings()
    for _ in range(60):
        history.step()
        if history.random.random() < 0.6:
            sim.settle()
            for name, bound in history.bindings.items():
                assert len(bound) >= history.minimum.get(name, 0), f"{name} started in part"

    history.flaky = False
    sim.advance(100)
    gangs = sim.engine.shared[Gangs].value
    assert holds_nothing(sim.engine)
    assert history.reserved.isdisjoint(sim.engine.queue.pods)
    for name, minimum in history.minimum.items():
        if not nodes_of(sim, name) and len(members_of(sim.store.items("Pod"), name)) >= minimum:
            assert gangs.holds.by_gang or history.free_gpus() < minimum, f"{name} fits, and waits"

    for each in sim.store.items("Pod"):
        sim.store.delete("Pod", each["metadata"]["name"], "default")
    sim.settle()
    assert not any([gangs.by_key, gangs.by_member, gangs.blocked, gangs.holds.by_gang, gangs.holds.kept_out])
