"""The cluster's devices, grouped by the nodes that reach them, and which of them are in use."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from kuberth.framework import Ints
from kuberth.objects import NodeSelector
from kuberth_plugins.dynamic_resources.cel_syntax import Path
from kuberth_plugins.dynamic_resources.objects import DeviceId, NodeSelection, ResourceSlice, SliceDevice
from kuberth_plugins.dynamic_resources.selectors import Facts

Reach = str | NodeSelector | None
"""One node by name, the nodes that match, or all nodes."""
PoolId = tuple[str, str]


class Device(NamedTuple):
    id: DeviceId
    reach: Reach
    spec: SliceDevice
    facts: Facts
    flaw: str
    """Why it cannot be allocated, if it cannot."""


class Site:
    """The devices of one reach. A set of them is an int, with a bit for each position in `devices`."""

    __slots__ = ("contents_version", "devices", "free", "pools", "slot")

    def __init__(self, slot: int) -> None:
        self.slot = slot
        """Its place in arrays over sites."""
        self.pools: dict[PoolId, tuple[list[Device], bool]] = {}
        """Each pool's devices here, and whether all of the pool's slices have been seen."""
        self.devices: list[Device] = []
        self.free = 0
        self.contents_version = 0

    def pick(self, bits: int) -> Iterator[Device]:
        while bits:
            lowest = bits & -bits
            yield self.devices[lowest.bit_length() - 1]
            bits ^= lowest


class Inventory:
    """Changes to slices are only noted, so a driver that republishes a pool costs one rebuild, in `refresh`."""

    def __init__(self) -> None:
        self.sites: dict[Reach, Site] = {}
        self.by_slot: list[Site] = []
        self.versions: Ints = np.zeros(64, dtype=np.int64)
        """By slot. It rises with any change to the site or to the use of its devices."""
        self.incomplete: Ints = np.zeros(64, dtype=np.int64)
        """By slot, how many of its pools lack slices."""
        self.reaches_version = 0
        self.holders: Counter[DeviceId] = Counter()
        """How many claims have each device. It includes devices that no slice lists at the moment."""
        self._slices: dict[PoolId, dict[str, ResourceSlice]] = {}
        self._changed_pools: dict[PoolId, None] = {}
        """Ordered, as `touched` is below, so that the same history gives the same devices in every process."""
        self._reaches_of: dict[PoolId, list[Reach]] = {}
        self._places: dict[DeviceId, tuple[Site, int]] = {}
        self._spare_sites: list[Site] = []
        self._ticks = itertools.count(1)

    def on_slice(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        if old is not None:
            self._slices_of(old).pop(old.metadata.name, None)
        if new is not None and not new.unreadable:
            self._slices_of(new)[new.metadata.name] = new
        if len(self._changed_pools) > 2 * len(self._reaches_of) + 1024:
            self.refresh()  # or pools that come and go would pile up while no pod asks for devices

    def hold(self, devices: Iterable[DeviceId], sign: int) -> None:
        for device in devices:
            self.holders[device] += sign
            if not self.holders[device]:
                del self.holders[device]
            if place := self._places.get(device):
                site, bit = place[0], 1 << place[1]
                site.free = site.free & ~bit if device in self.holders else site.free | bit
                self.versions[site.slot] = next(self._ticks)

    def refresh(self) -> None:
        touched: dict[Reach, None] = {}
        while self._changed_pools:
            pool, _ = self._changed_pools.popitem()
            for reach in self._reaches_of.pop(pool, ()):
                del self.sites[reach].pools[pool]
                touched[reach] = None
            if not self._slices[pool]:
                del self._slices[pool]
                continue
            by_reach, complete = _read_pool(self._slices[pool])
            self._reaches_of[pool] = list(by_reach)
            for reach, devices in by_reach.items():
                (self.sites.get(reach) or self._new_site(reach)).pools[pool] = devices, complete
                touched[reach] = None
        # In two passes, since a device may have moved from one site to another.
        for reach in touched:
            for device in self.sites[reach].devices:
                self._places.pop(device.id, None)
        for reach in touched:
            self._rebuild(reach)

    def _slices_of(self, member: ResourceSlice) -> dict[str, ResourceSlice]:
        pool = member.spec.driver, member.spec.pool.name
        self._changed_pools[pool] = None
        return self._slices.setdefault(pool, {})

    def _new_site(self, reach: Reach) -> Site:
        if not self._spare_sites:
            self.by_slot.append(Site(len(self.by_slot)))
            self._spare_sites.append(self.by_slot[-1])
            if len(self.by_slot) > len(self.versions):
                self.versions = np.pad(self.versions, (0, len(self.versions)))
                self.incomplete = np.pad(self.incomplete, (0, len(self.incomplete)))
        self.reaches_version += 1
        self.sites[reach] = self._spare_sites.pop()
        return self.sites[reach]

    def _rebuild(self, reach: Reach) -> None:
        site = self.sites[reach]
        site.devices = [device for pool in sorted(site.pools) for device in site.pools[pool][0]]
        site.free = sum(1 << at for at, device in enumerate(site.devices) if device.id not in self.holders)
        self._places.update({device.id: (site, at) for at, device in enumerate(site.devices)})
        self.versions[site.slot] = site.contents_version = next(self._ticks)
        self.incomplete[site.slot] = sum(not complete for _, complete in site.pools.values())
        if not site.pools:
            self._spare_sites.append(self.sites.pop(reach))
            self.reaches_version += 1


def _read_pool(slices: dict[str, ResourceSlice]) -> tuple[dict[Reach, list[Device]], bool]:
    """The devices of the newest generation, and whether that is complete."""
    generation = max(each.spec.pool.generation for each in slices.values())
    current = [slices[name].spec for name in sorted(slices) if slices[name].spec.pool.generation == generation]
    names = [device.name for spec in current for device in spec.devices or ()]
    invalid = "a resource pool is invalid: it has duplicate device names" if len(set(names)) < len(names) else ""
    by_reach: dict[Reach, list[Device]] = defaultdict(list)
    for spec in current:
        if _selects_nodes(spec):
            by_reach.setdefault(_reach(spec), [])
        for device in spec.devices or ():
            selection = device if spec.per_device_node_selection else spec
            if _selects_nodes(selection):
                reach, identity = _reach(selection), DeviceId(spec.driver, spec.pool.name, device.name)
                flaw = invalid or _unsupported(device)
                by_reach[reach].append(Device(identity, reach, device, _facts(spec.driver, device), flaw))
    return by_reach, len(current) == current[0].pool.resource_slice_count


def _selects_nodes(selection: NodeSelection) -> bool:
    return selection.all_nodes or _reach(selection) is not None


def _reach(selection: NodeSelection) -> Reach:
    return selection.node_name or selection.node_selector


def _facts(driver: str, device: SliceDevice) -> Facts:
    def path(section: str, qualified_name: str) -> Path:
        domain, _, name = qualified_name.rpartition("/")
        return section, domain or driver, name

    return {
        **{path("attributes", name): value for name, value in device.attributes.items()},
        **{path("capacity", name): value for name, value in device.capacity.items()},
    }


def _unsupported(device: SliceDevice) -> str:
    for field, is_set in (
        ("taints", device.taints),
        ("consumesCounters", device.consumes_counters),
        ("bindingConditions", device.binding_conditions),
        ("allowMultipleAllocations", device.allow_multiple_allocations),
    ):
        if is_set:
            return f"Kuberth does not support devices with {field}"
    return ""
