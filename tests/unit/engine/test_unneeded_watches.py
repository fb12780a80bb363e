"""A watch lasts for as long as some profile needs it."""

import pytest

from kuberth.engine.reload import SYNC_TIMEOUT, NotSyncedError
from kuberth.framework import FilterPlugin
from kuberth.sandbox.manifests import node, pod
from tests.support.config import load
from tests.unit.engine.test_reload import RACKS, Hold, reload


class Racks(FilterPlugin):
    def __init__(self, args, handle):
        super().__init__(args, handle)
        handle.shared("racks", self._new_store)

    def _new_store(self):
        names = set()
        self.handle.informer(RACKS).subscribe(
            lambda old, new: names.add(new.metadata.name) if new else names.remove(old.metadata.name)
        )
        return names

    def filter(self, state, pod, node):
        return None


def rack(name):
    return {"apiVersion": "example.com/v1", "kind": "Rack", "metadata": {"name": name}}


def stored(sim):
    return sim.engine.shared["racks"].value


def test_a_shared_store_is_emptied_and_then_catches_up(offline):
    sim = offline(Racks)
    sim.add(rack("kept"), rack("removed"))
    sim.advance(100)
    assert stored(sim) == {"kept", "removed"}

    reload(sim)
    sim.advance(31)
    sim.add(rack("added"))
    sim.delete("Rack", "removed")
    assert stored(sim) == set()

    reloading = sim.start(sim.scheduler.reload(load(Racks)))
    sim.advance(100)
    reloading.result()
    assert stored(sim) == {"kept", "added"}


def test_a_pod_that_is_bound_by_the_old_profile_keeps_its_watches(offline):
    sim = offline(Racks, Hold)
    sim.add(rack("a"), node("n"), pod("web"))
    reload(sim)
    sim.advance(59)
    assert stored(sim) == {"a"}
    sim.advance(32)
    assert stored(sim) == set()


def test_a_slow_list_goes_on_until_its_reload_is_given_up(offline, monkeypatch):
    history = []

    def watch(resource, sink):
        history.append("started")
        sink.when_closed(lambda: history.append("stopped"))

    async def try_three_times():
        for _ in range(3):
            with pytest.raises(NotSyncedError):
                await sim.scheduler.reload(load(Racks))

    sim = offline()
    monkeypatch.setattr(sim.port, "watch", watch)
    trying = sim.start(try_three_times())
    sim.advance(3 * SYNC_TIMEOUT - 1)
    assert history == ["started"]
    sim.advance(35)
    trying.result()
    assert history == ["started", "stopped"]
