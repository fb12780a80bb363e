"""The scheduler or the API server dies in the middle of a burst."""

from kuberth.sandbox.manifests import node, pod
from tests.faults.checks import assert_settled
from tests.faults.observing import fetch, wait_ready, wait_unready
from tests.faults.proxy import BINDS, Exchange, applied_then, hang
from tests.support.waiting import eventually

ROOM = 60


def create_burst(cluster):
    cluster.create_all(node(f"n{n}", "10") for n in range(ROOM // 10))
    cluster.create_all(pod(f"web-{n}", "1") for n in range(ROOM + 10))


def placements(cluster):
    return {each["metadata"]["name"]: node for each in cluster.items("Pod") if (node := each["spec"].get("nodeName"))}


def stall_the_burst(proxy):
    """Twenty binds succeed, five more land unconfirmed, and the rest never arrive."""
    lost = proxy.on(BINDS, hang)
    proxy.on(BINDS, applied_then(hang), times=5)
    proxy.on(BINDS, Exchange.forward, times=20)
    return lost


def test_kill_9(cluster, proxy, new_proxy, replica):
    lost = stall_the_burst(proxy)
    victim = replica(proxy)
    create_burst(cluster)
    lost.wait(5)
    before = eventually(lambda: len(found := placements(cluster)) == 25 and found, "the binds that were let through")
    victim.kill()

    successor = replica(new_proxy())
    assert_settled(cluster, successor)
    assert placements(cluster).items() >= before.items()
    assert len(placements(cluster)) == ROOM


def test_the_api_server_restarts(cluster, proxy, proxied):
    lost = stall_the_burst(proxy)
    create_burst(cluster)
    daemon = proxied()
    lost.wait(5)
    eventually(lambda: len(placements(cluster)) >= 25, "the binds that were let through")
    cluster.plane.api_server.kill()
    try:
        lost.lift()
        proxy.cut()
        wait_unready(daemon, "watch/pods")
        assert fetch(daemon, "/livez")[0] == 200
    finally:
        cluster.plane.start_api_server()
    assert_settled(cluster, daemon)
    assert len(placements(cluster)) == ROOM
    wait_ready(daemon)
