"""The files in config/ do what their comments say, and `kuberth config check` reads them."""

import sys
from pathlib import Path

import pytest

from kuberth.cli import main
from kuberth.config.loading import ConfigLoader
from kuberth.config.registry import Registry, points_of
from kuberth.sandbox.manifests import node, pod
from tests.support.offline import Offline

EXAMPLES = Path(__file__).parents[3] / "config"
LOADER = ConfigLoader(Registry())


def test_the_default_example_is_the_default():
    assert LOADER.load(EXAMPLES / "default.yaml").effective() == LOADER.load(None).effective()


@pytest.mark.parametrize(
    ("example", "scheduler", "nodes_used"),
    [
        ("default", "kuberth", 3),
        ("bin-packing", "kuberth", 1),
        ("several-profiles", "kuberth", 3),
        ("several-profiles", "kuberth-batch", 1),
    ],
)
def test_replicas_are_spread_or_packed(example, scheduler, nodes_used):
    with Offline(LOADER.load(EXAMPLES / f"{example}.yaml")) as sim:
        sim.add(*map(node, "abc"), *(pod(name, cpu="1", schedulerName=scheduler) for name in "pqr"))
        assert len({sim.node_of(name) for name in "pqr"} - {None}) == nodes_used


def test_spot_pods_keep_to_their_pool_and_batch_pods_do_not_preempt():
    with Offline(LOADER.load(EXAMPLES / "several-profiles.yaml")) as sim:
        sim.add(node("big", cpu="8"), node("spot", labels={"pool": "spot"}), pod("low", cpu="1", nodeName="big"))
        sim.add(pod("a", cpu="3", schedulerName="kuberth-spot"))
        sim.add(pod("job", cpu="8", priority=9, schedulerName="kuberth-batch"))
        assert [sim.node_of(name) for name in ("a", "low", "job")] == ["spot", "big", None]


def check(monkeypatch, path):
    monkeypatch.setattr(sys, "argv", ["kuberth", "config", "check", str(path)])
    with pytest.raises(SystemExit) as exited:
        main()
    return exited.value.code


def test_check_prints_each_points_plugins(monkeypatch, capsys):
    assert check(monkeypatch, EXAMPLES / "several-profiles.yaml") == 0
    out, err = capsys.readouterr()
    batch = out.split("profile ")[2]
    assert "DefaultPreemption" not in batch
    assert "  permit      -\n" in batch
    assert "  score       TaintToleration (weight 3), NodeAffinity (weight 2)," in batch
    assert not err


def test_check_fails_with_one_line(monkeypatch, tmp_path):
    path = tmp_path / "typo.yaml"
    path.write_text((EXAMPLES / "default.yaml").read_text().replace("qps:", "qbs:"))
    assert check(monkeypatch, path) == f"error: {path}: clientConnection: unknown field 'qbs'; did you mean 'qps'?"


def test_the_manual_has_each_default_plugins_points():
    manual = (EXAMPLES.parent / "docs" / "configuration.md").read_text()
    for name, choice in LOADER.load(None).profiles[0].plugins.items():
        assert f"| {name} | {', '.join(points_of(choice.plugin))} |" in manual
