"""What the command does before it reaches a cluster."""

import json
import os
import subprocess
import sys

import pytest

from kuberth.cli import main
from tests.support import config


def refusal(monkeypatch, *arguments):
    monkeypatch.setattr("kuberth.cli.run.configure_logging", lambda *_: None)
    monkeypatch.setattr(sys, "argv", ["kuberth", *arguments])
    with pytest.raises(SystemExit) as raised:
        main()
    return raised.value.code


@pytest.mark.parametrize("name", ["", "profiles", "a/", "/b", "a/b/c", "team-*/b", "a/b,metadata.name!=c", "A/b"])
def test_a_config_map_is_one_namespace_and_one_name(monkeypatch, tmp_path, name):
    message = refusal(monkeypatch, "run", f"--config-map={name}", f"--kubeconfig={tmp_path / 'none'}")
    assert message.startswith("error: --config-map: expected NAMESPACE/NAME")


def test_a_bad_node_pool_names_the_flag(monkeypatch, tmp_path):
    message = refusal(monkeypatch, "run", "--node-pool=pool in (", f"--kubeconfig={tmp_path / 'none'}")
    assert message.startswith("error: --node-pool: ")


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--request-timeout", "30", "'30' is not a duration"),
        ("--watch-timeout", "2s", "expected 3s or more"),
        ("--descheduling-interval", "0", "expected 100ms or more"),
    ],
)
def test_a_bad_duration_names_the_flag(monkeypatch, tmp_path, flag, value, cause):
    message = refusal(monkeypatch, "run", f"{flag}={value}", f"--kubeconfig={tmp_path / 'none'}")
    assert message.startswith(f"error: {flag}: {cause}")


def test_config_check_shows_the_pool_and_survives_an_ascii_locale(tmp_path):
    file = tmp_path / "config.json"
    file.write_text(json.dumps(config.document(profiles=[config.profile(name="caf\xe9")])))
    command = [sys.executable, "-m", "kuberth", "config", "check", file, "--node-pool=pool=batch"]
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.run(command, env=ascii_only, capture_output=True, check=True).stdout
    assert b"profile caf\\xe9\n" in output
    assert b"filter      NodePool, NodeUnschedulable" in output


def test_the_daemon_does_not_import_kopf():
    code = "import sys, kuberth.cli.app, kuberth.daemon.daemon; sys.exit('kopf' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
