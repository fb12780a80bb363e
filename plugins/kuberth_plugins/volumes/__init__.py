"""The plugins that place pods with volumes."""

from kuberth_plugins.unsupported_claims import NodeVolumeLimits, VolumeBinding, VolumeRestrictions, VolumeZone

__all__ = ["NodeVolumeLimits", "VolumeBinding", "VolumeRestrictions", "VolumeZone"]
