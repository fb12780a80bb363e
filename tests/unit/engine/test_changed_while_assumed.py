"""A pod that is resized or relabelled after its node was chosen, and before its binding."""

import pytest

from kuberth.sandbox.manifests import node, pod
from tests.unit.engine.support import affinity, failures, relabel
from tests.unit.engine.test_recheck import SlowPermit, SlowPreBind


@pytest.fixture(params=[SlowPermit, SlowPreBind])
def sim(request, offline):
    started = offline(request.param)
    started.add(node("n", cpu="4"))
    return started


def resize(sim, name, cpu):
    sim.patch("Pod", name, {"spec": {"containers": pod(name, cpu)["spec"]["containers"]}})


def test_one_that_outgrows_its_node_goes_elsewhere(sim):
    sim.add(pod("web", "3"))
    sim.add(node("big", cpu="8"))
    resize(sim, "web", "5")
    sim.advance(30)
    assert sim.node_of("web") == "big"


def test_one_that_grows_holds_its_new_size(sim):
    sim.add(pod("web", "1"))
    resize(sim, "web", "3")
    sim.add(pod("rival", "2"))
    assert "Insufficient cpu" in sim.why_pending("rival")
    sim.advance(30)
    assert (sim.node_of("web"), sim.node_of("rival"), failures(sim, "web")) == ("n", None, [])


def test_one_that_shrinks_wakes_those_that_now_fit(sim):
    sim.add(pod("web", "3"), pod("rival", "2"))
    resize(sim, "web", "1")
    assert len(sim.engine.cache.assumed) == 2


def test_one_whose_new_labels_are_repelled_is_not_bound(sim):
    sim.add(pod("db", nodeName="n", affinity=affinity(anti=True, app="web")), pod("web"))
    relabel(sim, "Pod", "web", app="web")
    sim.advance(30)
    assert sim.node_of("web") is None
