"""The plugins that place pods with volumes."""

from kuberth_plugins.volumes.binding import VolumeBinding
from kuberth_plugins.volumes.limits import NodeVolumeLimits
from kuberth_plugins.volumes.restrictions import VolumeRestrictions
from kuberth_plugins.volumes.zone import VolumeZone

__all__ = ["NodeVolumeLimits", "VolumeBinding", "VolumeRestrictions", "VolumeZone"]
