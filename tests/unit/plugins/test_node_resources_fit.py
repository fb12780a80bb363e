import pytest

from kuberth.sandbox.manifests import node, pod
from tests.unit.plugins.probes import failures, labelled, reasons, scores

FIT = "NodeResourcesFit"
GPU = "example.com/gpu"
FALLING = {"shape": [{"utilization": 0, "score": 10}, {"utilization": 30, "score": 0}]}


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ({}, [81, 96]),  # (75 + 87) // 2 and (95 + 98) // 2
        ({"type": "MostAllocated"}, [18, 3]),  # (25 + 12) // 2 and (5 + 1) // 2
        ({"resources": [{"name": "cpu", "weight": 3}, {"name": "memory"}, {"name": GPU, "weight": 9}]}, [78, 95]),
        ({"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": FALLING}, [39, 91]),  # 17, 60 and 84, 97
    ],
)
def test_scores(offline, strategy, expected):
    sim = offline(args={FIT: {"scoringStrategy": strategy}})
    sim.add(node("a", "4", "8Gi", resources={GPU: "1"}), node("b", "20", "64Gi"))
    assert scores(sim, FIT, pod("p", "1", "1Gi")) == expected


def test_pods_without_requests_score_as_100m_and_200mi(offline):
    sim = offline()
    sim.add(node("n", "1", "1000Mi"), pod("old", None, None, nodeName="n"))
    assert scores(sim, FIT, pod("p", None, None)) == [70]


def test_every_shortage_is_named(offline):
    sim = offline()
    sim.add(node("n", resources={"pods": "0"}), pod("p", "5", "33Gi", resources={GPU: "1"}))
    assert reasons(sim, "p") == f"1 Insufficient cpu, 1 Insufficient {GPU}, 1 Insufficient memory, 1 Too many pods"


@pytest.mark.parametrize("args", [{"ignoredResources": [GPU]}, {"ignoredResourceGroups": ["example.com"]}])
def test_ignored_and_zero_requests_pass_on_an_overcommitted_node(offline, args):
    sim = offline(args={FIT: args})
    sim.add(node("n"), pod("old", "5", nodeName="n"), pod("p", "0", resources={GPU: "1"}))
    assert sim.node_of("p") == "n"


@pytest.mark.parametrize(
    "change",
    [
        lambda sim: sim.delete("Pod", "old"),
        lambda sim: sim.patch("Pod", "old", {"status": {"phase": "Succeeded"}}),
        lambda sim: sim.patch("Pod", "old", {"spec": pod("old", "1")["spec"]}),
        lambda sim: sim.patch("Pod", "p", {"spec": pod("p", "1")["spec"]}),
        lambda sim: sim.patch("Node", "n", {"status": {"allocatable": {"cpu": "5"}}}),
        lambda sim: sim.add(node("new")),
    ],
    ids=["deleted", "finished", "shrank", "itself shrank", "node grew", "node added"],
)
def test_wakes_only_when_there_may_be_room(offline, change):
    sim = offline()
    sim.add(node("n"), pod("old", "3", nodeName="n"), pod("p", "2"))
    sim.add(node("tiny", "1"), pod("other", nodeName="tiny"))
    sim.delete("Pod", "other")
    sim.patch("Node", "n", labelled(a="b"))
    assert failures(sim, "p") == 1
    change(sim)
    assert sim.node_of("p")
