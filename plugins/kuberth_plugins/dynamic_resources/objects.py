"""The objects of resource.k8s.io/v1. Fields of features that are not supported are kept only to be noticed."""

from typing import Any, NamedTuple

import msgspec

from kuberth.objects import KubeObject, Model, NodeSelector, Quantity, Resource

FINALIZER = "resource.kubernetes.io/delete-protection"
MAX_DEVICES_PER_CLAIM = 32


class DeviceId(NamedTuple):
    driver: str
    pool: str
    device: str


class DeviceAttribute(Model, frozen=True):
    """One field is set. Attributes of different types are unequal, as `matchAttribute` needs."""

    integer: int | None = msgspec.field(default=None, name="int")
    boolean: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class DeviceCapacity(Model, frozen=True):
    value: Quantity = 0


class NodeSelection(Model, frozen=True):
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False


class SliceDevice(NodeSelection, frozen=True):
    name: str = ""
    attributes: dict[str, DeviceAttribute] = {}
    capacity: dict[str, DeviceCapacity] = {}
    consumes_counters: tuple[Any, ...] = ()
    taints: tuple[Any, ...] = ()
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    allow_multiple_allocations: bool = False


class ResourcePool(Model, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class ResourceSliceSpec(NodeSelection, frozen=True):
    driver: str = ""
    pool: ResourcePool = ResourcePool()
    per_device_node_selection: bool = False
    devices: tuple[SliceDevice, ...] | None = None
    """The API server sends null for none, as it does for a claim's requests."""


class ResourceSlice(KubeObject, frozen=True):
    spec: ResourceSliceSpec = ResourceSliceSpec()

    def keeps_source(self) -> bool:
        return False


class CelSelector(Model, frozen=True):
    expression: str = ""


class DeviceSelector(Model, frozen=True):
    cel: CelSelector = CelSelector()


class DeviceConfiguration(Model, frozen=True):
    source: str = ""
    requests: tuple[str, ...] = ()
    opaque: dict[str, Any] | None = None


class DeviceClassSpec(Model, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[DeviceConfiguration, ...] = ()


class DeviceClass(KubeObject, frozen=True):
    spec: DeviceClassSpec = DeviceClassSpec()


class ExactRequest(Model, frozen=True):
    """A request's `exactly`, or with a name, one of its `firstAvailable`."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[Any, ...] = ()
    capacity: dict[str, Any] | None = None


class DeviceRequest(Model, frozen=True):
    name: str = ""
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()


class DeviceConstraint(Model, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Model, frozen=True):
    requests: tuple[DeviceRequest, ...] | None = None
    constraints: tuple[DeviceConstraint, ...] = ()
    config: tuple[DeviceConfiguration, ...] = ()


class ResourceClaimSpec(Model, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class AllocatedDevice(Model, frozen=True):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False
    binding_conditions: tuple[str, ...] = ()


class AllocatedDevices(Model, frozen=True):
    results: tuple[AllocatedDevice, ...] = ()
    config: tuple[DeviceConfiguration, ...] = ()


class Allocation(Model, frozen=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None

    def exclusive_devices(self) -> list[DeviceId]:
        """Administrative access leaves a device free for others."""
        return [DeviceId(each.driver, each.pool, each.device) for each in self.devices.results if not each.admin_access]


class Consumer(Model, frozen=True):
    api_group: str = ""
    resource: str = ""
    name: str = ""
    uid: str = ""


class ResourceClaimStatus(Model, frozen=True):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ResourceClaim(KubeObject, frozen=True):
    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus = ResourceClaimStatus()

    @property
    def key(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    @property
    def version(self) -> int:
        """Versions of one object rise, which upstream's assume cache relies on too."""
        return int(self.metadata.resource_version)

    @property
    def consumer_uids(self) -> set[str]:
        return {each.uid for each in self.status.reserved_for}

    def keeps_source(self) -> bool:
        return False


DEVICE_CLASSES = Resource("resource.k8s.io/v1", "DeviceClass", "deviceclasses", DeviceClass)
RESOURCE_CLAIMS = Resource("resource.k8s.io/v1", "ResourceClaim", "resourceclaims", ResourceClaim)
RESOURCE_SLICES = Resource("resource.k8s.io/v1", "ResourceSlice", "resourceslices", ResourceSlice)
