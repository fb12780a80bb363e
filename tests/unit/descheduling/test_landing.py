"""What the engine says of a replacement. Each pod here is on a node whose taint it does not tolerate."""

import pytest

from kuberth.sandbox.manifests import node
from tests.support import devices, storage
from tests.support.descheduling import BY_TAINTS, TAINTS, avoids, owned, replicas
from tests.unit.descheduling.test_strategies import PACKING

RETIRING = node("a", taints=TAINTS)
NO_FIT = "its replacement would not fit: 0/"


def test_earlier_moves_use_up_room(one_pass):
    outcome = one_pass(BY_TAINTS, [RETIRING, node("b", "1"), node("c", "1"), *replicas(3, "a", "1")])
    assert sorted(outcome.moves.values()) == ["b", "c"]
    assert outcome.stays == {
        "web-a-2": NO_FIT + "3 nodes are available: 1 node(s) had untolerated taint(s), 2 Insufficient cpu."
    }


def test_earlier_moves_count_for_anti_affinity(one_pass):
    outcome = one_pass(BY_TAINTS, [RETIRING, node("b"), *replicas(2, "a", affinity=avoids("web"))])
    assert (outcome.moves, list(outcome.stays)) == ({"web-a-0": "b"}, ["web-a-1"])


def test_another_schedulers_pod_is_predicted_with_the_default_profile(one_pass):
    manifests = [RETIRING, node("empty"), node("full"), owned("db", "full", "3", owner="db", memory="24Gi")]
    for scheduler, destination in (("kuberth", "full"), ("default-scheduler", "empty")):
        outcome = one_pass(BY_TAINTS, [*manifests, owned("p", "a", schedulerName=scheduler)], scheduler=PACKING)
        assert outcome.moves == {"p": destination}


def test_a_tie_with_the_pods_own_node_is_safe_only_if_the_replacement_is_steered(plan, live):
    pods = [*replicas(2, "a", "1"), owned("db", "b", "1", owner="db")]
    arguments = {"RemoveDuplicates": {}}, [node("a"), node("b"), *pods]
    assert set(plan(*arguments).stays.values()) == {"its replacement might land on a again"}
    assert live(*arguments).run_pass().moves == {"web-a-0": "b"}


def test_a_bound_local_volume_keeps_its_pod_and_a_network_one_does_not(one_pass):
    manifests = [RETIRING, node("b"), storage.storage_class(), *storage.bound("local", "a"), *storage.bound("network")]
    outcome = one_pass(BY_TAINTS, manifests + [owned(n, "a", volumes=storage.mounts(n)) for n in ("local", "network")])
    assert outcome.moves == {"network": "b"}
    assert "didn't match PersistentVolume's node affinity" in outcome.stays["local"]


def with_uid(manifest):
    manifest["metadata"]["uid"] = f"uid-{manifest['metadata']['name']}"
    return manifest


def owned_by_pod(manifest, name):
    manifest["metadata"]["ownerReferences"] = [{"kind": "Pod", "name": name, "uid": f"uid-{name}", "controller": True}]
    return manifest


def with_ephemeral_volume(name):
    volume, claim = storage.bound(f"{name}-v0", "a")
    volume["spec"]["claimRef"]["uid"] = with_uid(claim)["metadata"]["uid"]
    return volume, owned_by_pod(claim, name), with_uid(owned(name, "a", volumes=storage.mounts({"ephemeral": {}})))


def with_device(name, device):
    status = devices.allocated("a", device) | {
        "reservedFor": [{"resource": "pods", "name": name, "uid": f"uid-{name}"}]
    }
    generated = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": name}]}
    pod = owned(name, "a", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "t"}], status=generated)
    return owned_by_pod(devices.claim(name), name) | {"status": status}, with_uid(pod)


FREE_VOLUME = storage.volume("free", "b") | {"status": {"phase": "Available"}}
GPUS = [devices.device_class(), devices.resource_slice("a", 2), devices.resource_slice("b", 1)]


@pytest.mark.parametrize(
    ("manifests", "lacking"),
    [
        ([storage.storage_class(), FREE_VOLUME, *with_ephemeral_volume("p"), *with_ephemeral_volume("q")], "volumes"),
        ([*GPUS, *with_device("p", "d0"), *with_device("q", "d1")], "cannot allocate all claims"),
    ],
    ids=["ephemeral volume", "device"],
)
def test_a_replacement_gets_new_claims_and_only_one_gets_the_last_of_a_kind(plan, live, manifests, lacking):
    outcome = plan(BY_TAINTS, [RETIRING, node("b"), *manifests])
    assert outcome.moves == {"p": "b"}
    assert lacking in outcome.stays["q"]

    cluster = live(BY_TAINTS, [RETIRING, node("b"), *manifests])
    running = cluster.start(cluster.passes.run_pass())
    cluster.advance(30)
    assert [each["metadata"]["name"] for each in cluster.store.items("Pod")] == ["q"]
    running.cancel()


def test_a_claim_that_another_pod_shares_keeps_its_device(plan):
    claim, pod = with_device("p", "d0")
    claim["status"]["reservedFor"].append({"resource": "pods", "name": "other", "uid": "uid-other"})
    outcome = plan(BY_TAINTS, [RETIRING, node("b"), *GPUS, claim, pod])
    assert "resourceclaim not available on the node" in outcome.stays["p"]
