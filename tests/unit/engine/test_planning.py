"""What a plugin that plans for several pods asks of the engine."""

import asyncio

from kuberth.framework import CycleState, PreFilterPlugin, Status
from kuberth.sandbox.manifests import node, pod


def pending(sim, name):
    return next(each.pod for each in sim.engine.queue.pods.values() if each.pod.name == name)


class Closed(PreFilterPlugin):
    def pre_filter(self, state, pod, nodes):
        self.handle.shared("tried", list).append(pod.name)
        return Status.unresolvable("closed")

    def events_to_register(self):
        return []


def test_prepare_may_wait_and_its_state_reaches_pre_filter(offline):
    class Prepared(PreFilterPlugin):
        async def prepare(self, state, pod):
            await asyncio.sleep(0)
            state.write("answer", "prepared")

        def pre_filter(self, state, pod, nodes):
            return Status.unresolvable(state.read("answer", "unprepared"))

    sim = offline(Prepared)
    sim.add(node("n"), pod("web"))
    assert "available: prepared." in sim.why_pending("web")
    assert sim.handle.run_pre_filter_plugins(CycleState(), pending(sim, "web"))[1].message == "unprepared"


def test_pods_that_are_activated_first_go_in_order_whatever_their_priority(offline):
    sim = offline(Closed)
    sim.add(node("n"), pod("high", priority=9), pod("a"), pod("b"))
    sim.handle.activate([pending(sim, "high")])
    sim.handle.activate([pending(sim, "b"), pending(sim, "a")], first=True)
    sim.settle()
    assert sim.handle.shared("tried", list)[3:] == ["b", "a", "high"]


def test_a_pod_can_be_woken_by_the_plugins_that_rejected_it_in_a_what_if(offline):
    sim = offline(Closed)
    sim.add(node("small", "1"), pod("light", "2"), pod("heavy", "2"))
    statuses = sim.handle.run_filter_plugins(CycleState(), pending(sim, "light"), sim.handle.nodes)
    sim.handle.wake_when_helped(pending(sim, "light"), statuses)
    sim.add(node("large"))
    assert sim.handle.shared("tried", list)[2:] == ["light"]
