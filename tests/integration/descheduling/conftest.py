import json

import pytest
from typer.testing import CliRunner

from kuberth.cli import deschedule as command
from kuberth.cli.app import app
from tests.support.descheduling import document


@pytest.fixture
def add(cluster):
    """Like `cluster.add`, but it also plays the kubelet, and writes each pod's status."""

    def create(*manifests):
        for each in manifests:
            cluster.create(each)
            if each["kind"] == "Pod" and "status" in each:
                cluster.patch("Pod", each["metadata"]["name"], {"status": each["status"]}, subresource="status")

    return create


@pytest.fixture
def deschedule(cluster, tmp_path, monkeypatch):
    """`deschedule(strategies, *flags, **policy)` runs the command in this process."""
    monkeypatch.setattr(command, "configure_logging", lambda *_: None)  # it would outlast the test

    def run(strategies, *flags, **settings):
        (tmp_path / "policy.json").write_text(json.dumps(document(strategies, **settings)))
        source = [] if "--snapshot" in flags else [f"--kubeconfig={cluster.plane.kubeconfig}"]
        arguments = ["deschedule", f"--policy={tmp_path / 'policy.json'}", *source, *map(str, flags)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run


@pytest.fixture
def moves(deschedule):
    """The same, giving each evicted pod's destination."""

    def run(strategies, *flags, **settings):
        result = deschedule(strategies, "--output=json", *flags, **settings)
        assert result.exit_code == 0, result.output
        lines = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
        return {each["pod"].removeprefix("default/"): each["to"] or "" for each in lines if each["evicted"]}

    return run
