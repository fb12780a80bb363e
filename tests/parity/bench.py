"""Both schedulers on one API server."""

from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from kuberth.sandbox.control_plane import ControlPlane
from tests.parity.decision import Decision
from tests.parity.oracle import Oracle
from tests.parity.profiles import PROFILES
from tests.parity.subject import Subject
from tests.parity.world import GATE, World
from tests.support import config

# Without these, a manifest sets its own priority and overhead.
_API_SERVER_FLAGS = ["--disable-admission-plugins=Priority,RuntimeClass,ServiceAccount"]


@dataclass(frozen=True)
class Comparison:
    cluster: list[dict]
    """The manifests of everything else, as it was before the probe."""
    probe: dict
    upstream: Decision
    kuberth: Decision

    @property
    def differences(self):
        return self.upstream.differences(self.kuberth)


@dataclass(frozen=True)
class Bench:
    world: World
    oracle: Oracle
    subject: Subject

    def compare(self, probe):
        """The probe waits behind a gate until both have the same cluster. Kuberth answers first."""
        cluster = list(self.world.objects.values())
        # Kuberth goes first: what it has seen is in the API server's cache, which a restarted oracle lists from.
        self.subject.catch_up(self.world.unseen)
        self.oracle.catch_up()
        # Pods come from one ordered watch, so whoever has the probe has every pod's change before it.
        self.world.add(probe | {"spec": probe["spec"] | {"schedulingGates": GATE}})
        self.subject.catch_up(self.world.unseen)
        self.world.unseen.clear()
        kuberth = self.subject.decide(probe)
        upstream = self.oracle.decide(probe)
        self.world.delete(probe)
        return Comparison(cluster, probe, upstream, kuberth)

    def replay(self, cluster, probe):
        self.world.become(cluster)
        return self.compare(probe)


@contextmanager
def start_bench():
    settings = {"profiles": PROFILES, "percentageOfNodesToScore": 100}
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(_API_SERVER_FLAGS))
        world = World(plane.client)
        subject = stack.enter_context(Subject(plane, settings))
        yield Bench(world, stack.enter_context(closing(Oracle(plane, world, config.document(**settings)))), subject)
