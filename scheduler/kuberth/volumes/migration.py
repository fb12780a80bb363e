"""CSI migration: the driver, handle and node affinity that an in-tree disk has once its CSI driver serves it.

Azure File and vSphere are absent because kube-scheduler does not translate them either.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kuberth.objects import PersistentVolume, Selector, SelectorRequirement
from kuberth.objects.volume_sources import DiskSources
from kuberth.volumes.reach import Area, area_of

_ZONE, _REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
_BETA_ZONE, _BETA_REGION = "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"


class InTreePlugin(NamedTuple):
    name: str
    driver: str
    zone_key: str = ""
    """The driver's own label for a node's zone, if migration moves a volume's affinity to it."""


_EBS = InTreePlugin("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone")
_GCE = InTreePlugin("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone")
_CINDER = InTreePlugin("kubernetes.io/cinder", "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone")
_AZURE = InTreePlugin("kubernetes.io/azure-disk", "disk.csi.azure.com")
_PORTWORX = InTreePlugin("kubernetes.io/portworx-volume", "pxd.portworx.com")
IN_TREE_PLUGINS = {each.name: each for each in (_EBS, _GCE, _CINDER, _AZURE, _PORTWORX)}
ALWAYS_COUNTED = frozenset(IN_TREE_PLUGINS) - {_PORTWORX.name}
"""The plugins whose disks count against an attach limit even if the CSINode does not list them as migrated."""


def translate(source: DiskSources, labels: Mapping[str, str]) -> tuple[InTreePlugin, str] | None:
    """The disk's plugin and CSI handle. `labels` are its PersistentVolume's."""
    if ebs := source.aws_elastic_block_store:
        is_url = ebs.volume_id.startswith("aws://")
        return _EBS, ebs.volume_id.rstrip("/").rpartition("/")[2] if is_url else ebs.volume_id
    if gce := source.gce_persistent_disk:
        location = _gce_location((labels.get(_BETA_ZONE) or labels.get(_ZONE) or "UNSPECIFIED").split("__"))
        return (_GCE, f"projects/UNSPECIFIED/{location}/disks/{gce.pd_name}") if location else None
    if source.cinder:
        return _CINDER, source.cinder.volume_id
    if source.azure_disk:
        return _AZURE, source.azure_disk.disk_uri
    if source.portworx_volume:
        return _PORTWORX, source.portworx_volume.volume_id
    return None


def _gce_location(zones: Sequence[str]) -> str | None:
    """Several zones must be of one region, and spelt like `us-east1-b`, or the disk cannot be migrated."""
    if len(zones) == 1:
        return f"zones/{zones[0]}"
    regions = {zone.rpartition("-")[0] for zone in zones}
    return f"regions/{regions.pop()}" if len(regions) == 1 and zones[0].count("-") == 2 else None


def migrated_area(volume: PersistentVolume, plugin: InTreePlugin) -> Area:
    """Zones move to the driver's label: from the volume's affinity if it has them, and else from its labels."""
    area, labels = area_of(volume.spec.node_affinity.required), volume.metadata.labels
    requirements = [each for selector in area for each in selector.requirements]
    keys = {each.key for each in requirements}
    zone_key = next((key for has in (keys, labels) for key in (_ZONE, _BETA_ZONE) if key in has), _ZONE)

    renamed = {_BETA_REGION: _REGION} if zone_key == _BETA_ZONE else {}
    added = Selector()
    if any(each.key == zone_key and each.values for each in requirements):
        renamed[zone_key] = plugin.zone_key
    elif zones := tuple(filter(None, labels.get(zone_key, "").split("__"))):
        added = Selector(frozenset([SelectorRequirement(plugin.zone_key, "In", zones)]))
    return frozenset(
        Selector(frozenset(replace(each, key=renamed.get(each.key, each.key)) for each in term.requirements)) & added
        for term in area
    )
