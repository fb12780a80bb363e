import json

from kuberth.framework import HookPlugin, PermitPlugin, Status
from kuberth.sandbox.manifests import node, pod
from kuberth_plugins.record_results.annotations import HISTORY, PREFIX, TRIMMED


def annotations(sim, name="web"):
    return sim.get("Pod", name)["metadata"]["annotations"]


def result(sim, key, name="web"):
    return json.loads(annotations(sim, name)[PREFIX + key])


def test_a_bound_pod_has_each_plugins_verdict_on_each_node(offline):
    sim = offline("RecordResults")
    soft = [{"key": "k", "effect": "PreferNoSchedule"}]
    sim.add(
        node("a", "4", "4Gi"), node("b", taints=soft), node("cordoned", unschedulable=True), node("tiny", "1", "1Gi")
    )
    sim.add(pod("web", "2", "2Gi"))
    passed = dict.fromkeys(["NodeUnschedulable", "NodeName", "TaintToleration", "NodeResourcesFit"], "passed")
    assert result(sim, "filter-result") == {
        "a": passed,
        "b": passed,
        "cordoned": {"NodeUnschedulable": "node(s) were unschedulable"},
        "tiny": passed | {"NodeResourcesFit": "Insufficient cpu, Insufficient memory"},
    }
    assert result(sim, "prefilter-result-status").items() >= {"NodeResourcesFit": "success", "NodePorts": ""}.items()
    scores, final = result(sim, "score-result"), result(sim, "finalscore-result")
    assert [scores[name]["TaintToleration"] for name in "ab"] == ["0", "1"]
    assert [final[name]["TaintToleration"] for name in "ab"] == ["300", "0"]
    assert scores["a"]["NodeResourcesFit"] == final["a"]["NodeResourcesFit"] == "50"
    assert (result(sim, "bind-result"), result(sim, "postfilter-result")) == ({"DefaultBinder": "success"}, {})
    assert annotations(sim)[f"{PREFIX}selected-node"] == sim.node_of("web") == "a"
    assert result(sim, "result-history") == [{key: each for key, each in annotations(sim).items() if key != HISTORY}]


def test_the_history_keeps_the_attempt_that_preempted(offline):
    sim = offline("RecordResults")
    sim.add(node("a"), node("b", "1"), pod("low", "4", nodeName="a"), pod("web", "4", priority=1))
    first, *_, last = result(sim, "result-history")
    assert json.loads(first[f"{PREFIX}postfilter-result"]) == {"a": {"DefaultPreemption": "preemption victim"}, "b": {}}
    assert json.loads(first[f"{PREFIX}filter-result"])["a"]["NodeResourcesFit"] == "Insufficient cpu"
    assert (first[f"{PREFIX}selected-node"], last[f"{PREFIX}selected-node"]) == ("", "a")


def test_results_are_recorded_before_other_hooks_change_them(offline):
    class Hold(PermitPlugin):
        def permit(self, state, pod, node_name):
            return Status.wait(90)

    class Waive(HookPlugin):
        wraps = "Hold"

        def after_permit(self, state, pod, node_name, result):
            self.handle.add_custom_result(pod.namespace, pod.name, "waived", "yes")
            return Status()

    sim = offline(Hold, "RecordResults", Waive)
    sim.add(node("n"), pod("web"))
    assert sim.node_of("web") == "n"
    assert (result(sim, "permit-result"), result(sim, "permit-result-timeout")) == ({"Hold": "wait"}, {"Hold": "1m30s"})
    assert result(sim, "result-history")[0]["waived"] == "yes"


def test_a_broken_history_is_started_afresh(offline):
    sim = offline("RecordResults")
    sim.add(node("n"), pod("web", annotations={HISTORY: "[1"}))
    assert (len(result(sim, "result-history")), TRIMMED in annotations(sim)) == (1, False)
