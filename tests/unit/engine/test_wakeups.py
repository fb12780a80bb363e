"""Events to register, queueing hints, and the replay of changes that arrive during an attempt."""

import pytest

from kuberth.engine.queue import wakeups
from kuberth.framework import Action, ClusterEvent, PreFilterPlugin, Status
from kuberth.objects import NODES, PODS, Resource, Unstructured
from kuberth.sandbox.manifests import node, pod
from tests.unit.engine.support import Hold, affinity, plugin, queued, relabel, terminate

RACKS = Resource("example.com/v1", "Rack", "racks", Unstructured)
SMALLER = {"spec": {"containers": pod("", cpu="1m")["spec"]["containers"]}}

CHANGES = {
    (NODES, Action.ADD): lambda sim: sim.add(node("b")),
    (NODES, Action.DELETE): lambda sim: sim.delete("Node", "a"),
    (NODES, Action.UPDATE_LABEL): lambda sim: relabel(sim, "Node", "a", new="label"),
    (NODES, Action.UPDATE_NODE_TAINT): lambda sim: sim.patch("Node", "a", {"spec": {"unschedulable": True}}),
    (NODES, Action.UPDATE_NODE_ANNOTATION): lambda sim: sim.patch(
        "Node", "a", {"metadata": {"annotations": {"a": ""}}}
    ),
    (NODES, Action.UPDATE_NODE_ALLOCATABLE): lambda sim: sim.patch(
        "Node", "a", {"status": {"allocatable": {"cpu": "9"}}}
    ),
    (NODES, Action.UPDATE_NODE_CONDITION): lambda sim: sim.patch("Node", "a", {"status": {"conditions": []}}),
    (PODS, Action.ADD): lambda sim: sim.add(pod("new", nodeName="a")),
    (PODS, Action.DELETE): lambda sim: sim.patch("Pod", "placed", {"status": {"phase": "Succeeded"}}),
    (PODS, Action.UPDATE_LABEL): lambda sim: relabel(sim, "Pod", "placed", new="label"),
    (PODS, Action.UPDATE_POD_SCALE_DOWN): lambda sim: sim.patch("Pod", "placed", SMALLER),
    (PODS, Action.UPDATE_POD_TERMINATING): lambda sim: terminate(sim, "placed"),
    (RACKS, Action.ADD): lambda sim: sim.add({"kind": "Rack", "metadata": {"name": "r"}}),
}


def refusing(events, name="Probe"):
    return plugin(name, pre_filter=lambda *_: Status.unresolvable("no"), events=events)


@pytest.mark.parametrize("change", CHANGES, ids=lambda change: f"{change[0].kind}-{change[1].name}")
def test_a_change_wakes_the_plugins_that_registered_it_and_no_others(offline, change):
    the_rest = [ClusterEvent(*each) for each in CHANGES if each != change]
    for events, attempts in (([ClusterEvent(*change)], 2), (the_rest, 1), (None, 2)):
        sim = offline(refusing(events), plugin("Bystander", filter=lambda *_: None, events=[ClusterEvent(RACKS)]))
        sim.add(node("a"), pod("placed", nodeName="a"))
        sim.add(pod("web"))
        CHANGES[change](sim)
        assert queued(sim, "web").attempts == attempts


@pytest.mark.parametrize(("answer", "attempts"), [(lambda: True, 2), (lambda: False, 1), (lambda: 1 / 0, 2)])
def test_a_hint_decides_and_one_that_fails_wakes(offline, answer, attempts):
    asked = []

    def hint(pod, old, new):
        asked.append((pod.name, old.metadata.labels.get("tier"), new.metadata.labels.get("tier")))
        return answer()

    sim = offline(refusing([ClusterEvent(NODES, Action.UPDATE, hint)]))
    sim.add(node("a"), pod("web"))
    relabel(sim, "Node", "a", tier="gold")
    assert (asked, queued(sim, "web").attempts) == ([("web", None, "gold")], attempts)


def test_a_pods_own_change_wakes_it_but_its_status_does_not(offline):
    sim = offline(refusing([]))
    sim.add(node("a"), pod("web"))
    sim.patch("Pod", "web", {"status": {"phase": "Pending"}})
    assert queued(sim, "web").attempts == 1
    relabel(sim, "Pod", "web", new="label")
    assert queued(sim, "web").attempts == 2


def test_deleting_a_pod_whose_own_anti_affinity_was_the_obstacle_wakes(offline):
    sim = offline()
    sim.add(node("a"), pod("shy", affinity=affinity(anti=True, app="web")), pod("web", labels={"app": "web"}))
    assert "existing pods anti-affinity" in sim.why_pending("web")
    sim.delete("Pod", "shy")
    assert sim.node_of("web") == "a"


@pytest.mark.parametrize("resource", [PODS, NODES, RACKS], ids=lambda resource: resource.kind)
def test_hints_see_a_store_that_a_plugin_derives_from_the_same_change(offline, resource):
    class Counting(PreFilterPlugin):
        def __init__(self, args, handle):
            super().__init__(args, handle)
            self.deleted = []
            handle.informer(resource).subscribe(lambda old, new: new or self.deleted.append(old))

        def pre_filter(self, state, pod, nodes):
            return None if self.deleted else Status.unresolvable("over quota")

        def events_to_register(self):
            return [ClusterEvent(resource, Action.DELETE, lambda *_: bool(self.deleted))]

    sim = offline(Counting)
    sim.add(node("a"), node("x"), pod("x", nodeName="a"), {"kind": "Rack", "metadata": {"name": "x"}}, pod("web"))
    sim.delete(resource.kind, "x")
    assert sim.node_of("web")


def test_a_change_during_post_filter_is_not_missed(offline):
    sim = offline(plugin(post_filter=lambda *_: sim.clock.sleep(5)))
    sim.add(node("tiny", cpu="10m"), pod("web"))
    sim.add(node("a"))
    sim.advance(5)
    assert sim.node_of("web") == "a"


@pytest.mark.parametrize(
    ("kind", "name", "limit", "attempts"),
    [("Node", "a", 9, 2), ("Pod", "placed", 9, 1), ("Pod", "web", 9, 2), ("Pod", "placed", 2, 2)],
    ids=["registered", "unregistered", "its own", "too many to keep"],
)
def test_changes_during_a_permit_wait_are_replayed_through_the_hints(offline, monkeypatch, kind, name, limit, attempts):
    class HoldForLabels(Hold):
        def events_to_register(self):
            return [ClusterEvent(NODES, Action.UPDATE_LABEL)]

    monkeypatch.setattr(wakeups, "_REPLAY_LIMIT", limit)
    sim = offline(HoldForLabels)
    sim.add(node("a"), pod("placed", nodeName="a"), pod("web", labels={"hold": "10"}))
    relabel(sim, kind, name, step="1")
    relabel(sim, kind, name, step="2")
    sim.advance(60)
    assert queued(sim, "web").attempts == attempts
    assert not sim.engine.queue.wakeups.changes_kept()
