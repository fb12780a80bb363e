"""A guest in the daemon, on the real API server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from kuberth.config.loading import ConfigLoader
from kuberth.config.registry import Registry
from kuberth.daemon.daemon import Options
from kuberth.daemon.live_config import ConfigMapSource
from kuberth.sandbox.manifests import node, pod
from tests.support import config
from tests.support.embedded import EmbeddedDaemon
from tests.unit.wasm.guests import OK, STUBS, compiled, text

EVENT = {
    "RegardingReference": {"Kind": "Pod", "APIVersion": "v1", "Name": "second", "Namespace": "default"},
    "Eventtype": "PreScore",
    "Reason": "Seen",
    "Note": "by the guest",
}
ONLY_N2 = {
    "filter": "(select (i32.const 0) (i32.const 3) (i32.eq (call $node_digit) (i32.const 2)))",
    "prefilter": f"(call $handle.eventrecorder.eventf {text(json.dumps(EVENT))}) {OK}",
}


class SlowServer(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.asked, self.may_answer = threading.Event(), threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.set()
        self.server.may_answer.wait(60)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(compiled(**STUBS | ONLY_N2))


@pytest.fixture
def server():
    with SlowServer() as started:
        threading.Thread(target=started.serve_forever, args=[0.01]).start()
        yield started
        started.may_answer.set()
        started.shutdown()


def test_pods_are_scheduled_while_a_reload_downloads_a_guest_and_then_by_it(cluster, server):
    loader = ConfigLoader(Registry())
    options = Options(str(cluster.plane.kubeconfig), port=0, config_map=ConfigMapSource("default", "guests", loader))
    args = {"Guest": {"guestURL": f"http://127.0.0.1:{server.server_port}/guest.wasm", "callTimeout": "30s"}}
    with_guest = config.document(profiles=[config.profile("Guest", args=args, bind={"enabled": [{"name": "Guest"}]})])
    data = {"config.yaml": json.dumps(config.document(profiles=[config.profile()]))}
    cluster.add({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "guests"}, "data": data})
    cluster.add(node("n1", cpu="64"), node("n2", cpu="1", memory="1Gi"))

    with EmbeddedDaemon(config.load(), options):
        cluster.add(pod("before"))
        cluster.wait_bound("before")
        cluster.patch("ConfigMap", "guests", {"data": {"config.yaml": json.dumps(with_guest)}})
        assert server.asked.wait(60)
        cluster.add(pod("first"))
        assert cluster.wait_bound("first") == "n1"

        server.may_answer.set()
        cluster.wait_event("guests", "ConfigReloaded")
        cluster.add(pod("second"))
        assert cluster.wait_bound("second") == "n2"
        assert cluster.wait_event("second", "Seen", "by the guest")["type"] == "Normal"


def test_the_image_has_the_extra():
    lines = (Path(__file__).parents[2] / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    [need] = [each for each in map(Requirement, requires("kuberth")) if str(each.marker) == 'extra == "wasm"']
    assert pins[need.name] in need.specifier
