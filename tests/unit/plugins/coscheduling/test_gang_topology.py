import pytest

from tests.support.gangs import gang, gpu_node, gpu_nodes, gpu_pod, labelled, member, nodes_of, pod_group

REQUIRED = {"kuberth.io/gang-required-topology": "rack"}
PREFERRED = {"kuberth.io/gang-preferred-topology": "rack"}


@pytest.fixture
def sim(offline):
    started = offline("Coscheduling")
    for rack, size, zone in (("a", 2, "east"), ("b", 3, "east"), ("c", 4, "west")):
        started.add(*gpu_nodes(size, prefix=rack, labels={"rack": rack, "zone": zone}))
    started.add(gpu_node("unracked"))
    return started


def racks(sim, name="job"):
    return "".join(each[0] for each in nodes_of(sim, name))


@pytest.mark.parametrize("annotations", [REQUIRED, PREFERRED])
def test_the_tightest_rack_that_fits_is_taken(sim, annotations):
    sim.add(*gang("job", 3, annotations=annotations))
    assert racks(sim) == "bbb"


def test_a_group_may_carry_the_key_and_filters_still_count(sim):
    sim.patch("Node", "b-0", {"spec": {"unschedulable": True}})
    sim.add(pod_group("job", 3, REQUIRED), *labelled("job", 3))
    assert racks(sim) == "ccc"


def test_only_a_preference_gives_way(sim):
    sim.add(*gang("strict", 5, annotations=REQUIRED))
    assert "4 of 5 fit in rack=c; 1 more GPU needed" in sim.why_pending("strict-0")
    sim.add(*gang("job", 5, annotations=PREFERRED))
    assert len(racks(sim)) == 5


def test_a_preference_stays_inside_the_requirement(sim):
    sim.add(*gang("job", 5, annotations=PREFERRED | {"kuberth.io/gang-required-topology": "zone"}))
    assert racks(sim) == "aabbb"


def test_an_unknown_key_is_reported(sim):
    sim.add(*gang("job", 2, annotations={"kuberth.io/gang-required-topology": "row"}))
    assert "no node has the label row" in sim.why_pending("job-0")


@pytest.mark.parametrize(("annotations", "bound"), [(REQUIRED, 3), (PREFERRED, 4)])
def test_later_members_join_the_others(sim, annotations, bound):
    sim.add(gpu_pod("lone", nodeName="a-0"), *gang("job", 2, annotations=annotations))
    sim.add(member("job", 2, 2, annotations=annotations))
    assert racks(sim) == "bbb"
    sim.add(member("job", 3, 2, annotations=annotations))
    assert len(racks(sim)) == bound


def test_preemption_empties_one_rack(sim):
    sim.add(*(gpu_pod(f"low-{n}", nodeName=name) for n, name in enumerate(["a-0", "b-0", "c-0", "c-1", "c-2"])))
    sim.add(*gang("job", 3, priority=10, annotations=REQUIRED))
    assert racks(sim) == "bbb"
    assert [each.name for each in sim.events("Preempted")] == ["low-1"]
