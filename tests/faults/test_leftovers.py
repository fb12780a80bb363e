"""A sandbox or a test run that is killed leaves no process and no folder behind."""

import re
import signal
import sys
from pathlib import Path

import psutil
import pytest

from kuberth.sandbox.processes import Process
from tests.support.waiting import eventually

HANGING_TEST = """
import pathlib, time, pytest

@pytest.fixture
def tidy():
    yield
    pathlib.Path(__file__).with_name("tidied").touch()

def test_hangs(tidy):
    print("hanging", flush=True)
    time.sleep(120)
"""

SANDBOX_OWNER = """
import time
from kuberth.sandbox.control_plane import ControlPlane

ControlPlane._is_ready = lambda self: print(f"folder {self.folder};", flush=True) or time.sleep(120)
ControlPlane().__enter__()
"""


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_control_plane_ends_with_its_killed_parent(tmp_path):
    with Process([sys.executable, "-c", SANDBOX_OWNER], tmp_path / "owner.log") as owner:
        folder = Path(owner.wait_until(lambda: re.search(r"folder (.+);", owner.log), "its sandbox")[1])
        children = psutil.Process(owner.popen.pid).children()
        assert sorted(each.name() for each in children) == ["etcd", "kube-apiserver"]
        children[0].suspend()
        owner.popen.send_signal(signal.SIGKILL)
        eventually(lambda: all(map(has_ended, children)), "etcd and the API server to end")
        eventually(lambda: not folder.exists(), "the folder to go")


def test_pytest_tears_its_fixtures_down_on_sigterm(tmp_path, request, monkeypatch):
    (tmp_path / "test_hangs.py").write_text(HANGING_TEST)
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    with Process([sys.executable, "-m", "pytest", "-s", "-p", "tests.conftest", tmp_path], tmp_path / "log") as run:
        run.wait_until(lambda: "hanging" in run.log, "the test to start")
        assert run.terminate() == pytest.ExitCode.INTERRUPTED
    assert (tmp_path / "tidied").exists()
