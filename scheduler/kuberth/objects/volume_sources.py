"""The in-tree disks that a pod's volume or a PersistentVolume can name, as far as scheduling reads them."""

from msgspec import field

from kuberth.objects.meta import Model


class DiskById(Model, frozen=True):
    volume_id: str = field(default="", name="volumeID")


class GcePersistentDisk(Model, frozen=True):
    pd_name: str = ""
    read_only: bool = False


class AzureDisk(Model, frozen=True):
    disk_uri: str = field(default="", name="diskURI")


class IscsiDisk(Model, frozen=True):
    iqn: str = ""
    read_only: bool = False


class RbdDisk(Model, frozen=True):
    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class DiskSources(Model, frozen=True):
    """At most one is set."""

    aws_elastic_block_store: DiskById | None = None
    azure_disk: AzureDisk | None = None
    cinder: DiskById | None = None
    gce_persistent_disk: GcePersistentDisk | None = None
    iscsi: IscsiDisk | None = None
    portworx_volume: DiskById | None = None
    rbd: RbdDisk | None = None

    @property
    def is_disk(self) -> bool:
        return bool(
            self.aws_elastic_block_store
            or self.azure_disk
            or self.cinder
            or self.gce_persistent_disk
            or self.iscsi
            or self.portworx_volume
            or self.rbd
        )
