import base64
import ssl
import threading
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from kuberth.framework import PluginError
from kuberth.sandbox.manifests import node, pod

FPGA = "example.com/fpga"


def keep_all(request):
    return {"Nodes": request["Nodes"], "NodeNames": request["NodeNames"]}


def test_an_extender_filters_and_outvotes_the_plugins(cluster, embedded, extender):
    server = extender(
        filter=lambda request: {"nodenames": ["small", "large"], "failedNodes": {"huge": "no"}, "error": None},
        prioritize=lambda request: [{"host": "small", "score": 10}, {"Host": "elsewhere", "Score": 10}],
    )
    cluster.add(node("small", "1"), node("large", "8"), node("huge", "64"), pod("web", "900m"))
    daemon = embedded(extenders=[server.config(nodeCacheCapable=True)])
    assert cluster.wait_bound("web") == "small"
    assert [each.name for each in daemon.handle.extenders] == [server.url]


def test_a_pod_that_an_extender_rejected_wakes_on_any_change(cluster, embedded, extender):
    server = extender(filter=lambda request: {"FailedNodes": {"n": "not yet"}})
    cluster.add(node("n"), pod("web"))
    embedded(extenders=[server.config()])
    cluster.wait_pending("web", "1 not yet")
    server.answers["filter"] = keep_all
    cluster.patch("Node", "n", {"metadata": {"annotations": {"ready": "yes"}}})
    assert cluster.wait_bound("web") == "n"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (503, "answered with HTTP 503"),
        (b"<html>", "its reply cannot be read"),
        ({"Error": "out of licences"}, "out of licences"),
        ({"NodeNames": ["other"]}, "it kept node 'other', which it was not offered"),
    ],
)
def test_a_failure_stops_the_attempt_unless_it_is_ignorable(cluster, embedded, extender, answer, cause):
    server = extender(filter=lambda request: answer)
    with_password = server.url.replace("//", "//user:hunter2@")
    needed = server.config(urlPrefix=with_password, nodeCacheCapable=True, managedResources=[{"name": FPGA}])
    cluster.add(node("n", resources={FPGA: "1"}), pod("plain"), pod("special", resources={FPGA: "1"}))
    embedded(extenders=[server.config(ignorable=True, nodeCacheCapable=True), needed])
    assert cluster.wait_bound("plain") == "n"
    condition = cluster.wait_pending("special", f"filter with extender {server.url}: {cause}")
    assert condition["reason"] == "SchedulerError"


def test_a_slow_filter_times_out_and_a_failed_prioritizer_is_passed_over(cluster, embedded, extender):
    ready = threading.Event()
    server = extender(filter=lambda request: ready.wait(30) and keep_all(request), prioritize=lambda request: 500)
    cluster.add(node("a"), node("b"), pod("web"))
    embedded(extenders=[server.config(httpTimeout="300ms")])
    cluster.wait_pending("web", "no answer within 0.3s")
    ready.set()
    assert cluster.wait_bound("web") in ("a", "b")
    assert server.received("prioritize")


def test_a_resource_can_be_left_to_its_extender(cluster, embedded, extender):
    server = extender(filter=keep_all)
    cluster.add(node("n"), pod("plain"), pod("special", resources={FPGA: "1"}))
    embedded(extenders=[server.config(managedResources=[{"name": FPGA, "ignoredByScheduler": True}])])
    assert cluster.wait_bound("special") == cluster.wait_bound("plain") == "n"
    assert [each["Pod"]["metadata"]["name"] for each in server.received("filter")] == ["special"]


def test_a_large_cluster_is_sampled_for_an_extender(cluster, embedded, extender):
    server = extender(filter=keep_all)
    cluster.create_all([*(node(f"n{n}") for n in range(120)), pod("web")])
    embedded(extenders=[server.config(nodeCacheCapable=True)])
    cluster.wait_bound("web")
    assert len(server.received("filter")[0]["NodeNames"]) == 100


def test_a_binding_that_happened_counts_whatever_the_extender_answers(cluster, embedded, extender):
    def bind(request):
        binding = {"metadata": {"name": request["PodName"]}, "target": {"name": request["Node"]}}
        cluster.request("POST", cluster.path("Pod", request["PodName"], subresource="binding"), binding)
        return 500

    server = extender(bind=lambda request: {"Error": "busy"})
    cluster.add(node("n"), pod("web"))
    embedded(extenders=[server.config()])
    cluster.wait_pending("web", "busy")
    server.answers["bind"] = bind
    cluster.wait_event("web", "Scheduled")


def test_an_extender_chooses_among_the_candidates_for_preemption(cluster, embedded, extender):
    server = extender(preempt=lambda request: {"NodeNameToMetaVictims": {}})
    cluster.add(node("a"), node("b"), *(pod(f"on-{name}", "4", nodeName=name) for name in "ab"))
    cluster.add(pod("urgent", "4", priorityClassName="system-node-critical"))
    embedded(extenders=[server.config(nodeCacheCapable=True)])
    cluster.wait_pending("urgent", "preemption: no candidate node for preemption")
    server.answers["preempt"] = lambda request: {"NodeNameToMetaVictims": {"b": request["NodeNameToMetaVictims"]["b"]}}
    cluster.patch("Pod", "urgent", {"metadata": {"labels": {"try": "again"}}})
    assert cluster.wait_bound("urgent") == "b"
    assert cluster.node_of("on-a") == "a"


@pytest.fixture
def secure(cluster, extender):
    """It borrows the API server's certificate."""
    certificate, key = cluster.plane.ca_file, cluster.plane.folder / "apiserver.key"
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    cluster.add(node("n"), pod("web"))
    return extender(tls, filter=keep_all), tls


@pytest.mark.parametrize("trust", ["caFile", "caData", "insecure", "enableHTTPS"])
def test_tls(cluster, embedded, secure, trust):
    ca = cluster.plane.ca_file
    settings = {
        "caFile": {"tlsConfig": {"caFile": str(ca), "serverName": "kubernetes.default"}},
        "caData": {"tlsConfig": {"caData": base64.b64encode(ca.read_bytes()).decode()}},
        "insecure": {"tlsConfig": {"insecure": True}},
        "enableHTTPS": {"enableHTTPS": True},
    }
    embedded(extenders=[secure[0].config(**settings[trust])])
    assert cluster.wait_bound("web") == "n"


def test_an_unknown_certificate_is_refused(cluster, embedded, secure):
    embedded(extenders=[secure[0].config()])
    cluster.wait_pending("web", "certificate verify failed")


def test_a_client_certificate_is_presented(cluster, embedded, secure, tmp_path):
    server, tls = secure
    certificate, key = self_signed()
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(cadata=certificate.decode())
    (tmp_path / "key").write_bytes(key)
    identity = {"certData": base64.b64encode(certificate).decode(), "keyFile": str(tmp_path / "key")}
    embedded(extenders=[server.config(enableHTTPS=True, tlsConfig=identity)])
    assert cluster.wait_bound("web") == "n"


def test_a_missing_tls_file_is_named(embedded):
    with pytest.raises(PluginError, match=r"tlsConfig: .*no-such-ca"):
        embedded(extenders=[{"urlPrefix": "https://127.0.0.1:1", "tlsConfig": {"caFile": "no-such-ca"}}])


def self_signed():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=kuberth")
    lifetime = now - timedelta(hours=1), now + timedelta(hours=1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *lifetime).sign(key, hashes.SHA256())
    return certificate.public_bytes(Encoding.PEM), key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
