"""VolumeRestrictions, NodeVolumeLimits and VolumeZone, and preemption through the first two."""

import pytest

from kuberth.sandbox.manifests import node, pod
from tests.support import config
from tests.support.storage import DRIVER, ZONE, attachment, bound, claim, csi_node, pod_with, storage_class
from tests.unit.plugins.probes import failures, reasons
from tests.unit.volumes.support import feasible, info

BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
ONCE = ["ReadWriteOncePod"]


def ebs(name="d", **fields):
    return {"awsElasticBlockStore": {"volumeID": name, **fields}}


def gce(**fields):
    return {"gcePersistentDisk": {"pdName": "d", **fields}}


def rbd(*monitors):
    return {"rbd": {"monitors": monitors, "image": "i"}}


@pytest.fixture
def sim(offline):
    sim = offline()
    sim.add(node("a"), storage_class(), storage_class("ssd", DRIVER))
    return sim


@pytest.mark.parametrize(
    ("placed", "wanted", "fits"),
    [
        (ebs(readOnly=True), ebs(readOnly=True), False),
        (ebs(), ebs("other"), True),
        (gce(readOnly=True), gce(readOnly=True), True),
        (gce(readOnly=True), gce(), False),
        (gce(), gce(readOnly=True), False),
        ({"iscsi": {"iqn": "q"}}, {"iscsi": {"iqn": "q"}}, False),
        (rbd("x", "y"), rbd("y", "z"), False),
        (rbd("x"), rbd("z"), True),
    ],
)
def test_inline_disks(sim, placed, wanted, fits):
    sim.add(pod_with("first", placed), pod_with("second", wanted))
    if not fits:
        assert reasons(sim, "second") == "1 node(s) had no available disk"
        sim.delete("Pod", "first")
    assert sim.node_of("second") == "a"


@pytest.mark.parametrize("disabled", [[], [{"name": "VolumeBinding"}]])
def test_a_read_write_once_pod_claim_has_one_user_in_the_cluster(offline, disabled):
    sim = offline(profiles=[config.profile(multiPoint={"disabled": disabled})])
    sim.add(node("a"), node("b"), *bound("c", modes=ONCE), pod_with("first", "c"), pod_with("second", "c"))
    assert reasons(sim, "second").startswith("2 node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod")
    sim.add(pod("plain"))
    sim.delete("Pod", "plain")
    assert failures(sim, "second") == 1
    sim.delete("Pod", "first")
    assert sim.node_of("second")


@pytest.mark.parametrize(("held", "wanted"), [("once", "once"), (ebs(), ebs()), ("one", "two")])
def test_preemption_evicts_only_the_pod_that_is_in_the_way(sim, held, wanted):
    sim.add(csi_node("a", {DRIVER: 1}), *bound("once", modes=ONCE), *bound("one"), *bound("two"))
    sim.add(pod_with("victim", held, priority=5), pod_with("bystander", gce()))
    sim.add(pod_with("urgent", wanted, priority=10))
    sim.advance(2)
    assert sim.node_of("urgent") == "a"
    assert [event.name for event in sim.events("Preempted")] == ["victim"]


@pytest.mark.parametrize(("held", "wanted"), [("once", "once"), (ebs(), ebs()), ("one", "two")])
def test_each_node_is_judged_with_the_pods_supposed_on_it(sim, held, wanted):
    sim.add(node("b"), csi_node("a", {DRIVER: 1}), *bound("once", modes=ONCE), *bound("one"), *bound("two"))
    other, probe = info(pod_with("other", held)).on("a"), pod_with("probe", wanted)
    supposed = sim.handle.nodes.with_pods([other])
    assert feasible(sim, probe, supposed) == {"b"}
    assert feasible(sim, probe, supposed.without_pods([other])) == {"a", "b"}
    with sim.handle.what_if(add=[other]):
        assert "a" not in feasible(sim, probe)
    assert feasible(sim, probe) == {"a", "b"}


