"""Asks one plugin for its verdicts and scores, and watches for the attempts that its hints cause."""

import msgspec

from kuberth.framework import CycleState, PodInfo
from kuberth.objects import PODS

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
ZONE = "topology.kubernetes.io/zone"


def scores(sim, plugin, manifest):
    """The plugin's weighted score for each node in the order added, or None if it skips the pod."""
    runner, state, nodes = sim.engine.profiles["kuberth"], CycleState(), sim.handle.nodes
    pod = PodInfo(PODS.decode(msgspec.json.encode(manifest)))
    runner.scores.pre_score(state, pod, nodes)
    by_plugin = runner.scores.score(state, pod, nodes).by_plugin
    return by_plugin[plugin].tolist() if plugin in by_plugin else None


def reasons(sim, name):
    """The filters' part of why a pod is pending."""
    return sim.why_pending(name).partition("available: ")[2].partition(". ")[0].rstrip(".")


def failures(sim, name):
    """How many attempts have failed. A change that cannot help must not add one."""
    return sum(event.name == name for event in sim.events("FailedScheduling"))


def labelled(**labels):
    return {"metadata": {"labels": labels}}


def changed(manifest, section, **fields):
    return manifest | {section: manifest.get(section, {}) | fields}
