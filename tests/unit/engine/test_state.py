"""CycleState, the snapshot, shared stores and what-if views."""

from contextlib import contextmanager

import pytest

from kuberth.framework import CycleState, PreFilterPlugin, Status
from kuberth.sandbox.manifests import node, pod
from tests.support.config import profile
from tests.unit.engine.support import Hold, Stuck, info, plugin


def test_read_write_and_delete():
    state = CycleState()
    state.write("key", None)
    assert state.read("key") is None
    state.delete("key")
    state.delete("key")
    assert state.read("key", "default") == "default"
    with pytest.raises(KeyError, match="key"):
        state.read("key")


def test_a_clone_is_independent_for_every_plugin():
    state = CycleState()
    state.view("A").write("key", [1])
    state.view("B").write("key", [2])
    clone = state.view("A").clone()
    clone.read("key").append(3)
    clone.view("B").read("key").append(4)
    clone.skipped_filters.add("A")
    assert (clone.read("key"), clone.view("B").read("key")) == ([1, 3], [2, 4])
    assert (state.view("A").read("key"), state.view("B").read("key"), state.skipped_filters) == ([1], [2], set())


def test_a_clone_shares_what_belongs_to_the_scheduler(offline):
    sim = offline()
    sim.add(node("a"), pod("web"))
    handle, state = sim.handle, CycleState()
    kept = [handle, Stuck(None, handle), handle.nodes, handle.nodes[0], info(sim, "web")]
    state.write("kept", kept)
    assert all(copy is original for copy, original in zip(state.clone().read("kept"), kept, strict=True))


def test_state_is_private_to_a_plugin_and_lasts_one_attempt(offline):
    seen = []

    def remembering(name):
        return plugin(
            name,
            pre_filter=lambda state, pod, nodes: state.write("key", [*state.read("key", []), name, pod.name]),
            post_bind=lambda state, pod, node: seen.append(state.read("key")),
        )

    sim = offline(remembering("A"), remembering("B"))
    sim.add(node("n"), pod("x"), pod("y"))
    assert seen == [["A", "x"], ["B", "x"], ["A", "y"], ["B", "y"]]


def picture(handle):
    nodes = handle.nodes
    return {
        each.name: (sorted(p.name for p in each.pods), cpu)
        for each, cpu in zip(nodes, nodes.requested("cpu"), strict=True)
    }


def test_the_snapshot_is_unchanged_through_reserve_and_permit(offline):
    seen = []

    def look(*_):
        seen.append(picture(sim.handle))

    def change_the_cluster(*_):
        sim.store.create(node("late"))
        sim.store.delete("Pod", "old", "default")
        look()

    sim = offline(plugin(pre_filter=change_the_cluster, filter=look, reserve=look, permit=look))
    sim.add(node("a"), pod("old", nodeName="a"), pod("web"))
    assert seen == [{"a": (["old"], 100)}] * 4
    assert picture(sim.handle) == {"a": (["web"], 100), "late": ([], 0)}


def test_the_snapshot_is_unchanged_while_post_filter_awaits(offline):
    seen = []

    async def post_filter(state, pod, statuses):
        await sim.clock.sleep(5)
        seen.append(sim.handle.nodes.names)

    sim = offline(plugin(post_filter=post_filter))
    sim.add(node("a"), pod("web", cpu="9"))
    sim.add(node("late"))
    sim.advance(5)
    assert seen == [["a"]]


def test_profiles_have_their_own_plugins_and_share_stores(offline):
    class Sharing(PreFilterPlugin):
        def __init__(self, args, handle):
            super().__init__(args, handle)
            self.store = handle.shared("store", list)

        def pre_filter(self, state, pod, nodes):
            self.store.append((self.handle.profile_name, pod.name))

    sim = offline(Sharing, profiles=[profile(Sharing), profile(Sharing, name="batch")])
    sim.add(node("n"), pod("a"), pod("b", schedulerName="batch"))
    assert sim.handle.shared("store", dict) == [("kuberth", "a"), ("batch", "b")]


@pytest.fixture
def sim(offline):
    sim = offline(Stuck, Hold)
    sim.add(node("a"), pod("bound", cpu="1"), pod("assumed", cpu="2", labels={"hold": "60"}))
    sim.add(node("b"), pod("pending", cpu="3", labels={"stuck": ""}))
    return sim


def test_what_if_views_nest_and_are_undone_even_by_an_exception(sim):
    handle, before = sim.handle, picture(sim.handle)
    with handle.what_if(add=[info(sim, "pending").on("a")], remove=[info(sim, "assumed")]):
        outer = picture(handle)
        assert outer == {"a": (["bound", "pending"], 4000), "b": ([], 0)}
        with handle.what_if(add=[info(sim, "bound").on("b")]):
            assert picture(handle) == {"a": (["pending"], 3000), "b": (["bound"], 1000)}
        assert picture(handle) == outer
    with pytest.raises(ZeroDivisionError), handle.what_if(remove=[info(sim, "bound")]):
        raise ZeroDivisionError
    assert (picture(handle), sim.engine.cache.assumed) == (before, {info(sim, "assumed").uid})
    sim.settle()


def test_what_if_needs_to_know_where_to_add(sim):
    with pytest.raises(ValueError, match=r"pod\.on"), sim.handle.what_if(add=[info(sim, "pending")]):
        pass


def test_what_if_covers_shared_stores(sim):
    class Owners:
        names = frozenset(["bound", "assumed"])

        @contextmanager
        def what_if(self, added, removed):
            before = self.names
            self.names = before - {each.name for each in removed} | {each.name for each in added}
            try:
                yield
            finally:
                self.names = before

    owners = sim.handle.shared(Owners, Owners)
    with sim.handle.what_if(add=[info(sim, "pending").on("b")], remove=[info(sim, "bound")]):
        assert owners.names == {"assumed", "pending"}
    assert owners.names == {"bound", "assumed"}


def test_what_if_brings_a_clone_of_the_cycle_up_to_date(offline):
    sim = offline(
        plugin(
            pre_filter=lambda state, *_: state.write("log", []),
            add_pod=lambda state, pod, added, node: state.read("log").append(f"+{added.name}@{node.name}"),
            remove_pod=lambda state, pod, removed, node: state.read("log").append(f"-{removed.name}@{node.name}"),
            filter=lambda state, pod, node: Status.unschedulable(*state.read("log"), "end"),
        )
    )
    sim.add(node("a"), node("b"), pod("old", nodeName="a"), pod("web"))
    handle, state, web = sim.handle, CycleState(), info(sim, "web")
    handle.run_pre_filter_plugins(state, web)
    with handle.what_if(add=[info(sim, "old").on("b")], cycle=(state, web)) as supposed:
        assert handle.run_filter_plugins(supposed, web, handle.nodes)["a"].message == "-old@a, +old@b, end"
    assert handle.run_filter_plugins(state, web, handle.nodes)["a"].message == "end"
