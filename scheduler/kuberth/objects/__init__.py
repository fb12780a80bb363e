"""Typed Kubernetes objects, quantities and selectors. The names listed here are public."""

from kuberth.objects.duration import format_duration, parse_duration
from kuberth.objects.meta import KubeObject, Model, ObjectMeta, OwnerReference, Resource, Unstructured
from kuberth.objects.node import NODES, Node, Taint
from kuberth.objects.placement import (
    NodeAffinity,
    PodAffinityTerm,
    PreferredSchedulingTerm,
    Toleration,
    TopologySpreadConstraint,
)
from kuberth.objects.pod import PODS, Container, Pod, PodSpec, PodStatus, Volume
from kuberth.objects.quantity import Quantity, parse_quantity
from kuberth.objects.requests import is_extended_resource, pod_requests
from kuberth.objects.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Selector, SelectorRequirement
from kuberth.objects.workloads import (
    NAMESPACES,
    POD_DISRUPTION_BUDGETS,
    REPLICA_SETS,
    REPLICATION_CONTROLLERS,
    SERVICES,
    STATEFUL_SETS,
    Namespace,
    PodDisruptionBudget,
    ReplicaSet,
    ReplicationController,
    Service,
    StatefulSet,
)

__all__ = [
    "NAMESPACES",
    "NODES",
    "PODS",
    "POD_DISRUPTION_BUDGETS",
    "REPLICATION_CONTROLLERS",
    "REPLICA_SETS",
    "SERVICES",
    "STATEFUL_SETS",
    "Container",
    "KubeObject",
    "LabelSelector",
    "Model",
    "Namespace",
    "Node",
    "NodeAffinity",
    "NodeSelector",
    "NodeSelectorTerm",
    "ObjectMeta",
    "OwnerReference",
    "Pod",
    "PodAffinityTerm",
    "PodDisruptionBudget",
    "PodSpec",
    "PodStatus",
    "PreferredSchedulingTerm",
    "Quantity",
    "ReplicaSet",
    "ReplicationController",
    "Resource",
    "Selector",
    "SelectorRequirement",
    "Service",
    "StatefulSet",
    "Taint",
    "Toleration",
    "TopologySpreadConstraint",
    "Unstructured",
    "Volume",
    "format_duration",
    "is_extended_resource",
    "parse_duration",
    "parse_quantity",
    "pod_requests",
]
