"""Allocates devices to a pod's ResourceClaims."""

from kuberth_plugins.unsupported_claims import DynamicResources

__all__ = ["DynamicResources"]
