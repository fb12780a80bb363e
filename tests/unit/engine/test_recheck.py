"""A pod that waits for its binding, while another scheduler uses the same nodes."""

import pytest

from kuberth.framework import Action, ClusterEvent, FilterPlugin, PermitPlugin, PreBindPlugin, ReservePlugin, Status
from kuberth.objects import PODS
from kuberth.sandbox.manifests import node, pod

APART = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "topology.kubernetes.io/zone"}
        ]
    }
}


class SlowPermit(PermitPlugin):
    def permit(self, state, pod, node_name):
        self.handle.clock.call_later(10, lambda: self.handle.get_waiting_pod(pod.uid).allow(self.name))
        return Status.wait(60)


class SlowPreBind(PreBindPlugin):
    async def pre_bind(self, state, pod, node_name):
        await self.handle.clock.sleep(10)


@pytest.fixture(params=[SlowPermit, SlowPreBind])
def sim(request, offline):
    started = offline(request.param)
    started.add(node("n", zone="a"))
    return started


def foreign(cpu, node_name="n", **fields):
    return pod("foreign", cpu, schedulerName="other", nodeName=node_name, **fields)


def test_a_pod_whose_room_is_taken_goes_elsewhere(sim):
    sim.add(pod("web", cpu="3"))
    sim.add(foreign("2"), node("spare"))
    sim.advance(10)
    assert sim.node_of("web") is None
    assert sim.why_pending("web") == "0/1 nodes are available: 1 Insufficient cpu."
    sim.advance(15)
    assert sim.node_of("web") == "spare"


def test_a_pod_that_still_fits_is_bound(sim):
    sim.add(pod("web", cpu="3"))
    sim.add(foreign("1"))
    sim.advance(10)
    assert sim.node_of("web") == "n"


def test_only_as_many_pods_give_way_as_must(sim):
    sim.add(pod("a", cpu="2"), pod("b", cpu="2"))
    sim.add(foreign("2"))
    sim.advance(10)
    assert {sim.node_of("a"), sim.node_of("b")} == {"n", None}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [({"affinity": APART}, {"labels": {"app": "db"}}), ({"labels": {"app": "db"}}, {"affinity": APART})],
)
def test_anti_affinity_with_a_pod_on_another_node_counts(sim, ours, theirs):
    sim.add(pod("web", **ours))
    sim.add(node("neighbour", zone="a"), foreign("1", "neighbour", **theirs))
    sim.advance(10)
    assert "anti-affinity" in sim.why_pending("web")


def test_a_node_that_was_cordoned_or_removed_gets_no_pod(sim):
    sim.add(pod("web"))
    sim.patch("Node", "n", {"spec": {"unschedulable": True}})
    sim.advance(10)
    assert "unschedulable" in sim.why_pending("web")
    sim.add(node("second"))
    sim.advance(5)
    sim.delete("Node", "second")
    sim.advance(10)
    assert any("were removed" in event.note for event in sim.events("FailedScheduling"))
    assert sim.node_of("web") is None


def test_nothing_is_bound_after_a_wait_while_the_watch_is_behind(sim):
    sim.add(pod("web"))
    watch = sim.engine.informers.get(PODS)
    watch.current = False
    sim.advance(30)
    assert sim.node_of("web") is None
    watch.current = True
    sim.advance(1)
    assert sim.node_of("web") == "n"


def test_what_unreserve_frees_after_a_recheck_wakes_the_pods_that_need_it(offline):
    class OneLicence(FilterPlugin, ReservePlugin):
        holder = None

        def filter(self, state, pod, node):
            return None if self.holder in (None, pod.uid) else Status.unresolvable("the licence is taken")

        def reserve(self, state, pod, node_name):
            self.holder = pod.uid

        def unreserve(self, state, pod, node_name):
            self.holder = None

        def events_to_register(self):
            return [ClusterEvent(PODS, Action.DELETE)]

    sim = offline(OneLicence, SlowPermit)
    sim.add(node("n"), pod("first"), pod("second", tolerations=[{"operator": "Exists"}]))
    sim.advance(5)
    sim.patch("Node", "n", {"spec": {"taints": [{"key": "repair", "effect": "NoSchedule"}]}})
    sim.advance(30)
    assert sim.node_of("second") == "n"
