"""Changes in the cluster, and how a plugin says which of them may help a pod that it rejected."""

from collections.abc import Callable
from enum import Flag, auto
from typing import Any, NamedTuple

from kuberth.framework.pod_info import PodInfo
from kuberth.objects import Resource


class Action(Flag):
    ADD = auto()
    DELETE = auto()
    UPDATE_LABEL = auto()
    UPDATE_NODE_ALLOCATABLE = auto()
    UPDATE_NODE_TAINT = auto()
    """Cordoning and uncordoning count too."""
    UPDATE_NODE_CONDITION = auto()
    UPDATE_NODE_ANNOTATION = auto()
    UPDATE_POD_SCALE_DOWN = auto()
    UPDATE_POD_TERMINATING = auto()
    UPDATE_OTHER = auto()
    UPDATE = (
        UPDATE_LABEL
        | UPDATE_NODE_ALLOCATABLE
        | UPDATE_NODE_TAINT
        | UPDATE_NODE_CONDITION
        | UPDATE_NODE_ANNOTATION
        | UPDATE_POD_SCALE_DOWN
        | UPDATE_POD_TERMINATING
        | UPDATE_OTHER
    )
    ALL = ADD | DELETE | UPDATE


QueueingHint = Callable[[PodInfo, Any, Any], bool]
"""`hint(pod, old, new)`: whether the change may let `pod` fit. `old` or `new` is None for an add or delete."""


class ClusterEvent(NamedTuple):
    """A kind of change that makes a rejected pod worth another attempt.

    `PODS` means pods that hold room on a node, nominated ones included, and hints get them as PodInfo.
    A pod's own changes need no event: they always bring it back.
    """

    resource: Resource[Any]
    action: Action = Action.ALL
    hint: QueueingHint | None = None
