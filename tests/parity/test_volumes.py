"""The volume plugins. They get a third as many decisions as PARITY_DECISIONS, from the same PARITY_SEED."""

import os
from collections import Counter
from contextlib import ExitStack, closing
from itertools import count

import pytest

from kuberth.sandbox.control_plane import ControlPlane
from kuberth.sandbox.manifests import node
from tests.parity import reproducer
from tests.parity.bench import Bench
from tests.parity.cases import nominee, pod
from tests.parity.exceptions import exception_for, is_mismatch, mislabelled_disk_is_an_error
from tests.parity.generators import storage as generator
from tests.parity.generators.dice import Dice
from tests.parity.oracle import Oracle
from tests.parity.subject import Subject
from tests.parity.world import World
from tests.support import config
from tests.support.storage import DRIVER, ZONE, bound, claim, csi_node, mounts, storage_class, volume

DECISIONS = int(os.environ.get("PARITY_DECISIONS", "1000")) // 3
FIRST_SEED = int(os.environ.get("PARITY_SEED", "0"))
PROBES_A_CLUSTER = 90
REQUIRED = [
    "didn't match PersistentVolume's node affinity",
    "didn't find available persistent volumes to bind",
    "did not have enough free storage",
    "had no available volume zone",
    "had no available disk",
    "exceed max volume count",
    "ReadWriteOncePod access mode already in-use",
    "unbound immediate PersistentVolumeClaims",
    "not found",
    "waiting for ephemeral volume controller",
    "pod is not owner",
]


@pytest.fixture(scope="module")
def bench():
    """No controller is there to complete a binding or lift a finalizer, so kube-scheduler must not wait for one."""
    without = {"disabled": [{"name": "VolumeBinding"}]}
    profile = config.profile(name="defaults", reserve=without, preBind=without)
    settings = {"profiles": [profile], "percentageOfNodesToScore": 100}
    flags = ["--disable-admission-plugins=Priority,ServiceAccount,StorageObjectInUseProtection"]
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(flags))
        subject = stack.enter_context(Subject(plane, settings))
        world = World(plane.client)
        with closing(Oracle(plane, world, config.document(**settings))) as oracle:
            yield Bench(world, oracle, subject)


def test_both_schedulers_place_volumes_alike(bench):
    compared, exercised, seeds = 0, Counter(), count(FIRST_SEED)
    while compared < DECISIONS:
        seed = next(seeds)
        for probe in generator.probes(Dice(seed), bench.world, PROBES_A_CLUSTER):
            comparison = bench.compare(probe)
            if is_mismatch(comparison):
                pytest.fail(f"# PARITY_SEED={seed}\n{reproducer.report(bench, comparison)}", pytrace=False)
            if comparison.differences:
                exercised[exception_for(comparison).__name__] += 1
            compared += 1
            decision = comparison.upstream
            exercised.update(reason for reason in REQUIRED if reason in decision.rejection)
            exercised.update(placed=bool(decision.feasible), preempted=bool(decision.victims))
    print(f"\n{compared} decisions about volumes: {dict(exercised)}")
    assert [what for what in (*REQUIRED, "placed", "preempted") if not exercised[what]] == []


def test_a_volume_that_an_earlier_attempt_claimed_pins_the_pod(bench):
    """Upstream would provision elsewhere, fail when the controller completes the first binding, and try again."""
    claimed = volume(
        "chosen",
        "a",
        storageClassName="ssd",
        claimRef={"namespace": "default", "name": "c"},
        annotations={"pv.kubernetes.io/bound-by-controller": "yes"},
    )
    cluster = [node("a"), node("b"), storage_class("ssd", DRIVER), claimed, claim("c", "ssd")]
    comparison = bench.replay(cluster, pod("probe", volumes=mounts("c")))
    assert (comparison.upstream.feasible, comparison.kuberth.feasible) == ({"a", "b"}, {"a"})


def test_a_nominee_keeps_its_node_from_a_rival_for_its_exclusive_claim(bench):
    """Upstream has skipped the filter by then, since no placed pod uses the claim."""
    cluster = [node("a"), node("b"), *bound("c", modes=["ReadWriteOncePod"]), nominee("n", "a", volumes=mounts("c"))]
    comparison = bench.replay(cluster, pod("rival", volumes=mounts("c")))
    assert (comparison.upstream.feasible, comparison.kuberth.feasible) == ({"a", "b"}, {"b"})


def test_evicting_one_of_two_users_does_not_free_an_exclusive_claim(bench):
    """Upstream counts the claim once, and then subtracts each user. Two need pods that bypass the scheduler."""
    users = [pod(name, nodeName=name, volumes=mounts("c")) for name in "ab"]
    cluster = [node("a"), node("b"), *bound("c", modes=["ReadWriteOncePod"]), *users]
    comparison = bench.replay(cluster, pod("urgent", priority=10, volumes=mounts("c")))
    assert (len(comparison.upstream.victims), len(comparison.kuberth.victims)) == (1, 0)


@pytest.mark.parametrize("zones", ["a__b", "l-r-a__l-s-a", "l-r-a____l-r-b"])
def test_a_gce_disk_that_cannot_be_migrated_is_judged_as_it_is(bench, zones):
    disk = bound("c", source={"gcePersistentDisk": {"pdName": "c"}}, labels={ZONE: zones})
    cluster = [node("a"), csi_node("a", {"pd.csi.storage.gke.io": 1}, migrated=["kubernetes.io/gce-pd"]), *disk]
    comparison = bench.replay(cluster, pod("probe", volumes=mounts("c")))
    assert (exception_for(comparison), comparison.kuberth.feasible) == (mislabelled_disk_is_an_error, {"a"})
