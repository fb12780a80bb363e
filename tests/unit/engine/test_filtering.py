"""PreFilter, AddPod, RemovePod, Filter and PostFilter."""

import pytest

from kuberth.framework import Code, CycleState, PostFilterResult, PreFilterResult, Status
from kuberth.sandbox.manifests import node, pod
from tests.unit.engine.support import Stuck, condition, info, nomination, only, plugin, queued, relabel

NVME_ONLY = {
    "filter": lambda state, pod, node: None if node.labels.get("disk") == "nvme" else Status.unresolvable("slow"),
    "filter_nodes": lambda state, pod, nodes: [(~nodes.label("disk").equals("nvme"), Status.unresolvable("slow"))],
}


def narrowing(name, *node_names, **methods):
    return plugin(name, pre_filter=lambda *_: PreFilterResult(frozenset(node_names)), **methods)


@pytest.mark.parametrize("form", NVME_ONLY)
def test_either_form_of_filter_rejects_nodes(offline, form):
    sim = offline(plugin(**{form: NVME_ONLY[form]}))
    sim.add(node("a"), node("b"), node("tiny", cpu="10m"), pod("web"))
    assert sim.why_pending("web").startswith("0/3 nodes are available: 1 Insufficient cpu, 2 slow. ")
    assert condition(sim, "web")["reason"] == "Unschedulable"
    relabel(sim, "Node", "b", disk="nvme")
    assert sim.node_of("web") == "b"


def test_the_per_node_form_follows_from_the_other_and_sees_supposed_pods(offline):
    def crowded(state, pod, nodes):
        yield nodes.requested("pods") > 0, Status.unschedulable("crowded")
        yield nodes.requested("pods") > 0, Status.unresolvable("noisy")

    sim = offline()
    sim.add(node("a"), node("b"), pod("web", nodeName="a"))
    web, nodes, judge = info(sim, "web"), sim.handle.nodes, plugin(filter_nodes=crowded)(None, sim.handle)
    rejected = Status.unresolvable("crowded", "noisy")
    assert [judge.filter(CycleState(), web, each) for each in nodes] == [rejected, None]
    moved = nodes.without_pods([web]).with_pods([web.on("b")])
    assert [judge.filter(CycleState(), web, each) for each in moved] == [None, rejected]


def test_a_per_node_filter_sees_only_the_nodes_that_earlier_filters_kept(offline):
    asked = []
    sim = offline(plugin(filter=lambda state, pod, node: asked.append(node.name)))
    sim.add(node("cordoned", unschedulable=True), node("open"), node("tiny", cpu="10m"), pod("web"))
    assert asked == ["open"]


def test_pre_filter_results_are_intersected(offline):
    asked = []
    second = narrowing("Second", "b", "c", "gone", filter=lambda state, pod, node: asked.append(node.name))
    sim = offline(narrowing("First", "a", "b", "gone"), second)
    sim.add(node("a"), node("b"), node("c"), pod("web"), pod("huge", cpu="9"))
    assert (sim.node_of("web"), asked) == ("b", ["b"])
    assert "1 Insufficient cpu, 2 node(s) didn't satisfy plugin(s) [First Second]." in sim.why_pending("huge")
    assert queued(sim, "huge").waits_for == {"First", "Second", "NodeResourcesFit"}


@pytest.mark.parametrize(
    ("plugins", "reason"),
    [
        ([narrowing("A")], "plugin A"),
        ([narrowing("B", "a"), narrowing("A", "b")], "plugin(s) [A B] simultaneously"),
    ],
)
def test_narrowing_to_nothing_rejects_the_pod(offline, plugins, reason):
    sim = offline(*plugins)
    sim.add(node("a"), node("b"), pod("web"))
    assert sim.why_pending("web").startswith(f"0/2 nodes are available: node(s) didn't satisfy {reason}. ")


@pytest.mark.parametrize(
    ("status", "later_ran"), [(Status.unschedulable("no"), True), (Status.unresolvable("no"), False)]
)
def test_a_pre_filter_rejection_applies_to_every_node(offline, status, later_ran):
    ran, seen = [], []
    later = plugin(
        "Later",
        pre_filter=lambda *_: ran.append(1),
        post_filter=lambda state, pod, statuses: seen.append(statuses.nodes_with(status.code).names),
    )
    sim = offline(plugin(pre_filter=lambda *_: status), later)
    sim.add(node("a"), node("b"), pod("web"))
    assert sim.why_pending("web") == "0/2 nodes are available: no."
    assert (bool(ran), seen) == (later_ran, [["a", "b"]])


