"""The unauthenticated port shows a stuck cycle, changes nothing and reveals no credentials."""

import asyncio
import threading

from kuberth.framework import PostFilterPlugin, Status
from kuberth.sandbox.manifests import node, pod
from tests.faults.checks import assert_settled
from tests.faults.observing import fetch, wait_unready
from tests.faults.proxy import WRITES, answer, watches
from tests.support.waiting import eventually

PAGES = ("/metrics", "/configz", "/healthz", "/livez?verbose", "/readyz?verbose")


def test_liveness_shows_a_stuck_cycle(cluster, proxied):
    freed = threading.Event()

    class Stuck(PostFilterPlugin):
        async def post_filter(self, state, pod, statuses):
            await asyncio.to_thread(freed.wait, 120)
            return Status.unschedulable("no help")

    cluster.add(node("n1", "1"), pod("large", "2"))
    daemon = proxied(Stuck, options={"stuck_cycle_seconds": 0.2})
    try:
        eventually(lambda: "stuck on one pod" in fetch(daemon, "/livez")[1], "/livez to fail")
        assert fetch(daemon, "/livez")[0] == fetch(daemon, "/healthz")[0] == 503
        cluster.add(pod("small"))
    finally:
        freed.set()
    assert_settled(cluster, daemon)
    eventually(lambda: fetch(daemon, "/livez")[0] == 200, "/livez to recover")


def test_no_request_changes_anything(cluster, proxy, proxied):
    cluster.add(node("n1"), pod("web", nodeName="n1"))
    daemon = proxied()
    before = fetch(daemon, "/configz")
    for page in PAGES:
        assert fetch(daemon, page)[0] in (200, 503)
        for method in ("POST", "PUT", "PATCH", "DELETE"):
            assert fetch(daemon, page, method)[0] == 405
    assert fetch(daemon, "/debug/flags/v", "PUT")[0] == 404  # which changes the log level in kube-scheduler
    assert fetch(daemon, "/configz") == before
    assert not proxy.seen(WRITES)
    assert_settled(cluster, daemon)


def test_no_page_shows_the_token_even_if_an_error_quotes_it(cluster, proxy, proxied):
    async def quote_the_request(exchange):
        return await answer(502, text=f"bad gateway for {exchange.headers}")(exchange)

    proxy.on(watches("nodes"), quote_the_request)
    daemon = proxied()
    wait_unready(daemon, "watch/nodes", "bad gateway")
    for page in PAGES:
        assert cluster.plane.token not in fetch(daemon, page)[1]
