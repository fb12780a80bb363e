"""Sharing among replicas saves memory and time, and must never show in what a pod is taken to be."""

import itertools

import msgspec
import pytest

from kuberth.cluster.replicas import Replicas
from kuberth.framework import PodInfo
from kuberth.objects import PODS
from kuberth.sandbox.manifests import pod
from kuberth.simulator.patches import patched

OWNED = {"metadata": {"ownerReferences": [{"uid": "web"}]}}
APART = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}}
HOLDING = [{"name": "main", "resources": {"requests": {"cpu": "50m"}}}]
SIDECAR = {"name": "proxy", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}}
DIFFERENCES = [
    {},
    {"metadata": {"namespace": "other"}},
    {"metadata": {"labels": {"app": "other"}}},
    {"spec": {"priority": 7, "nodeName": "other"}},
    {"spec": {"affinity": None}},
    {"spec": {"overhead": {"cpu": "1"}}},
    {"spec": {"overhead": {"cpu": "lots"}}},
    {"spec": {"tolerations": "all"}},
    {"spec": {"resources": {"requests": {"cpu": "3"}}}},
    {"spec": {"containers": [{"name": "main", "ports": [{"hostPort": 80}]}]}},
    {"spec": {"initContainers": []}},
    {"status": {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "2"}}}]}},
    {"status": {"initContainerStatuses": [{"name": "proxy", "resources": {"requests": {"cpu": "2"}}}]}},
    {"status": {"conditions": [{"type": "PodResizePending", "reason": "Infeasible"}]}},
]


def replica(name, difference=None):
    manifest = pod(name, labels={"app": "web"}, affinity=APART, initContainers=[SIDECAR], nodeName="n")
    manifest = patched(manifest | {"status": {"containerStatuses": HOLDING}}, OWNED)
    return PODS.decode(msgspec.json.encode(patched(manifest, difference or {})))


@pytest.mark.parametrize("is_update", [False, True])
def test_a_pod_is_read_alike_whatever_was_read_before(is_update):
    for before, difference in itertools.product(DIFFERENCES, repeat=2):
        replicas = Replicas()
        earlier = replicas.read(replica("first", before))
        read = replicas.read(replica("second", difference), earlier if is_update else None)
        alone = PodInfo(replica("second", difference))
        for slot in PodInfo.__slots__:
            assert getattr(read, slot) == getattr(alone, slot), (slot, before, difference)


def test_replicas_hold_one_copy_of_what_they_have_in_common():
    replicas = Replicas()
    first, second = replicas.read(replica("first")), replicas.read(replica("second"))
    assert second.labels is first.labels
    assert second.spec.containers is first.spec.containers
    assert second.status.container_statuses is first.status.container_statuses
    assert second.requests is first.requests


def test_a_family_is_forgotten_with_its_last_pod_even_if_that_changed_owners(offline):
    sim = offline()
    sim.add(patched(pod("web", nodeName="n"), OWNED))
    sim.patch("Pod", "web", {"metadata": {"ownerReferences": [{"uid": "adopter"}]}})
    assert list(sim.engine.cache.replicas.latest) == ["adopter"]
    sim.delete("Pod", "web")
    assert sim.engine.cache.replicas.latest == {}
