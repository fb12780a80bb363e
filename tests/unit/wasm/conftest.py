import pytest
from structlog.testing import capture_logs

from kuberth.sandbox.manifests import node
from tests.support.config import profile
from tests.unit.wasm.guests import compiled, saved


@pytest.fixture
def run(offline, tmp_path):
    """`run(*plugins, **exports)` starts the defaults and a guest named Guest, on the nodes n1, n2 and n3."""

    def start(*plugins, args=None, points=None, nodes=3, **exports):
        guest = {"callTimeout": "30s", **saved(tmp_path, compiled(**exports)), **(args or {})}
        sim = offline(*plugins, profiles=[profile("Guest", *plugins, args={"Guest": guest}, **(points or {}))])
        sim.add(*(node(f"n{number}") for number in range(1, nodes + 1)))
        return sim

    return start


@pytest.fixture
def logs():
    with capture_logs() as captured:
        yield captured


@pytest.fixture
def said(logs):
    """`said()` is what guests have logged since it was last called."""

    def drain():
        texts = [each["text"] for each in logs if each["event"] == "A guest logged"]
        logs.clear()
        return texts

    return drain
