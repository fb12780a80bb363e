"""Volumes with the real kube-controller-manager. The daemon has only the chart's ServiceAccount.

A test starts the controllers late in order to hold bindings between PreBind's write and their completion.
"""

from contextlib import ExitStack

import pytest

from kuberth.sandbox.manifests import node, pod
from tests.support.helm import Release
from tests.support.storage import DRIVER, HOSTNAME, SELECTED_NODE, claim, pod_with, storage_class, volume
from tests.support.waiting import eventually

NODES = ["n1", "n2", "n3"]
CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"


def values(*profiles):
    config = {"leaderElection": {"leaderElect": False}, "profiles": list(profiles or [{}])}
    return {"replicaCount": 1, "config": config}


@pytest.fixture
def start_controllers(cluster):
    """What the controllers made is removed with them."""
    cluster.add(*map(node, NODES), storage_class(), storage_class("ssd", DRIVER))
    with ExitStack() as running:
        yield lambda: running.enter_context(cluster.plane.start_controller_manager())
    for each in cluster.items(CLAIM):
        cluster.patch(CLAIM, each["metadata"]["name"], {"metadata": {"finalizers": None}})
    cluster.delete_all(CLAIM)
    cluster.delete_all("ControllerRevision")
    cluster.delete_all("ReplicaSet", "scheduling")


def add_local_volume(cluster, name, node_name, size="1Gi"):
    cluster.add(volume(name, node_name, size, source={"local": {"path": f"/mnt/{name}"}}))
    cluster.patch(VOLUME, name, {"status": {"phase": "Available"}}, subresource="status")


def claim_on(cluster, volume_name):
    return cluster.get(VOLUME, volume_name)["spec"].get("claimRef", {}).get("name")


def selected_node(cluster, claim_name):
    return cluster.get(CLAIM, claim_name)["metadata"].get("annotations", {}).get(SELECTED_NODE)


def provision(cluster, claim_name):
    """The external provisioner's part."""
    reference = {"namespace": "default", "name": claim_name, "uid": cluster.get(CLAIM, claim_name)["metadata"]["uid"]}
    node_name = selected_node(cluster, claim_name)
    cluster.add(volume(f"for-{claim_name}", node_name, storageClassName="ssd", claimRef=reference))


def stateful_set(name, replicas):
    """Each pod has a claim that outlasts it, and one that does not."""
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("", "ssd")["spec"]}}}
    spec = {
        "replicas": replicas,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": pod(name, volumes=[scratch])["spec"]},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim("", size="5Gi")["spec"]}],
    }
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": spec}


def test_a_stateful_set_follows_its_local_volumes(cluster, start_controllers):
    disks = {"one": "n1", "two": "n2", "three": "n2"}
    for name, node_name in disks.items():
        add_local_volume(cluster, name, node_name, "5Gi")
    add_local_volume(cluster, "too-small", "n3")
    start_controllers()
    with Release(cluster, **values()) as release:
        release.start()
        cluster.add(stateful_set("db", 3))
        eventually(lambda: len(cluster.items(CLAIM)) == 6, "the claims")
        for name in ("db-0", "db-1", "db-2"):
            eventually(lambda name=name: selected_node(cluster, f"{name}-scratch"), "a node for the ephemeral volume")
            provision(cluster, f"{name}-scratch")
        for name, node_name in disks.items():
            owner = eventually(lambda name=name: claim_on(cluster, name), "a claim").removeprefix("data-")
            assert cluster.wait_bound(owner) == node_name == selected_node(cluster, f"{owner}-scratch")
            assert cluster.get(CLAIM, f"data-{owner}")["status"]["phase"] == "Bound"

        cluster.add(pod_with("reader", claim_on(cluster, "one")))
        assert cluster.wait_bound("reader") == "n1"
        assert claim_on(cluster, "too-small") is None


def test_a_timeout_gives_the_room_back_and_a_provisioner_can_ask_for_another_node(cluster, start_controllers):
    impatient = {"pluginConfig": [{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 1}}]}
    with Release(cluster, **values(impatient)) as release:
        release.start()
        cluster.add(claim("c", "ssd"), pod_with("p", "c", cpu="3"))
        first = eventually(lambda: selected_node(cluster, "c"), "a selected node")
        cluster.add(pod("next", cpu="3", nodeSelector={HOSTNAME: first}))
        cluster.wait_event("p", "FailedScheduling", '"VolumeBinding": binding volumes: context deadline exceeded')
        assert cluster.wait_bound("next") == first
        cluster.wait_pending("p", "2 node(s) didn't find available persistent volumes to bind")

        cluster.patch(CLAIM, "c", {"metadata": {"annotations": {SELECTED_NODE: None}}})
        second = eventually(lambda: selected_node(cluster, "c"), "another node")
        provision(cluster, "c")
        start_controllers()
        assert cluster.wait_bound("p") == second != first


def test_a_restart_keeps_the_choices_that_were_written(cluster, start_controllers):
    add_local_volume(cluster, "chosen", "n1", "2Gi")
    with Release(cluster, **values()) as release:
        daemon = release.start()
        cluster.add(claim("static"), claim("dynamic", "ssd"), pod_with("p", "static"), pod_with("q", "dynamic"))
        eventually(lambda: claim_on(cluster, "chosen"), "a claimRef")
        selected = eventually(lambda: selected_node(cluster, "dynamic"), "a selected node")
        daemon.kill()

        # A fresh choice would now avoid both nodes.
        cluster.add(*(pod(f"ballast-{name}", cpu="3", nodeName=name) for name in {"n1", selected}))
        for name in ("n2", "n3"):
            add_local_volume(cluster, f"tempting-{name}", name)
        release.start()
        cluster.add(pod("later"))
        cluster.wait_bound("later")
        assert (cluster.node_of("p"), cluster.node_of("q")) == (None, None)
        provision(cluster, "dynamic")
        start_controllers()
        assert (cluster.wait_bound("p"), cluster.wait_bound("q")) == ("n1", selected)
        assert (claim_on(cluster, "tempting-n2"), claim_on(cluster, "tempting-n3")) == (None, None)


def test_no_volume_is_given_twice_across_profiles_and_a_reload(cluster, start_controllers):
    disks = {f"disk-{number}": NODES[number % 3] for number in range(6)}
    for name, node_name in disks.items():
        add_local_volume(cluster, name, node_name)
    names = [f"p{number}" for number in range(9)]
    profiles = ["kuberth", "second", "kuberth", "second", *["added"] * 5]
    cluster.add(*map(claim, names))
    cluster.add(*(pod_with(name, name, schedulerName=each) for name, each in zip(names, profiles, strict=True)))
    with Release(cluster, **values({}, {"schedulerName": "second"})) as release:
        release.start()
        eventually(lambda: sum(bool(claim_on(cluster, name)) for name in disks) == 4, "four claimed volumes")
        release.upgrade(**values({}, {"schedulerName": "second"}, {"schedulerName": "added"}))
        eventually(lambda: all(claim_on(cluster, name) for name in disks), "every volume to be claimed")
        start_controllers()

        owners = {claim_on(cluster, name): node_name for name, node_name in disks.items()}
        assert len(owners) == len(disks)
        assert {name: cluster.wait_bound(name) for name in owners} == owners
        for name in set(names) - owners.keys():
            cluster.wait_pending(name, "3 node(s) didn't find available persistent volumes to bind")
        assert [each["note"] for each in cluster.items("Event") if "PreBind" in each.get("note", "")] == []
