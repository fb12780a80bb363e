import queue
import threading

from kuberth.sandbox.manifests import node, pod
from kuberth_plugins.dynamic_resources import selectors
from tests.support.devices import device_class


def test_the_first_device_class_has_the_library_imported_off_the_event_loop(offline, monkeypatch):
    imports = queue.Queue()
    monkeypatch.setattr(selectors, "import_module", lambda name: imports.put((name, threading.get_ident())))
    selectors.import_cel_in_background.cache_clear()
    sim = offline()
    sim.add(node("a"), pod("plain"))
    assert imports.empty()
    sim.add(device_class())
    name, thread = imports.get(timeout=60)
    assert name == "cel"
    assert thread != threading.get_ident()
