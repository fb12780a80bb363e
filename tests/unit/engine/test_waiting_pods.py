"""Permit, and the pods that it holds."""

from kuberth.framework import Status
from kuberth.sandbox.manifests import node, pod
from tests.unit.engine.support import Hold, affinity, failures, info, plugin, relabel, terminate


def held(name="web", seconds=60, labels=None, **fields):
    return pod(name, labels={"hold": str(seconds), **(labels or {})}, **fields)


def test_a_pod_holds_its_room_and_binds_once_every_plugin_allows_it(offline):
    sim = offline(Hold, plugin(permit=lambda *_: Status.wait(10)))
    sim.add(node("a"), held(cpu="3"), pod("other", cpu="3"))
    assert "Insufficient cpu" in sim.why_pending("other")
    [waiting] = sim.handle.waiting_pods()
    assert (waiting.pod.name, waiting.pod.node_name, waiting.pending_plugins) == ("web", "a", ["Hold", "Probe"])
    assert sim.handle.get_waiting_pod(waiting.pod.uid) is waiting

    waiting.allow("Probe")
    waiting.allow("Stranger")
    sim.advance(30)
    assert (sim.node_of("web"), waiting.pending_plugins) == (None, ["Hold"])
    waiting.allow("Hold")
    waiting.reject("Hold", "too late")
    sim.settle()
    assert sim.node_of("web") == "a"
    assert (sim.handle.waiting_pods(), sim.handle.get_waiting_pod(waiting.pod.uid)) == ([], None)


def test_a_rejection_stands_and_frees_the_room(offline):
    sim = offline(Hold)
    sim.add(node("a"), held(cpu="3"), pod("other", cpu="3"))
    [waiting] = sim.handle.waiting_pods()
    waiting.reject("Hold", "not today")
    waiting.allow("Hold")
    sim.settle()
    assert (sim.why_pending("web"), sim.node_of("other")) == ("0/1 nodes are available: 1 not today.", "a")


def test_the_handle_rejects_by_uid(offline):
    sim = offline(Hold)
    sim.add(node("a"), held())
    assert not sim.handle.reject_waiting_pod("unknown")
    assert sim.handle.reject_waiting_pod(info(sim, "web").uid)
    sim.settle()
    assert failures(sim, "web") == ["0/1 nodes are available: 1 removed."]


def test_the_shortest_timeout_rejects_and_none_exceeds_15_minutes(offline):
    sim = offline(Hold, plugin(permit=lambda *_: Status.wait(float("inf"))))
    sim.add(node("a"), held("short", 10), pod("long"))
    sim.advance(10)
    assert sim.why_pending("short").endswith("1 rejected due to timeout after waiting 10s at plugin Hold.")
    sim.delete("Pod", "short")
    sim.advance(890)
    assert sim.why_pending("long").endswith("after waiting 15m0s at plugin Probe.")


def test_a_later_rejection_overrules_a_wait(offline):
    sim = offline(Hold, plugin(permit=lambda *_: Status.unschedulable("no")))
    sim.add(node("a"), held())
    assert (sim.why_pending("web"), sim.handle.waiting_pods()) == ("0/1 nodes are available: 1 no.", [])


def test_a_gang_larger_than_the_cap_on_binds_gathers(offline):
    def permit(state, pod, node_name):
        if len(gathered := sim.handle.waiting_pods()) < 99:
            return Status.wait(60)
        for each in gathered:
            each.allow("Probe")
        return None

    sim = offline(plugin(permit=permit))
    sim.add(node("a"), *(pod(f"p{n}", cpu="1m") for n in range(100)))
    assert len(sim.events("Scheduled")) == 100


def test_deleting_a_waiting_pod_unreserves_it(offline):
    unreserved = []
    sim = offline(Hold, plugin(unreserve=lambda state, pod, node: unreserved.append(pod.name)))
    sim.add(node("a"), held("gone"), held("going"))
    sim.delete("Pod", "gone")
    terminate(sim, "going")
    sim.advance(5)
    assert (unreserved, sim.engine.waiting, list(sim.handle.nodes[0].pods)) == (["gone", "going"], {}, [])


def test_a_preempted_waiting_pod_is_not_deleted_and_tries_elsewhere(offline):
    sim = offline(Hold)
    sim.add(node("a"), held(cpu="3"))
    sim.add(node("b"), pod("urgent", cpu="3", priority=1, nodeSelector={"kubernetes.io/hostname": "a"}))
    assert (sim.node_of("urgent"), failures(sim, "web")) == ("a", ["0/1 nodes are available: 1 preempted."])
    sim.advance(1)
    assert [each.pod.node_name for each in sim.handle.waiting_pods()] == ["b"]


def test_a_waiting_pod_wakes_a_pod_that_wants_its_company(offline):
    sim = offline(Hold)
    sim.add(node("a"), pod("follower", affinity=affinity(app="leader")))
    sim.add(held("leader", labels={"app": "leader"}))
    assert sim.node_of("follower") == "a"


def test_a_label_that_was_lost_while_waiting_stops_being_an_obstacle(offline):
    sim = offline(Hold)
    sim.add(node("a"), held(labels={"app": "noisy"}), pod("shy", affinity=affinity(anti=True, app="noisy")))
    relabel(sim, "Pod", "web", app="quiet")
    sim.handle.waiting_pods()[0].allow("Hold")
    sim.settle()
    assert sim.node_of("shy") == "a"
