"""Small clusters, written out."""

from kuberth.sandbox import manifests
from tests.parity.profiles import ZONE
from tests.parity.world import GATE


def pod(name, *, status=None, terminating=False, **fields):
    made = manifests.pod(name, schedulerName="defaults", terminationGracePeriodSeconds=30, **fields)
    if terminating:
        made["metadata"]["deletionGracePeriodSeconds"] = 30
    return made | {"status": status or {}}


def nominee(name, node_name, **fields):
    return pod(name, status={"nominatedNodeName": node_name}, schedulingGates=GATE, **fields)


def over_zones(selector):
    return [{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]


def only_on(*node_names):
    fields = [{"key": "metadata.name", "operator": "In", "values": [name]} for name in node_names]
    required = {"nodeSelectorTerms": [{"matchFields": fields}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
