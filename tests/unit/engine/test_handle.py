"""The Handle's methods, other than those for the queue, waiting pods, nominations and what-if views."""

import pytest
from prometheus_client import Counter

from kuberth.framework import ApiError, Code, CycleState, PluginError, PreFilterResult, Status
from kuberth.objects import NODES, PODS
from kuberth.sandbox.manifests import node, pod
from tests.unit.engine.support import info, only, plugin


def test_the_snapshot_lists_nodes_with_their_pods_and_images(offline):
    sim = offline()
    imaged = node("a")
    imaged["status"]["images"] = [{"names": ["app:1"], "sizeBytes": 7}]
    sim.add(imaged, node("b"), pod("foreign", nodeName="a", schedulerName="another"))
    nodes = sim.handle.nodes
    assert (nodes.names, nodes.get("missing")) == (["a", "b"], None)
    assert [each.key for each in nodes.get("a").pods] == ["default/foreign"]
    assert nodes.get("a").image_states == {"app:1": (7, 1)}


@pytest.mark.parametrize(("point", "has"), [("filter", (False, True)), ("score", (True, False))])
def test_plugins_are_listed(offline, point, has):
    handle = offline(**only(point=point)).handle
    assert (handle.has_filter_plugins(), handle.has_score_plugins()) == has
    listed = handle.list_plugins()
    assert (handle.profile_name, listed[point], listed["bind"]) == ("kuberth", [], ["DefaultBinder"])


def test_a_plugin_can_run_a_whole_cycle_of_its_own(offline):
    def change(sign):
        return lambda state, *_: state.write("score", state.read("score") + sign)

    sim = offline(
        plugin(
            pre_filter=lambda state, *_: state.write("score", 10) or PreFilterResult(frozenset("abc")),
            add_pod=change(5),
            remove_pod=change(-1),
            pre_score=lambda state, pod, nodes: state.write("score", state.read("score") * len(nodes)),
            score=lambda state, *_: state.read("score"),
        )
    )
    sim.add(node("a"), node("b"), node("c", cpu="10m"), pod("web", schedulingGates=[{"name": "wait"}]))
    handle, state, web = sim.handle, CycleState().view("Caller"), info(sim, "web")
    assert handle.run_pre_filter_plugins(state, web) == (PreFilterResult(frozenset("abc")), Status())
    handle.run_add_pod(state, web, web, handle.nodes[0])
    handle.run_remove_pod(state, web, web, handle.nodes[0])
    statuses = handle.run_filter_plugins(state, web, handle.nodes)
    assert statuses.nodes_with(Code.UNSCHEDULABLE_AND_UNRESOLVABLE).names == ["c"]
    feasible = handle.nodes.select(statuses.passed)
    handle.run_pre_score_plugins(state, web, feasible)
    assert handle.run_score_plugins(state, web, feasible).by_plugin["Probe"].tolist() == [28, 28]
    assert state.read("score", None) is None


def test_running_a_faulty_plugin_raises_its_name(offline):
    sim = offline(plugin(pre_filter=lambda *_: None, add_pod=lambda *_: Status.unschedulable("no")))
    sim.add(node("a"), pod("web"))
    with pytest.raises(PluginError, match='AddPod plugin "Probe": no'):
        sim.handle.run_add_pod(CycleState(), info(sim, "web"), info(sim, "web"), sim.handle.nodes[0])


def test_an_informer_is_shared_and_tells_a_reused_name_from_an_update(offline):
    sim, changes = offline(), []
    sim.add(node("a"))
    informer = sim.handle.informer(NODES)
    informer.subscribe(lambda old, new: changes.append((bool(old), bool(new))))
    sim.patch("Node", "a", {"spec": {"unschedulable": True}})
    sim.engine.informers.get(NODES).store([NODES.decode(b'{"metadata": {"name": "a", "uid": "new"}}')])
    assert changes == [(False, True), (True, True), (True, False), (False, True)]
    assert informer.get("a") is sim.handle.informer(NODES).get("a")
    assert (informer.synced, informer.list()) == (True, [informer.get("a")])


def test_nothing_is_decided_during_a_relist_and_what_it_omits_is_gone(offline):
    sim = offline()
    sim.add(node("a"), pod("old", cpu="4"))
    pods = sim.engine.informers.get(PODS)
    pods.start_list()
    sim.add(pod("web"))
    assert (sim.node_of("web"), sim.why_pending("web")) == (None, None)
    sim.engine.inbox.post(pods.end_list)
    sim.settle()
    assert sim.node_of("web") == "a"


def test_parallelize_is_bounded_and_keeps_order(offline):
    sim = offline(parallelism=2)

    async def work(seconds):
        await sim.handle.clock.sleep(seconds)
        return sim.handle.clock.monotonic()

    task = sim.start(sim.handle.parallelize(work, [3, 1, 1, 5]))
    sim.advance(10)
    assert task.result() == [3, 1, 2, 7]


def test_the_first_exception_cancels_the_rest_of_parallelize(offline):
    sim, finished = offline(), []

    async def work(seconds):
        await sim.clock.sleep(seconds)
        finished.append(seconds)
        raise ApiError(500, "boom")

    task = sim.start(sim.handle.parallelize(work, [2, 1]))
    sim.advance(10)
    assert (type(task.exception()), finished) == (ApiError, [1])


def test_background_work_does_not_hold_up_the_cycle_and_its_failure_is_logged(offline, logs):
    async def work():
        await sim.clock.sleep(5)
        raise ValueError("boom")

    sim = offline(plugin(reserve=lambda *_: sim.handle.run_in_background(work())))
    sim.add(node("a"), pod("web"))
    assert sim.node_of("web") == "a"
    sim.advance(5)
    assert [str(each["exc_info"]) for each in logs if "exc_info" in each] == ["boom"]


def test_metrics_hold_the_schedulers_and_a_plugins_own(offline):
    sim = offline()
    registry = sim.handle.metrics
    Counter("mine", "A plugin's.", registry=registry).inc()
    sim.add(node("a"), pod("web"), pod("huge", cpu="9"))
    value = registry.get_sample_value
    assert value("mine_total") == 1
    assert value("scheduler_schedule_attempts_total", {"result": "scheduled", "profile": "kuberth"}) == 1
    assert value("scheduler_pending_pods", {"queue": "unschedulable"}) == 1
    assert value("scheduler_unschedulable_pods", {"plugin": "NodeResourcesFit", "profile": "kuberth"}) == 1


def test_the_random_source_is_seeded(offline):
    assert offline().handle.random.random() == offline().handle.random.random()


@pytest.mark.parametrize("attribute", ["client", "client_configuration"])
def test_the_kubernetes_client_is_refused_offline(offline, attribute):
    with pytest.raises(RuntimeError, match=r"use handle\.api"):
        getattr(offline().handle, attribute)
