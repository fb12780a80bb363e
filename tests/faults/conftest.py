import json
from contextlib import ExitStack

import pytest

from kuberth.daemon.daemon import Options
from tests.faults.proxy import Proxy
from tests.faults.replica import Replica
from tests.support import config
from tests.support.embedded import EmbeddedDaemon


class _ServingDaemon(EmbeddedDaemon):
    def _is_synced(self):
        return self.daemon.serving.is_set()


@pytest.fixture
def new_proxy(cluster):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Proxy(cluster.plane))


@pytest.fixture
def proxy(new_proxy):
    return new_proxy()


@pytest.fixture
def proxied(proxy):
    """Like `embedded`, but behind `proxy`. `user` is a kubeconfig's, and `options` are the daemon's."""
    with ExitStack() as stack:

        def start(*plugins, user=None, synced=True, options=None, **settings):
            options = Options(kubeconfig=str(proxy.kubeconfig(user)), port=0, **(options or {}))
            kind = EmbeddedDaemon if synced else _ServingDaemon
            return stack.enter_context(kind(config.load(*plugins, **settings), options))

        yield start


@pytest.fixture
def replica(new_proxy, tmp_path_factory):
    """`replica(proxy, *flags, **settings)` starts the command behind a proxy, and does not wait for it."""
    with ExitStack() as stack:

        def start(proxy, *flags, **settings):
            folder = tmp_path_factory.mktemp("replica")
            (folder / "config.json").write_text(json.dumps(config.document(**settings)))
            flags = [f"--config={folder / 'config.json'}", f"--kubeconfig={proxy.kubeconfig()}", *flags]
            return stack.enter_context(Replica(flags, folder / "kuberth.log"))

        yield start
