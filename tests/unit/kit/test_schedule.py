"""`kuberth.testing.schedule`."""

import copy
import subprocess
import sys
import traceback
from pathlib import Path

import pytest
import structlog

from kuberth.framework import FilterPlugin, HookPlugin, PermitPlugin, PostBindPlugin, PreBindPlugin, ScorePlugin, Status
from kuberth.testing import SchedulerError, node, pod, priority_class, schedule
from tests.support import config

HAND_WRITTEN = """
apiVersion: v1
kind: Node
metadata: {name: small}
status: {capacity: {cpu: 2, memory: 1Gi}}
---
kind: List
items:
  - {kind: Pod, metadata: {name: fits}, spec: {containers: [{name: a, resources: {requests: {cpu: 0.5}}}]}}
  - {kind: Pod, metadata: {name: limited, namespace: team}, spec: {containers: [{resources: {limits: {cpu: 3}}}]}}
"""


@pytest.mark.parametrize("as_file", [False, True])
def test_hand_written_manifests(tmp_path, as_file):
    file = tmp_path / "cluster.yaml"
    file.write_text(HAND_WRITTEN, encoding="utf-8-sig", newline="\r\n")
    result = schedule(file if as_file else HAND_WRITTEN)
    assert result.placements == {"fits": "small", "team/limited": None}
    assert list(result.reasons) == ["team/limited"]
    assert result.reasons["team/limited"].startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert result.rejections == {"fits": {}, "team/limited": {"small": "Insufficient cpu"}}
    assert result.events["fits"] == [("Scheduled", "Successfully assigned default/fits to small")]


def test_preemption_runs_to_its_end_and_leaves_the_input_alone():
    objects = [node("n"), pod("low", "3", nodeName="n"), pod("high", "3", priorityClassName="high")]
    before = copy.deepcopy(objects)
    result = schedule(objects, priority_class("high", 10))
    assert (result.placements, result.deleted, result.reasons) == ({"high": "n"}, ["low"], {})
    assert [reason for reason, _ in result.events["low"]] == ["Preempted"]
    assert objects == before


def test_scores_are_normalised_unweighted_and_as_hooks_left_them():
    class Rank(ScorePlugin):
        def score(self, state, pod, node):
            return int(node.name)

        def normalize_score(self, state, pod, nodes, scores):
            return scores * 10

    class Flip(HookPlugin):
        wraps = "Rank"

        def after_normalize_score(self, state, pod, nodes, scores, result):
            return 100 - result

    weighted = config.document(profiles=[config.profile("Flip", score={"enabled": [{"name": "Rank", "weight": 7}]})])
    result = schedule(node("1"), node("9"), pod("web"), plugins=[Rank, Flip], config=weighted)
    assert (result.scores["web"]["Rank"], result.placements["web"]) == ({"1": 90, "9": 10}, "1")
    assert result.scores["web"]["TaintToleration"] == {"1": 100, "9": 100}


def test_virtual_time_passes():
    class Hold(PermitPlugin):
        def permit(self, state, pod, node_name):
            self.handle.clock.call_later(100, lambda: self.handle.get_waiting_pod(pod.uid).allow(self.name))
            return Status.wait(600)

    placed = [schedule(node("n"), pod("web"), plugins=[Hold], seconds=each).placements["web"] for each in (99, 101)]
    assert placed == [None, "n"]


def test_the_seed_breaks_ties():
    def choices():
        return [schedule((node(f"n{n}") for n in range(9)), pod("p"), seed=seed).placements["p"] for seed in range(3)]

    assert len(set(first := choices())) > 1
    assert choices() == first


async def test_it_works_inside_an_async_test():
    assert schedule(node("n"), pod("web")).placements == {"web": "n"}


def missing_key(self, *_):
    return {}["disk"]


async def missing_key_later(self, *_):
    return missing_key(self)


@pytest.mark.parametrize(
    ("base", "methods"),
    [
        (FilterPlugin, {"filter": missing_key}),
        (FilterPlugin, {"__init__": missing_key, "filter": missing_key}),
        (PreBindPlugin, {"pre_bind": missing_key_later}),
        (PostBindPlugin, {"post_bind": missing_key}),
        (HookPlugin, {"wraps": "NodeName", "attempt_ended": missing_key}),
    ],
)
def test_an_exception_reaches_the_author_with_its_traceback(base, methods):
    with pytest.raises(SchedulerError, match="Mine") as raised:
        schedule(node("n"), pod("web"), plugins=[type("Mine", (base,), methods)])
    assert traceback.extract_tb(raised.value.__cause__.__traceback__)[-1].line == 'return {}["disk"]'


def test_a_broken_contract_is_raised_unless_the_test_wants_to_see_it():
    objects, plugins = [node("a"), node("b"), pod("web")], [type("Keen", (ScorePlugin,), {"score": lambda *_: 101})]
    with pytest.raises(SchedulerError, match='plugin "Keen": scored 101'):
        schedule(objects, plugins=plugins)
    assert "scored 101" in schedule(objects, plugins=plugins, raise_errors=False).reasons["web"]


def test_a_plugins_own_log_is_shown_and_is_no_fault(capsys):
    class Noisy(FilterPlugin):
        def filter(self, state, pod, node):
            structlog.get_logger().error("Odd node", node=node.name)

    assert schedule(node("n"), pod("web"), plugins=[Noisy]).placements == {"web": "n"}
    assert capsys.readouterr().err == "[error] Odd node: node=n\n"


@pytest.mark.parametrize("unreadable", [node("n", cpu="lots"), pod("web", nodeSelector=["ssd"])])
def test_an_unreadable_object_is_not_passed_over(unreadable):
    with pytest.raises(SchedulerError, match=r"lots|nodeSelector"):
        schedule(unreadable)


@pytest.mark.parametrize(
    ("objects", "keywords", "message"),
    [
        ("nodes.yaml", {}, "give a file as a Path"),
        (Path("absent.yaml"), {}, "^absent.yaml: No such file"),
        ("kind: [", {}, "YAML text: line 2"),
        ({"kind": "Pod"}, {}, "needs a kind and a metadata.name"),
        ([node("n"), node("n")], {}, 'Node "n" already exists'),
        (pod("web", priorityClassName="absent"), {}, "unknown PriorityClass 'absent'"),
        (pod("web", schedulerName="other"), {}, "but the profiles are: kuberth"),
        ([], {"plugins": ["RecordResult"]}, "did you mean 'RecordResults'"),
        ([], {"plugins": [lambda: None]}, "expected a Plugin class"),
        ([], {"args": {"NodeResourcesFit": {"ignoredResource": []}}}, "did you mean 'ignoredResources'"),
        ([], {"args": {"NodePool": {"selector": "a=b"}}}, "NodePool has args, but is not enabled"),
        ([], {"args": {"NodeName": {}}, "config": config.document()}, "not both"),
    ],
)
def test_a_mistake_in_the_input_is_named(objects, keywords, message):
    with pytest.raises(ValueError, match=message):
        schedule(objects, **keywords)


def test_the_pytest_plugin_imports_nothing_more_until_it_is_used():
    code = (
        "import sys, pytest; known = set(sys.modules); import kuberth.pytest_plugin; print(*set(sys.modules) - known)"
    )
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert set(imported.split()) == {"kuberth", "kuberth.pytest_plugin"}


@pytest.mark.parametrize("alone", [FilterPlugin, "RecordResults"])
def test_one_plugin_without_a_list_is_refused(alone):
    with pytest.raises(ValueError, match="plugins must be a list"):
        schedule(node("n"), pod("web"), plugins=alone)
