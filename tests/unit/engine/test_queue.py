"""Order, backoff, gates, activation and the periodic retry."""

from itertools import pairwise

import pytest

from kuberth.framework import Action, ClusterEvent, Status
from kuberth.objects import NODES, PODS
from kuberth.sandbox.manifests import node, pod
from tests.support.config import profile
from tests.unit.engine.support import Stuck, condition, failures, info, only, plugin, queued, relabel, terminate


def bound(sim):
    return [each.name for each in sim.events("Scheduled")]


def test_pods_go_by_priority_then_arrival_across_profiles(offline):
    sim = offline(profiles=[profile(), profile(name="batch")])
    sim.add(node("n"), pod("c"), pod("a", priority=2, schedulerName="batch"), pod("d"), pod("b", priority=1))
    sim.add(pod("foreign", schedulerName="another"))
    assert bound(sim) == ["a", "b", "c", "d"]


def test_a_queue_sort_plugin_sets_the_order(offline):
    by_name = plugin(sort_key=lambda queued: queued.pod.name)
    sim = offline(by_name, **only(by_name, point="queueSort"))
    sim.add(node("n"), pod("c", priority=9), pod("a"), pod("b"))
    assert bound(sim) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("settings", "gaps"),
    [({}, [1, 2, 4, 8, 10, 10]), ({"podInitialBackoffSeconds": 3, "podMaxBackoffSeconds": 13}, [3, 6, 12, 13])],
)
def test_backoff_after_errors_doubles_up_to_its_limit_and_is_waited_out(offline, settings, gaps):
    times = []
    sim = offline(plugin(pre_filter=lambda *_: times.append(sim.clock.monotonic()) or Status.error("no")), **settings)
    sim.add(node("a"), pod("web"))
    sim.add(node("b"))
    sim.advance(sum(gaps))
    assert [later - earlier for earlier, later in pairwise(times)] == gaps


def test_a_pod_in_backoff_goes_after_active_pods_but_does_not_wait_for_an_idle_scheduler(offline):
    sim = offline()
    sim.add(node("tiny", cpu="10m"), pod("failed", priority=9))
    sim.add(node("a"), pod("fresh"))
    assert bound(sim) == ["fresh", "failed"]


def test_pending_skips_the_backoff(offline):
    sim = offline(plugin(filter=lambda state, pod, node: None if node.name == "a" else Status.pending("soon")))
    sim.add(node("early"), pod("failed", priority=9))
    sim.add(node("a"), pod("fresh"))
    assert bound(sim) == ["failed", "fresh"]


def test_a_pod_waits_for_the_first_node(offline):
    sim = offline()
    sim.add(pod("web"))
    assert sim.why_pending("web") == "no nodes available to schedule pods"
    sim.add(node("a"))
    sim.advance(1)
    assert sim.node_of("web") == "a"


def test_a_gated_pod_has_no_attempt_until_its_gate_is_lifted(offline):
    sim = offline()
    sim.add(node("a"), pod("web", schedulingGates=[{"name": "wait"}]))
    sim.handle.activate([info(sim, "web")])
    sim.advance(700)
    assert (queued(sim, "web").attempts, sim.why_pending("web"), failures(sim, "web")) == (0, None, [])
    assert sim.engine.queue.sizes()["gated"] == 1
    sim.patch("Pod", "web", {"spec": {"schedulingGates": None}})
    assert sim.node_of("web") == "a"


def test_only_its_own_events_release_a_gating_plugins_pod(offline):
    verdict = [Status.unresolvable("closed")]
    sim = offline(plugin(pre_enqueue=lambda pod: verdict[0], events=[ClusterEvent(NODES, Action.UPDATE_LABEL)]))
    sim.add(node("a"), pod("web"))
    verdict[0] = None
    sim.add(node("b"))
    sim.advance(700)
    assert sim.node_of("web") is None
    relabel(sim, "Node", "a", open="yes")
    assert sim.node_of("web")


def test_a_rejected_pod_is_retried_after_five_minutes_without_rewriting_its_status(offline):
    sim = offline(Stuck)
    sim.add(node("a"), pod("web", labels={"stuck": ""}))
    written = sim.get("Pod", "web")
    sim.advance(299)
    assert len(failures(sim, "web")) == 1
    sim.advance(31)
    assert (len(failures(sim, "web")), sim.get("Pod", "web")) == (2, written)


def test_the_five_minute_retry_keeps_a_longer_backoff(offline):
    sim = offline(
        plugin(permit=lambda *_: Status.unschedulable("no")), podInitialBackoffSeconds=500, podMaxBackoffSeconds=500
    )
    sim.add(node("a"), pod("web"))
    sim.advance(499)
    assert len(failures(sim, "web")) == 1
    sim.advance(1)
    assert len(failures(sim, "web")) == 2


def test_a_new_message_keeps_the_transition_time(offline):
    sim = offline()
    sim.add(node("a"), pod("web", cpu="9"))
    first = condition(sim, "web")
    sim.add(node("b"))
    sim.advance(330)
    assert condition(sim, "web")["message"].startswith("0/2")
    assert condition(sim, "web")["lastTransitionTime"] == first["lastTransitionTime"]


def test_a_terminating_pod_is_skipped(offline):
    sim = offline()
    sim.add(node("a"), pod("web", cpu="9"))
    terminate(sim, "web")
    sim.add(node("large", cpu="9"))
    assert (sim.node_of("web"), failures(sim, "web")[1:]) == (None, ["skip schedule deleting pod: default/web"])


@pytest.mark.parametrize("status", [Status.unresolvable("no"), Status.error("no")])
def test_activate_ends_a_wait_or_a_backoff(offline, status):
    verdicts = iter([status, None])
    sim = offline(plugin(pre_filter=lambda *_: next(verdicts), events=[]))
    sim.add(node("a"), pod("web"))
    sim.handle.activate([info(sim, "web")])
    sim.settle()
    assert sim.node_of("web") == "a"


def test_activating_a_pod_in_flight_retries_it_if_it_fails(offline):
    verdicts = iter([Status.unresolvable("no"), None])
    sim = offline(plugin(pre_filter=lambda state, pod, _: sim.handle.activate([pod]) or next(verdicts), events=[]))
    sim.add(node("a"), pod("web"))
    assert sim.node_of("web") == "a"


@pytest.mark.parametrize("activates_early", [False, True])
def test_pre_enqueue_may_activate_a_whole_gang(offline, activates_early):
    members = {}

    def pre_enqueue(pod):
        members[pod.uid] = pod
        if activates_early or len(members) == 3:
            sim.handle.activate(members.values())
        return None if len(members) == 3 else Status.unresolvable("incomplete")

    sim = offline(plugin(pre_enqueue=pre_enqueue, events=[]))
    sim.add(node("n"), pod("a"), pod("b"))
    sim.add(pod("c"))
    assert (sorted(bound(sim)), sim.events("FailedScheduling")) == (["a", "b", "c"], [])


def test_a_hint_may_activate_other_pods(offline):
    def hint(pod, old, new):
        sim.handle.activate([info(sim, "second")])
        return pod.name == "first"

    def two_nodes(state, pod, nodes):
        return None if len(nodes) == 2 else Status.unresolvable("no")

    sim = offline(
        plugin(pre_filter=two_nodes, events=[ClusterEvent(NODES, hint=hint), ClusterEvent(PODS, Action.DELETE)])
    )
    sim.add(node("a"), pod("first"), pod("second"))
    sim.add(node("b"))
    assert sorted(bound(sim)) == ["first", "second"]
