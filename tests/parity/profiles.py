"""The profiles that both schedulers run. Between them they set every argument of the compared plugins."""

from tests.support.config import profile

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
GPU = "example.com/gpu"
FPGA = "vendor.io/fpga"


def _resources(weights):
    return [{"name": name, "weight": weight} for name, weight in weights.items()]


def _fit(strategy, weights, shape=(), **args):
    scoring = {"type": strategy, "resources": _resources(weights)}
    if shape:
        scoring["requestedToCapacityRatio"] = {"shape": [{"utilization": u, "score": s} for u, s in shape]}
    return {"scoringStrategy": scoring, **args}


def _balanced(*names):
    return {"resources": _resources(dict.fromkeys(names, 1))}


def _term(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def _spread(*constraints):
    listed = [{"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": when} for key, skew, when in constraints]
    return {"defaultingType": "List", "defaultConstraints": listed}


_ADDED_AFFINITY = {
    "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [_term("disk", "NotIn", "hdd")]},
    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 17, "preference": _term("generation", "Gt", "3")}],
}

PROFILES = [
    profile(name="defaults"),
    profile(
        name="least",
        args={
            "NodeResourcesFit": _fit(
                "LeastAllocated",
                {"cpu": 7, "memory": 0, "ephemeral-storage": 2, GPU: 100},
                ignoredResources=[FPGA, "hugepages-2Mi"],
            ),
            "NodeResourcesBalancedAllocation": _balanced("cpu", "memory", "ephemeral-storage", GPU),
            "InterPodAffinity": {"hardPodAffinityWeight": 37},
            "PodTopologySpread": _spread((ZONE, 1, "DoNotSchedule"), ("rack", 2, "ScheduleAnyway")),
        },
    ),
    profile(
        name="most",
        args={
            "NodeResourcesFit": _fit(
                "MostAllocated",
                {"cpu": 1, "memory": 3, GPU: 5, "hugepages-2Mi": 2},
                ignoredResourceGroups=["example.com"],
            ),
            "NodeResourcesBalancedAllocation": _balanced("memory", "ephemeral-storage", GPU),
            "InterPodAffinity": {"hardPodAffinityWeight": 0},
            "NodeAffinity": {"addedAffinity": _ADDED_AFFINITY},
            "DefaultPreemption": {"minCandidateNodesPercentage": 100, "minCandidateNodesAbsolute": 0},
        },
        score={
            "enabled": [{"name": "TaintToleration"}, {"name": "NodeResourcesFit", "weight": 5}],
            "disabled": [{"name": "ImageLocality"}],
        },
    ),
    profile(
        name="ratio",
        args={
            "NodeResourcesFit": _fit(
                "RequestedToCapacityRatio", {"cpu": 3, "memory": 2, FPGA: 1}, [(7, 0), (40, 10), (71, 3), (93, 4)]
            ),
            "NodeResourcesBalancedAllocation": _balanced("cpu", "memory", "hugepages-2Mi"),
            "InterPodAffinity": {"ignorePreferredTermsOfExistingPods": True},
            "PodTopologySpread": _spread((HOSTNAME, 1, "ScheduleAnyway"), (ZONE, 4, "ScheduleAnyway")),
        },
    ),
]
