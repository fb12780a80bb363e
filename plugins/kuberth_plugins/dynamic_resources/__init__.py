"""Allocates devices to a pod's ResourceClaims."""

from kuberth_plugins.dynamic_resources.plugin import DynamicResources

__all__ = ["DynamicResources"]
