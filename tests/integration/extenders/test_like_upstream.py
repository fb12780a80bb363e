"""One extender, asked about the same pods and nodes by both schedulers in turn."""

import json

import pytest

from kuberth.sandbox.binaries import binary
from kuberth.sandbox.manifests import node, pod
from kuberth.sandbox.processes import Process
from tests.support import config


def comparable(value):
    """In a fixed order, since neither scheduler promises one for nodes."""
    if isinstance(value, list):
        return sorted(map(comparable, value), key=lambda each: json.dumps(each, sort_keys=True))
    if isinstance(value, dict):
        return {name: comparable(each) for name, each in value.items()}
    return value


def first_requests(server):
    """By verb and pod. A retry would carry the condition that the first attempt wrote."""
    first = {}
    for verb, request in server.requests:
        name = request.get("PodName") or request["Pod"]["metadata"]["name"]
        if "Pod" in request:  # clearing the first scheduler's condition changed these
            request["Pod"]["metadata"] |= {"resourceVersion": None, "managedFields": None}
        first.setdefault((verb, name), comparable(request))
    server.requests.clear()
    return first


@pytest.mark.parametrize("caches_nodes", [False, True])
def test_requests_and_messages_are_equal(cluster, embedded, extender, tmp_path, caches_nodes):
    def filter_(request):
        if request["Pod"]["metadata"]["name"] == "refused":
            return {"FailedNodes": {"a": "too warm", "b": "too warm"}, "FailedAndUnresolvableNodes": {"b": "too old"}}
        return {"Nodes": request["Nodes"], "NodeNames": request["NodeNames"]}

    server = extender(
        filter=filter_,
        prioritize=lambda request: [{"Host": "b", "Score": 10}],
        preempt=lambda request: {"NodeNameToMetaVictims": {}},
        bind=lambda request: {"Error": "not today"},
    )
    settings = {"extenders": [server.config(nodeCacheCapable=caches_nodes)], "profiles": [config.profile()]}
    urgent = pod("urgent", "8", priorityClassName="system-node-critical")
    cluster.add(node("a"), node("b"), node("c"), node("full", "8"), pod("victim", "8", nodeName="full"))
    cluster.add(pod("placed"), pod("refused"), urgent)

    def outcome():
        cluster.wait_pending("placed", "not today")
        return [cluster.wait_pending(name)["message"] for name in ("refused", "urgent")]

    file = tmp_path / "config.json"
    file.write_text(
        json.dumps(config.document(clientConnection={"kubeconfig": str(cluster.plane.kubeconfig)}, **settings))
    )
    with Process([binary("kube-scheduler"), f"--config={file}", "--secure-port=0"], tmp_path / "log"):
        their_messages = outcome()
    theirs = first_requests(server)
    for name in ("placed", "refused", "urgent"):
        cluster.patch("Pod", name, {"status": {"conditions": None}}, subresource="status")

    embedded(**settings)
    assert outcome() == their_messages
    ours = first_requests(server)
    assert {verb for verb, _ in ours} == {"filter", "prioritize", "preempt", "bind"}
    assert ours == theirs
