"""The guide's files and commands, taken from its text and run in an empty folder."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from kuberth.sandbox.daemon_process import DaemonProcess
from kuberth.testing import node, pod
from tests.support import guide
from tests.support.helm import CHART, helm

PAGE = "writing-plugins.md"


@pytest.fixture(autouse=True)
def _authors_folder(tmp_path, monkeypatch):
    for name, text in guide.files(PAGE).items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)


def command(start):
    [found] = [line for line in guide.commands(PAGE) if line.startswith(start)]
    return shlex.split(found)


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("pytest", " 3 passed in "),
        ("kuberth plugins", 'scores: map of integer = {"nvme": 100, "ssd": 50}'),
        ("kuberth config check", "FastDisks (weight 5)"),
    ],
)
def test_a_command_of_the_guide(start, expected):
    done = subprocess.run(command(start), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert expected in done.stdout


def test_the_plugin_runs_for_the_cluster_of_the_kubeconfig(cluster, tmp_path):
    cluster.add(node("roomy", "64"), node("fast", "1", labels={"disk": "ssd"}), pod("web", "900m"))
    env = os.environ | {"KUBECONFIG": str(cluster.plane.kubeconfig)}
    with DaemonProcess(command("kuberth run")[2:], tmp_path / "kuberth.log", env=env) as daemon:
        assert daemon.wait_until(lambda: cluster.node_of("web"), "the binding") == "fast"


def test_helm_takes_the_guides_flags():
    _, _, _, release, _, *flags = command("helm upgrade --install")
    assert "fast_disks.py: " in helm("template", release, CHART, *flags)
