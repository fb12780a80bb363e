"""Limits, failures and the public framework."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from kuberth.cli.loading import load_config, load_plugins
from kuberth.config.loading import ConfigLoader
from kuberth.config.policy import resolve_policy
from kuberth.config.registry import Registry
from kuberth.framework import PluginError, Status
from kuberth.framework.descheduling import BalancePlugin, DeschedulePlugin, FilterPlugin
from kuberth.sandbox.manifests import node
from tests.support import descheduling
from tests.support.descheduling import BY_TAINTS, TAINTS, budget, owned, replicas

ROOT = Path(__file__).parents[3]
RUNNING = {"PodLifeTime": {"states": ["Running"]}}
TWO_BY_TWO = [node("a"), node("b"), *replicas(2, "a"), *replicas(2, "b", namespace="other")]


@pytest.mark.parametrize(
    ("limit", "count", "scope"),
    [
        ({"maxNoOfPodsToEvictPerNode": 1}, 2, "node"),
        ({"maxNoOfPodsToEvictPerNamespace": 1}, 2, "namespace"),
        ({"maxNoOfPodsToEvictTotal": 3}, 3, "a descheduling cycle"),
        ({"maxNoOfPodsToEvictTotal": 0, "maxNoOfPodsToEvictPerNode": 0}, 0, "a descheduling cycle"),
    ],
)
def test_limits(one_pass, limit, count, scope):
    outcome = one_pass(RUNNING, TWO_BY_TWO, **limit)
    assert len(outcome.moves) == count
    assert set(outcome.stays.values()) == {f"maximum number of evicted pods per {scope} reached"}
    assert bool(outcome.cut_short) == ("maxNoOfPodsToEvictTotal" in limit)


def test_limits_start_afresh_and_outcomes_have_upstreams_metrics_and_events(live):
    cluster = live(RUNNING, TWO_BY_TWO[:4], maxNoOfPodsToEvictPerNode=1, evictionFailureEventNotification=True)
    assert [list(cluster.run_pass().moves) for _ in range(3)] == [["web-a-0"], ["web-a-1"], []]

    labels = {"strategy": "PodLifeTime", "profile": "test"}
    for result, count in (("success", 2), ("maximum number of evicted pods per node reached", 1)):
        assert (
            cluster.metric("descheduler_pods_evicted_total", result=result, namespace="default", node="a", **labels)
            == count
        )
    assert cluster.metric("descheduler_loop_duration_seconds_count") == 3
    assert cluster.metric("descheduler_strategy_duration_seconds_count", **labels) == 3
    assert {each.note for each in cluster.events("PodLifeTime")} == {
        "pod eviction from a node by sigs.k8s.io/descheduler"
    }
    assert [(each.name, each.type) for each in cluster.events("EvictionFailed")] == [("web-a-1", "Warning")]


def test_only_ready_selected_nodes_are_worked_on_and_two_are_needed(plan):
    lost = node("lost", labels={"pool": "x"})
    lost["status"]["conditions"][0]["status"] = "False"
    manifests = [node("a", labels={"pool": "x"}), node("b"), node("c"), lost]
    manifests += [owned(f"on-{name}", name) for name in ("a", "b", "lost")]
    assert list(plan(RUNNING, manifests, nodeSelector="!pool").moves) == ["on-b"]
    assert plan(RUNNING, manifests, nodeSelector="pool=x").cut_short == "fewer than two nodes are ready and selected"


def test_a_dry_run_spends_disruption_budgets_and_a_refusal_frees_its_destination(plan):
    pods = [*replicas(2, "a", "1"), owned("z", "a", "1", owner="db")]
    allowing_one = budget("web") | {"status": {"disruptionsAllowed": 1}}
    outcome = plan(
        BY_TAINTS, [node("a", taints=TAINTS), node("b", "2"), allowing_one, *pods], maxNoOfPodsToEvictTotal=2
    )
    assert outcome.moves == {"web-a-0": "b", "z": "b"}
    assert outcome.stays == {"web-a-1": "the eviction was refused: it would violate the disruption budget web"}


def test_a_move_does_not_take_the_room_that_a_cleaned_up_pods_replacement_needs(plan):
    restarting = owned("q", "b", "2", owner="db", status={"containerStatuses": [descheduling.container(5)]})
    manifests = [node("a", taints=TAINTS), node("b", "2"), owned("p", "a", "2"), restarting]
    outcome = plan({"RemovePodsHavingTooManyRestarts": {"podRestartThreshold": 5}, **BY_TAINTS}, manifests)
    assert outcome.moves == {"q": ""}
    assert "Insufficient cpu" in outcome.stays["p"]


def test_a_missing_priority_class_protects_every_pod_and_is_told_without_a_traceback(plan):
    with capture_logs() as logs:
        outcome = plan(RUNNING, TWO_BY_TWO, evictor={"priorityThreshold": {"name": "typo"}})
    assert outcome.moves == {}
    assert "there is no PriorityClass 'typo'" in outcome.failures["DefaultEvictor"]
    assert [each["exc_info"] for each in logs if each["event"] == "A plugin failed"] == [None]


@pytest.mark.parametrize(("cooldown", "seconds"), [(0, 0), ("0", 0), ("1m", 60), (None, 600)])
def test_a_cooldown_of_zero_needs_no_quotes(cooldown, seconds):
    assert descheduling.policy({}, kuberth={"cooldown": cooldown}).settings.kuberth.cooldown_seconds == seconds


def test_a_pod_that_is_evacuating_counts_against_the_limits(plan):
    prefix = "descheduler.alpha.kubernetes.io/"
    leaving = owned("vm", "a", annotations={prefix + "request-evict-only": "", prefix + "eviction-in-progress": ""})
    manifests = [node("a"), node("b"), leaving, owned("p", "a"), owned("q", "b")]
    outcome = plan(RUNNING, manifests, maxNoOfPodsToEvictPerNode=1, kuberth={"evictionsInBackground": True})
    assert list(outcome.moves) == ["q"]


class Broken(DeschedulePlugin):
    async def deschedule(self, node_names):
        raise SystemExit("bug")


class EvictsFirstNode(BalancePlugin):
    async def balance(self, node_names):
        evictor = self.handle.evictor
        for pod in self.handle.pods_on(node_names[0]):
            if not evictor.node_limit_exceeded(pod.node_name):
                await evictor.evict(pod, "no filter is asked")


def test_a_failing_strategy_does_not_end_the_pass_and_evict_runs_no_filter(one_pass):
    manifests = [node("a"), node("b"), *replicas(2, "a", kind="DaemonSet")]
    outcome = one_pass({Broken: {}, EvictsFirstNode: {}}, manifests, maxNoOfPodsToEvictPerNode=1)
    assert (outcome.failures, outcome.moves, outcome.stays) == ({"Broken": "SystemExit: bug"}, {"web-a-0": ""}, {})


class Picky(FilterPlugin):
    def filter(self, pod):
        return {"web-a-0": Status.unresolvable("mine"), "web-a-1": None, "web-b-0": True}[pod.name]


def test_a_filter_that_rejects_fails_or_returns_nonsense_protects_the_pod(plan, monkeypatch):
    document = descheduling.document(RUNNING)
    document["profiles"][0]["plugins"]["filter"] = {"enabled": ["Picky"]}
    monkeypatch.setattr(descheduling, "resolve_policy", lambda *_: resolve_policy(document, Registry([Picky])))
    outcome = plan(RUNNING, TWO_BY_TWO)
    assert (list(outcome.moves), list(outcome.failures)) == (["web-a-1"], ["Picky"])


def test_a_metrics_source_must_be_among_the_providers(plan):
    args = {"thresholds": {"cpu": 1}, "targetThresholds": {"cpu": 2}, "metricsUtilization": {"metricsServer": True}}
    with pytest.raises(PluginError, match="metricsProviders do not list"):
        plan({"LowNodeUtilization": args}, TWO_BY_TWO)


def test_the_manuals_plugin_and_example_work(plan):
    manual = (ROOT / "docs" / "descheduling.md").read_text()
    defined = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], defined)
    manifests = [node("a", "1", labels={"spot": ""}), node("b"), owned("p", "a")]
    assert plan({defined["LeaveSpotNodes"]: {}}, manifests).moves == {"p": "b"}

    arguments, printed = re.search(r"\$ kuberth (.*?)\n(.*?)```", manual, re.DOTALL).groups()
    command = [sys.executable, "-m", "kuberth", *arguments.split()]
    assert subprocess.check_output(command, cwd=ROOT / "examples" / "descheduling", text=True, timeout=120) == printed


def test_a_strategy_loads_from_a_file(tmp_path):
    source = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "descheduling.md").read_text(), re.DOTALL)[1]
    (tmp_path / "leave_spot.py").write_text(source)
    registry, own = load_plugins([str(tmp_path / "leave_spot.py")])
    assert own == ["LeaveSpotNodes"]
    assert load_config(ConfigLoader(registry), None, own).warnings == ()
