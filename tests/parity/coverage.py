"""What a run must have exercised to prove anything. It is read from upstream's answers, never Kuberth's."""

from collections import defaultdict

from tests.parity.profiles import FPGA, GPU, PROFILES
from tests.parity.world import is_terminating

_SCORERS = [
    "TaintToleration",
    "NodeAffinity",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
]
_REASONS = [
    "node(s) were unschedulable",
    "node(s) had untolerated taint(s)",
    "node(s) didn't match Pod's node affinity/selector",
    "node(s) didn't match scheduler-enforced node affinity",
    "node(s) didn't satisfy plugin(s) [NodeAffinity]",
    "pod affinity terms conflict",
    "node(s) didn't have free ports for the requested pod ports",
    "Too many pods",
    *(f"Insufficient {name}" for name in ("cpu", "memory", "ephemeral-storage", "hugepages-2Mi", GPU, FPGA)),
    "node(s) didn't match pod topology spread constraints",
    "node(s) didn't match pod topology spread constraints (missing required label)",
    "node(s) didn't match pod affinity rules",
    "node(s) didn't match pod anti-affinity rules",
    "node(s) didn't satisfy existing pods anti-affinity rules",
    "No preemption victims found for incoming pod",
    "Preemption is not helpful for scheduling",
    "not eligible due to preemptionPolicy=Never",
    "not eligible due to a terminating pod on the nominated node",
]
_SCORED_FIELDS = ["initContainers", "overhead", "resources", "tolerations", "topologySpreadConstraints"]


def _pods(comparison):
    return {
        f"{each['metadata']['namespace']}/{each['metadata']['name']}": each
        for each in comparison.cluster
        if each["kind"] == "Pod"
    }


def _nomination(pod):
    return pod.get("status", {}).get("nominatedNodeName")


def _victims(comparison):
    return [pod for key, pod in _pods(comparison).items() if key in comparison.upstream.victims]


def _reprieved(comparison):
    priority, upstream = comparison.probe["spec"]["priority"], comparison.upstream
    return [
        pod
        for key, pod in _pods(comparison).items()
        if upstream.victims and key not in upstream.victims and "phase" not in pod["status"]
        if pod["spec"].get("nodeName") == upstream.nominated and pod["spec"]["priority"] < priority
    ]


def _under_a_spent_budget(comparison, pods):
    return any(
        budget["metadata"]["namespace"] == pod["metadata"]["namespace"]
        and labels.items() <= pod["metadata"]["labels"].items()
        for budget in comparison.cluster
        if budget["kind"] == "PodDisruptionBudget" and budget["status"]["disruptionsAllowed"] == 0
        if (labels := budget["spec"].get("selector", {}).get("matchLabels"))
        for pod in pods
    )


def _ranking_plugins(comparison):
    scores = defaultdict(set)
    for (_, plugin), score in comparison.upstream.scores.items():
        scores[plugin].add(score)
    return {plugin for plugin, distinct in scores.items() if len(distinct) > 1}


_SITUATIONS = {
    "one feasible node": lambda c: len(c.upstream.feasible) == 1,
    "a nominated node taken": lambda c: c.upstream.feasible == {_nomination(c.probe)},
    "a nominated node passed over": lambda c: _nomination(c.probe) and len(c.upstream.feasible) > 1,
    "a node with a nominee feasible": lambda c: c.upstream.feasible & set(map(_nomination, _pods(c).values())),
    "one victim": lambda c: len(c.upstream.victims) == 1,
    "several victims": lambda c: len(c.upstream.victims) > 1,
    "a pod reprieved": _reprieved,
    "a victim under a spent budget": lambda c: _under_a_spent_budget(c, _victims(c)),
    "a pod under a spent budget reprieved": lambda c: _under_a_spent_budget(c, _reprieved(c)),
    "a terminating victim": lambda c: any(map(is_terminating, _victims(c))),
    "victims in several namespaces": lambda c: len({pod["metadata"]["namespace"] for pod in _victims(c)}) > 1,
    "default spreading": lambda c: (
        "topologySpreadConstraints" not in c.probe["spec"] and "PodTopologySpread" in _ranking_plugins(c)
    ),
}

REQUIRED = {
    *_REASONS,
    *_SITUATIONS,
    *(f"scored a pod with {field}" for field in _SCORED_FIELDS),
    *(f"{plugin} ranked nodes in {each['schedulerName']}" for plugin in _SCORERS for each in PROFILES),
} - {"ImageLocality ranked nodes in most"}


def exercised(comparison):
    upstream, spec = comparison.upstream, comparison.probe["spec"]
    message = f"{upstream.rejection}. {upstream.post_filter}"
    return {
        *(reason for reason in _REASONS if f"{reason}," in message or f"{reason}." in message),
        *(name for name, happened in _SITUATIONS.items() if happened(comparison)),
        *(f"scored a pod with {field}" for field in _SCORED_FIELDS if upstream.scores and field in spec),
        *(f"{plugin} ranked nodes in {spec['schedulerName']}" for plugin in _ranking_plugins(comparison)),
    }
