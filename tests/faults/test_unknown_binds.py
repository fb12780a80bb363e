"""A bind that is answered with a 5xx, or not at all, keeps its room until the truth is known."""

import pytest

from kuberth.kube.port import Timeouts
from kuberth.sandbox.manifests import node, pod
from tests.faults.checks import assert_settled
from tests.faults.observing import assumed
from tests.faults.proxy import BINDS, answer, applied_then, hang, reset, watches
from tests.support.waiting import eventually

READS = r"^GET \S+/pods/first$"
VOIDS = r"^PATCH \S+/pods/first/status"

failures = pytest.mark.parametrize("failure", [answer(503), hang, reset], ids=["5xx", "timeout", "reset"])


@pytest.fixture
def failure():
    return None


@pytest.fixture
def options(failure):
    return {"timeouts": Timeouts(request=2)} if failure is hang else {}


@pytest.fixture
def daemon(cluster, proxied, options):
    """On a node with room for one pod."""
    cluster.add(node("n1", "1"))
    return proxied(options=options, podInitialBackoffSeconds=1, podMaxBackoffSeconds=1)


def rival_is_kept_out(cluster, daemon):
    cluster.add(pod("rival", "1"))
    cluster.wait_pending("rival", "Insufficient cpu")
    assert assumed(daemon) == {"first"}


@failures
def test_applied(cluster, proxy, proxied, options, failure):
    async def hide_the_binding(line):
        if b'"nodeName"' in line:
            await reads.until_lifted()

    cluster.add(node("n1", "1"), pod("first", "1"), pod("rival", "1", schedulingGates=[{"name": "later"}]))
    reads = proxy.on(READS, answer(503))
    proxy.on(watches("pods"), lambda exchange: exchange.forward(hide_the_binding))
    binds = proxy.on(BINDS, applied_then(failure))
    daemon = proxied(options=options)
    reads.wait(2)
    assert cluster.wait_bound("first") == "n1"
    assert assumed(daemon) == {"first"}

    reads.lift()
    cluster.patch("Pod", "rival", {"spec": {"schedulingGates": None}})
    cluster.wait_pending("rival", "Insufficient cpu")
    cluster.wait_event("first", "Scheduled")
    assert len(binds.caught) == 1
    assert not cluster.events("first", "FailedScheduling")
    assert_settled(cluster, daemon)


@failures
def test_not_applied(cluster, proxy, daemon, failure):
    reads = proxy.on(READS, answer(503))
    binds = proxy.on(BINDS, failure, times=1)
    cluster.add(pod("first", "1"))
    reads.wait(2)
    rival_is_kept_out(cluster, daemon)

    reads.lift()
    assert_settled(cluster, daemon)
    assert proxy.run(binds.caught[0].apply()) == 409, "once its room is released, the binding must not be able to land"


@failures
def test_applied_after_the_pod_was_seen_unbound(cluster, proxy, daemon, failure):
    voids = proxy.hold(VOIDS)
    binds = proxy.on(BINDS, failure, times=1)
    cluster.add(pod("first", "1"))
    voids.wait()
    rival_is_kept_out(cluster, daemon)

    assert proxy.run(binds.caught[0].apply()) == 201
    voids.lift()
    cluster.wait_event("first", "Scheduled")
    [condition] = cluster.get("Pod", "first")["status"]["conditions"]
    assert condition["status"] == "True"
    assert not cluster.node_of("rival")
    assert_settled(cluster, daemon)


def test_a_late_binding_cannot_land_on_room_that_was_given_away(cluster, proxy, daemon):
    voids = proxy.hold(VOIDS)
    binds = proxy.on(BINDS, answer(504), times=1)
    cluster.add(pod("first", "1"))
    voids.wait()
    rival_is_kept_out(cluster, daemon)
    proxy.on(r"^POST \S+/first/binding", answer(403))
    voids.lift()
    assert cluster.wait_bound("rival") == "n1"
    assert proxy.run(binds.caught[0].apply()) == 409
    assert_settled(cluster, daemon)


def test_a_pod_that_is_recreated_meanwhile_is_not_bound_in_its_place(cluster, proxy, daemon):
    reads = proxy.on(READS, answer(503))
    binds = proxy.on(BINDS, answer(500), times=1)
    cluster.add(pod("first", "1"))
    reads.wait()
    cluster.delete("Pod", "first")
    cluster.add(pod("first", "2"))
    reads.lift()
    eventually(lambda: not daemon.daemon.scheduler.bindings.tasks, "the binding cycle to end")
    assert proxy.run(binds.caught[0].apply()) == 409
    assert_settled(cluster, daemon)


def test_a_throttled_bind_is_sent_again_no_sooner_than_asked(cluster, proxy, daemon):
    proxy.on(BINDS, answer(429, {"Retry-After": "2"}), times=1)
    cluster.add(pod("first", "1"))
    cluster.wait_bound("first")
    refused, repeated, *_ = proxy.seen(BINDS)
    assert repeated.arrived - refused.arrived >= 1.99
    assert_settled(cluster, daemon)