def test_skip_turns_off_filter_and_add_pod_until_pre_filter_runs_again(offline):
    added = []
    sim = offline(
        plugin(
            pre_filter=lambda state, pod, nodes: Status.skip() if pod.name == "skipped" else None,
            add_pod=lambda state, pod, *_: added.append(pod.name),
            filter=lambda *_: Status.unresolvable("no"),
        )
    )
    sim.add(node("a"), pod("skipped"), pod("judged"))
    assert (sim.node_of("skipped"), sim.node_of("judged")) == ("a", None)
    handle, state = sim.handle, CycleState()
    for each in (info(sim, "skipped"), info(sim, "judged")):
        handle.run_pre_filter_plugins(state, each)
        handle.run_add_pod(state, each, each, handle.nodes[0])
    assert added == ["judged"]


def one_pod_a_node():
    """Filter reads only what PreFilter summarised, so it is right only if AddPod and RemovePod run."""

    def change(sign):
        def apply(state, pod, other, node):
            state.read("counts")[node.name] += sign

        return apply

    return plugin(
        pre_filter=lambda state, pod, nodes: state.write("counts", {each.name: len(each.pods) for each in nodes}),
        add_pod=change(1),
        remove_pod=change(-1),
        filter=lambda state, pod, node: Status.unschedulable("taken") if state.read("counts")[node.name] else None,
    )


def test_preemption_runs_remove_pod_and_add_pod(offline):
    sim = offline(one_pod_a_node())
    sim.add(node("a"), node("b"), pod("low", nodeName="a"), pod("high", nodeName="b", priority=9))
    sim.add(pod("urgent", priority=5))
    assert ([each.name for each in sim.events("Preempted")], sim.node_of("urgent")) == (["low"], "a")


def test_add_pod_counts_a_nominee_on_its_own_node_only(offline):
    sim = offline(Stuck, one_pod_a_node())
    sim.add(node("a"), node("b"), pod("nominee", labels={"stuck": ""}))
    sim.call(sim.handle.add_nominated_pod, info(sim, "nominee"), "a")
    sim.add(pod("first"), pod("second"))
    assert sim.node_of("first") == "b"
    assert "2 taken" in sim.why_pending("second")


def test_post_filter_gets_each_nodes_status(offline):
    seen = {}

    async def look(state, pod, statuses):
        seen.update({name: statuses[name][:3] for name in ("cordoned", "full")}, reasons=statuses.reasons())
        return Status.unschedulable("looked")

    sim = offline(plugin(post_filter=look))
    sim.add(node("cordoned", unschedulable=True), node("full"), pod("old", cpu="4", nodeName="full"), pod("web"))
    assert seen == {
        "cordoned": (Code.UNSCHEDULABLE_AND_UNRESOLVABLE, ("node(s) were unschedulable",), "NodeUnschedulable"),
        "full": (Code.UNSCHEDULABLE, ("Insufficient cpu",), "NodeResourcesFit"),
        "reasons": {"node(s) were unschedulable": 1, "Insufficient cpu": 1},
    }
    assert sim.why_pending("web").endswith("., looked")


@pytest.mark.parametrize(
    ("first", "second", "nominated", "remark"),
    [
        (PostFilterResult("b"), PostFilterResult("c"), "b", ""),
        (PostFilterResult(""), PostFilterResult("c"), None, ""),
        (PostFilterResult(), PostFilterResult("c"), "a", ""),
        (Status.unschedulable("x"), PostFilterResult("c"), "c", ""),
        (Status.unschedulable("x"), Status.unschedulable("y"), "a", " x, y"),
        (PostFilterResult("", Status.unschedulable("x")), Status.unschedulable("y"), None, " x, y"),
        (Status.unresolvable("x"), PostFilterResult("c"), "a", " x"),
        (Status.error("x"), PostFilterResult("c"), "a", ' running PostFilter plugin "First": x'),
    ],
)
def test_post_filter_keeps_overrides_or_clears_the_nomination(offline, first, second, nominated, remark):
    plugins = plugin("First", post_filter=lambda *_: first), plugin("Second", post_filter=lambda *_: second)
    sim = offline(*plugins, **only(*plugins, point="postFilter"))
    sim.add(node("a"), pod("web", cpu="9") | {"status": {"nominatedNodeName": "a"}})
    assert nomination(sim, "web") == nominated
    assert sim.why_pending("web") == f"0/1 nodes are available: 1 Insufficient cpu.{remark}"
