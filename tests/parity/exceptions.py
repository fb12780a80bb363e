"""Where Kuberth differs on purpose, because upstream is wrong. `test_exceptions.py` pins both sides of each."""

from msgspec import convert

from kuberth.objects import LabelSelector, Selector
from tests.parity.profiles import PROFILES
from tests.parity.world import is_terminating

_PREEMPTION = {"post_filter", "nominated", "victims"}


def terminating_victim_counted_twice(comparison):
    """Spreading does not count a terminating pod, yet upstream's preemption subtracts it from its domain."""
    priority = comparison.probe["spec"].get("priority", 0)
    return comparison.differences.keys() <= _PREEMPTION and any(
        is_terminating(pod) and pod["spec"].get("priority", 0) < priority and selector.matches(_labels(pod))
        for pod in _pods_in_namespace(comparison)
        for selector in _hard_spread_selectors(comparison.probe)
    )


def empty_selector_counts_nominees(comparison):
    """An empty spread selector counts no placed pod, yet upstream counts the nominated ones."""
    priority = comparison.probe["spec"].get("priority", 0)
    return (
        any(each.get("labelSelector") == {} for each in _hard_constraints(comparison.probe["spec"]))
        and any(
            pod.get("status", {}).get("nominatedNodeName") and pod["spec"].get("priority", 0) >= priority
            for pod in _pods_in_namespace(comparison)
        )
        and comparison.kuberth.feasible >= comparison.upstream.feasible
    )


def internal_error_in_message(comparison):
    """After an early PreFilter rejection, DynamicResources misses its own state and PostFilter ends in "not found"."""
    return (
        comparison.upstream.post_filter == "not found"
        and comparison.differences.keys() <= {"post_filter", "nominated"}
        and comparison.kuberth.post_filter.endswith(("is not helpful for scheduling.", "preemptionPolicy=Never."))
    )


def nomination_garbles_narrowing(comparison):
    """Upstream tries the nominated node even if PreFilter ruled it out, and then lists the plugin that rejected it
    among those that ruled the other nodes out.
    """
    return (
        "nominatedNodeName" in comparison.probe.get("status", {})
        and comparison.differences.keys() == {"rejection"}
        and "didn't satisfy plugin(s) [NodeAffinity]" in comparison.kuberth.rejection
    )


def mislabelled_disk_is_an_error(comparison):
    """A GCE disk whose zones name no single region cannot be migrated, and upstream then fails the whole attempt."""
    upstream = comparison.upstream
    return "could not translate pv: failed to get region from zones" in upstream.rejection + upstream.post_filter


EXCEPTIONS = [
    mislabelled_disk_is_an_error,
    nomination_garbles_narrowing,
    terminating_victim_counted_twice,
    empty_selector_counts_nominees,
    internal_error_in_message,
]


def exception_for(comparison):
    """The exception that accounts for the differences, or None."""
    return next((each for each in EXCEPTIONS if each(comparison)), None)


def is_mismatch(comparison):
    return bool(comparison.differences) and exception_for(comparison) is None


def _labels(pod):
    return pod["metadata"]["labels"]


def _pods_in_namespace(comparison):
    namespace = comparison.probe["metadata"]["namespace"]
    return [each for each in comparison.cluster if each["kind"] == "Pod" and each["metadata"]["namespace"] == namespace]


def _hard_constraints(spec, field="topologySpreadConstraints"):
    return [each for each in spec.get(field, []) if each["whenUnsatisfiable"] == "DoNotSchedule"]


def _hard_spread_selectors(probe):
    """A default constraint's selector comes from other objects, so it is taken to match any pod."""
    if "topologySpreadConstraints" in probe["spec"]:
        selectors = [each.get("labelSelector") for each in _hard_constraints(probe["spec"])]
        return [Selector.of(convert(each, LabelSelector | None)) for each in selectors]
    [profile] = [each for each in PROFILES if each["schedulerName"] == probe["spec"]["schedulerName"]]
    return [
        Selector() for each in profile["pluginConfig"] for _ in _hard_constraints(each["args"], "defaultConstraints")
    ]
