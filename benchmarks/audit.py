"""Checks a finished run's placements with arithmetic of its own, so that no scheduler wins by being wrong."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from kubernetes.utils import parse_quantity

from benchmarks.workloads import REQUIRED
from kuberth.sandbox.client import Manifest


class AuditError(Exception):
    pass


def audit(nodes: Sequence[Manifest], pods: Sequence[Manifest]) -> None:
    """Raise AuditError if a node is overcommitted, a pod breaks its rules, or a pending pod has room somewhere."""
    labels = {node["metadata"]["name"]: node["metadata"]["labels"] for node in nodes}
    free = {node["metadata"]["name"]: _amounts(node["status"]["allocatable"]) for node in nodes}
    placed = [pod for pod in pods if pod["spec"].get("nodeName") in labels]
    for pod in placed:
        name = pod["spec"]["nodeName"]
        for resource, amount in _request(pod).items():
            free[name][resource] = free[name].get(resource, Decimal()) - amount
            if free[name][resource] < 0:
                raise AuditError(f"node {name} is overcommitted on {resource}")
        if not _accepts(pod, labels[name]):
            raise AuditError(f"pod {pod['metadata']['name']} is on a node that it does not accept")
    _audit_topology(placed, labels)

    pending = [pod for pod in pods if not pod["spec"].get("nodeName")]
    for pod in {repr((_request(pod), pod["spec"].get("affinity"))): pod for pod in pending}.values():
        request = _request(pod).items()
        for name, room in free.items():
            if all(amount <= room.get(resource, 0) for resource, amount in request) and _accepts(pod, labels[name]):
                raise AuditError(f"pod {pod['metadata']['name']} is pending, but fits on {name}")


def _audit_topology(placed: Sequence[Manifest], labels: dict[str, dict[str, str]]) -> None:
    """In these workloads, the pods that have a rule are the ones that it is about."""
    spread: dict[tuple[str, int], Counter[str]] = {}
    apart: Counter[tuple[str, str]] = Counter()
    for spec in (pod["spec"] for pod in placed):
        for rule in spec.get("topologySpreadConstraints", ()):
            key = rule["topologyKey"]
            spread.setdefault((key, rule["maxSkew"]), Counter())[labels[spec["nodeName"]][key]] += 1
        for rule in spec.get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED, ()):
            apart[rule["topologyKey"], labels[spec["nodeName"]][rule["topologyKey"]]] += 1
    for (key, max_skew), counts in spread.items():
        if max(counts.values()) - min(counts[each[key]] for each in labels.values()) > max_skew:
            raise AuditError(f"pods are skewed over {key}: {dict(counts)}")
    if shared := [domain for (_, domain), count in apart.items() if count > 1]:
        raise AuditError(f"pods that repel each other share {shared[0]}")


def _amounts(quantities: dict[str, str]) -> dict[str, Decimal]:
    return {resource: parse_quantity(quantity) for resource, quantity in quantities.items()}


def _request(pod: Manifest) -> dict[str, Decimal]:
    request = {"pods": Decimal(1)}
    for container in pod["spec"]["containers"]:
        for resource, amount in _amounts(container["resources"].get("requests", {})).items():
            request[resource] = request.get(resource, Decimal()) + amount
    return request


def _accepts(pod: Manifest, labels: dict[str, str]) -> bool:
    required = pod["spec"].get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED)
    return required is None or any(
        all(labels.get(each["key"]) in each["values"] for each in term["matchExpressions"])
        for term in required["nodeSelectorTerms"]
    )
