"""Typed Kubernetes objects, quantities and selectors.

The names listed here are public. Import them from this package, not from its modules.
"""

from kuberth.objects.duration import format_duration, parse_duration
from kuberth.objects.meta import KubeObject, Model, ObjectMeta, OwnerReference, Resource, Unstructured
from kuberth.objects.node import NODES, Node, Taint
from kuberth.objects.placement import (
    NodeAffinity,
    PreferredSchedulingTerm,
    Toleration,
    TopologySpreadConstraint,
)
from kuberth.objects.pod import PODS, Container, Pod, PodSpec, PodStatus, Volume
from kuberth.objects.pod_record import PodRecord
from kuberth.objects.quantity import Quantity, parse_quantity
from kuberth.objects.requests import is_extended_resource, pod_requests
from kuberth.objects.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Selector, SelectorRequirement
from kuberth.objects.storage import (
    CSI_DRIVERS,
    CSI_NODES,
    CSI_STORAGE_CAPACITIES,
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    STORAGE_CLASSES,
    VOLUME_ATTACHMENTS,
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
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
    "CSI_DRIVERS",
    "CSI_NODES",
    "CSI_STORAGE_CAPACITIES",
    "NAMESPACES",
    "NODES",
    "PERSISTENT_VOLUMES",
    "PERSISTENT_VOLUME_CLAIMS",
    "PODS",
    "POD_DISRUPTION_BUDGETS",
    "REPLICATION_CONTROLLERS",
    "REPLICA_SETS",
    "SERVICES",
    "STATEFUL_SETS",
    "STORAGE_CLASSES",
    "VOLUME_ATTACHMENTS",
    "CSIDriver",
    "CSINode",
    "CSIStorageCapacity",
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
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Pod",
    "PodDisruptionBudget",
    "PodRecord",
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
    "StorageClass",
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
