"""What guests are sent, against the real API server's own protobuf."""

from pathlib import Path

import urllib3
import yaml

from kuberth.sandbox.manifests import node, pod
from kuberth_plugins.wasm import protobuf

RICH_POD, POD_STATUS, NODE_STATUS = yaml.safe_load_all(Path(__file__).with_name("test_wasm_objects.yaml").read_bytes())


def field(message, wanted):
    """The first field of this number, in a message whose fields all have lengths."""
    while True:
        number, length, position = message[0] >> 3, 0, 1
        while True:
            length |= (message[position] & 0x7F) << 7 * (position - 1)
            position += 1
            if message[position - 1] < 0x80:
                break
        if number == wanted:
            return message[position : position + length]
        message = message[position + length :]


def from_server(cluster, path):
    headers = {"Authorization": f"Bearer {cluster.plane.token}", "Accept": "application/vnd.kubernetes.protobuf"}
    with urllib3.PoolManager(ca_certs=str(cluster.plane.ca_file)) as http:
        wrapped = http.request("GET", cluster.plane.server + path, headers=headers).data
    assert wrapped.startswith(b"k8s\0")
    return field(wrapped[4:], 2)


def assert_same(cluster, kind, name):
    assert protobuf.encode(kind, cluster.get(kind, name)) == from_server(cluster, cluster.path(kind, name))


def test_pods(cluster):
    cluster.add(pod("plain"), RICH_POD)
    assert_same(cluster, "Pod", "plain")
    assert_same(cluster, "Pod", "rich")
    debugger = {"name": "debug", "image": "shell", "targetContainerName": "main"}
    cluster.patch("Pod", "rich", {"spec": {"ephemeralContainers": [debugger]}}, subresource="ephemeralcontainers")
    cluster.patch("Pod", "rich", {"status": POD_STATUS}, subresource="status")
    cluster.delete("Pod", "rich")
    assert_same(cluster, "Pod", "rich")


def test_nodes(cluster):
    taints = [{"key": "k", "effect": "NoExecute", "timeAdded": "2024-02-29T23:59:58Z"}]
    rich = node("rich", zone="a", taints=taints, unschedulable=True, podCIDRs=["10.1.0.0/24"], providerID="x://1")
    rich["status"] |= NODE_STATUS
    cluster.add({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "bare"}}, rich)
    assert_same(cluster, "Node", "bare")
    assert_same(cluster, "Node", "rich")

    ours = protobuf.node_list(protobuf.encode("Node", each) for each in cluster.items("Node"))
    theirs = from_server(cluster, cluster.path("Node"))
    assert ours[2 + len(field(ours, 1)) :] == theirs[2 + len(field(theirs, 1)) :]  # after the list's own metadata


def test_the_table_has_every_field_that_the_server_has(cluster):
    served = cluster.request("GET", "/openapi/v3/api/v1")["components"]["schemas"]
    schemas = {name.rpartition(".")[2]: schema for name, schema in served.items()}
    table = protobuf.messages()

    def names(message):
        for each in table[message]:
            yield from names(each.kind) if each.name == "..." else [each.name]

    flattened = {"VolumeSource", "ProbeHandler", "EphemeralContainerCommon"}
    for message in table.keys() - flattened:
        implied = {"apiVersion", "kind"} if message in ("Pod", "Node") else set()
        assert set(names(message)) == schemas[message]["properties"].keys() - implied, message