def test_a_limit_counts_each_volume_once_whether_mounted_attached_or_yet_to_be_made(sim):
    sim.volume_controller.paused = True
    sim.add(csi_node("a", {DRIVER: 3}), *bound("shared"), *bound("left"), *bound("more"), claim("new", "ssd"))
    sim.add(attachment("x", "shared", "a"), attachment("y", "left", "a"))
    sim.add(pod_with("p", "shared"), pod_with("q", "shared", "new"), pod_with("r", "more"), pod_with("s", "shared"))
    assert (reasons(sim, "r"), sim.node_of("s")) == ("1 node(s) exceed max volume count", "a")
    sim.volume_controller.paused = False
    sim.add(csi_node("b", {}))
    assert (sim.node_of("q"), sim.node_of("r")) == ("a", None)
    sim.delete("VolumeAttachment", "y")
    assert sim.node_of("r") == "a"


def test_only_a_higher_limit_brings_a_pod_back(sim):
    sim.add(csi_node("a", {DRIVER: 1}), *bound("one"), *bound("two"), pod_with("p", "one", "two"))
    sim.patch("CSINode", "a", csi_node("a", {DRIVER: 0}))
    assert failures(sim, "p") == 1
    sim.patch("CSINode", "a", csi_node("a", {DRIVER: None}))
    assert sim.node_of("p") == "a"


def test_an_in_tree_disk_counts_against_its_csi_driver(sim):
    driver = "ebs.csi.aws.com"
    sim.add(csi_node("a", {driver: 1}), *bound("same", source={"csi": {"driver": driver, "volumeHandle": "vol-1"}}))
    sim.add(pod_with("p", ebs("aws://zone/vol-1")), storage_class("old", "kubernetes.io/aws-ebs"), claim("new", "old"))
    probes = [pod_with("q", each) for each in ("same", ebs("vol-2"), "new")]
    assert [feasible(sim, each) for each in probes] == [{"a"}, set(), set()]


def test_a_portworx_disk_counts_only_once_its_node_has_migrated(sim):
    limits, probe = {"pxd.portworx.com": 1}, pod_with("q", {"portworxVolume": {"volumeID": "two"}})
    sim.add(csi_node("a", limits), pod_with("p", {"portworxVolume": {"volumeID": "one"}}))
    assert feasible(sim, probe) == {"a"}
    sim.patch("CSINode", "a", csi_node("a", limits, ["kubernetes.io/portworx-volume"]))
    assert feasible(sim, probe) == set()


def test_a_node_that_returns_has_its_volumes_and_a_new_one_has_none(sim):
    sim.add(node("b"), *(csi_node(name, {DRIVER: 2}) for name in "bc"), *bound("once", modes=ONCE))
    sim.add(*bound("left"), *bound("more"), pod_with("p", "once", ebs(), nodeName="b"), attachment("x", "left", "b"))

    def verdicts():
        return [feasible(sim, pod_with("probe", each)) for each in ("once", ebs(), "more")]

    assert verdicts() == [set(), {"a"}, {"a"}]
    sim.delete("Node", "a")
    sim.delete("Node", "b")
    sim.add(node("c"), node("b"))
    assert verdicts() == [set(), {"c"}, {"c"}]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({ZONE: "x"}, {"a", "new"}),
        ({BETA_ZONE: "x"}, {"a", "new", "old"}),
        ({BETA_ZONE: "x__y"}, {"a", "new", "old", "both"}),
        ({ZONE: "x____y"}, {"a", "new", "old", "both"}),
    ],
)
def test_zone_labels(sim, labels, expected):
    sim.add(
        node("new", zone="x"), node("old", labels={BETA_ZONE: "x"}), node("both", zone="z", labels={BETA_ZONE: "y"})
    )
    sim.add(*bound("c", labels=labels))
    assert feasible(sim, pod_with("p", "c")) == expected


def test_relabelling_its_volume_brings_a_pod_back(offline):
    sim = offline()
    sim.add(node("a", zone="x"), *bound("c", labels={ZONE: "y"}), pod_with("p", "c"))
    assert reasons(sim, "p") == "1 node(s) had no available volume zone"
    sim.patch("PersistentVolume", "c", {"metadata": {"labels": {ZONE: "x"}}})
    assert sim.node_of("p") == "a"
