import json
import signal
from contextlib import ExitStack

import pytest
from hypothesis import settings

from kuberth.daemon.daemon import Options
from kuberth.sandbox.control_plane import ControlPlane
from kuberth.sandbox.daemon_process import DaemonProcess
from tests.support import config
from tests.support.cluster import Cluster
from tests.support.embedded import EmbeddedDaemon
from tests.support.offline import Offline

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_configure():
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C, so that fixtures are torn down


@pytest.fixture
def offline():
    """`offline(*plugins, args=..., **settings)` starts the engine on the simulator. See `config.load`."""
    with ExitStack() as stack:
        yield lambda *plugins, **settings: stack.enter_context(Offline(config.load(*plugins, **settings)))


@pytest.fixture(scope="session")
def plane():
    with ControlPlane() as started:
        yield started


@pytest.fixture
def cluster(plane):
    """The real API server, with no nodes or pods."""
    client = Cluster(plane)
    yield client
    client.clean_up()


@pytest.fixture
def embedded(cluster):
    """Like `offline`, but the daemon on the real API server."""
    with ExitStack() as stack:

        def start(*plugins, **settings):
            options = Options(kubeconfig=str(cluster.plane.kubeconfig), port=0)
            return stack.enter_context(EmbeddedDaemon(config.load(*plugins, **settings), options))

        yield start


@pytest.fixture
def kuberth_run(cluster, tmp_path_factory):
    """`kuberth_run(*flags, **settings)` starts the command in a process of its own, and waits until it is ready."""
    with ExitStack() as stack:

        def start(*flags, kubeconfig=cluster.plane.kubeconfig, ready=True, **settings):
            folder = tmp_path_factory.mktemp("daemon")
            (folder / "config.json").write_text(json.dumps(config.document(**settings)))
            flags = [f"--config={folder / 'config.json'}", f"--kubeconfig={kubeconfig}", *flags]
            daemon = stack.enter_context(DaemonProcess(flags, folder / "kuberth.log"))
            if ready:
                daemon.wait_until_ready()
            return daemon

        yield start
