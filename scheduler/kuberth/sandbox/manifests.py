"""Node and pod manifests in a line, for a cluster that has no kubelets to register real nodes."""

from collections.abc import Mapping
from typing import Any

from kuberth.sandbox.client import Manifest


def node(
    name: str,
    cpu: str = "4",
    memory: str = "32Gi",
    *,
    zone: str = "",
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    resources: Mapping[str, str] | None = None,
    **spec: Any,
) -> Manifest:
    """Other keywords go into `spec` as they are, such as `taints=[...]`."""
    capacity = {"cpu": cpu, "memory": memory, "pods": "110", **(resources or {})}
    topology = {"kubernetes.io/hostname": name} | ({"topology.kubernetes.io/zone": zone} if zone else {})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {**topology, **(labels or {})}, "annotations": dict(annotations or {})},
        "spec": spec,
        "status": {"capacity": capacity, "allocatable": capacity, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def pod(
    name: str,
    cpu: str | None = "100m",
    memory: str | None = "100Mi",
    *,
    namespace: str = "default",
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    resources: Mapping[str, str] | None = None,
    **spec: Any,
) -> Manifest:
    """Other keywords go into `spec` as they are, such as `nodeSelector={...}`. Deleting the pod is immediate."""
    requests = {name: amount for name, amount in (("cpu", cpu), ("memory", memory)) if amount is not None}
    container = {
        "name": "main",
        "image": "registry.k8s.io/pause:3.10",
        "resources": {"requests": {**requests, **(resources or {})}, "limits": dict(resources or {})},
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": dict(labels or {}),
            "annotations": dict(annotations or {}),
        },
        "spec": {"schedulerName": "kuberth", "terminationGracePeriodSeconds": 0, "containers": [container], **spec},
    }


def priority_class(name: str, value: int, **fields: Any) -> Manifest:
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
        **fields,
    }
