"""A Binding that is overtaken by a resize is not sent again for room that the pod has outgrown."""

from kuberth.sandbox.manifests import node, pod
from tests.faults.checks import assert_settled
from tests.faults.proxy import BINDS


def test_a_pod_that_outgrows_its_node_goes_elsewhere(cluster, proxy, proxied):
    cluster.add(node("small", "1"))
    daemon = proxied()
    binds = proxy.hold(BINDS, times=1)
    [web] = cluster.add(pod("web", "1"))
    binds.wait()
    web["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "2"
    cluster.request("PUT", cluster.path("Pod", "web", "default", subresource="resize"), web)
    cluster.add(node("big", "2"))
    binds.lift()
    assert cluster.wait_bound("web") == "big"
    assert_settled(cluster, daemon)
