"""The check that ends each fault test can fail."""

from functools import partial

import pytest

from kuberth.sandbox.manifests import node, pod
from tests.faults import checks
from tests.faults.checks import assert_settled
from tests.support.waiting import eventually


@pytest.fixture
def impatient(monkeypatch):
    return lambda: monkeypatch.setattr(checks, "eventually", partial(eventually, timeout=0))


def test_an_overcommitted_node_counts_only_if_our_pod_came_last(cluster):
    cluster.add(node("n1", "1"), pod("ours", "1", nodeName="n1"), pod("theirs", "1", nodeName="n1", schedulerName="x"))
    assert_settled(cluster)
    cluster.add(pod("last", "1", nodeName="n1"))
    with pytest.raises(AssertionError, match="pod last overcommits node n1"):
        assert_settled(cluster)


def test_a_pending_pod_that_fits(cluster, impatient):
    impatient()
    cluster.add(node("n1", "1"), pod("small", "1"), pod("large", "2"))
    assert_settled(cluster, held=["small"])
    with pytest.raises(AssertionError, match="pod small fits but is pending"):
        assert_settled(cluster)


def test_tables_that_are_behind_the_cluster(cluster, proxy, proxied, impatient):
    proxy.hold("^WATCH")
    daemon = proxied()
    assert_settled(cluster, daemon)
    impatient()
    cluster.add(node("n1"))
    with pytest.raises(AssertionError, match=r"nodes is \[\], not \['n1'\]"):
        assert_settled(cluster, daemon)
