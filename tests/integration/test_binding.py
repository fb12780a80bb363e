from kuberth.sandbox.manifests import node, pod


def test_the_command_binds_a_pod_and_says_so(cluster, kuberth_run):
    cluster.add(node("n1"), pod("web"))
    kuberth_run()
    assert cluster.wait_bound("web") == "n1"
    assert cluster.wait_event("web", "Scheduled")["note"] == "Successfully assigned default/web to n1"


def test_an_unschedulable_pod_wakes_when_a_node_arrives(cluster, embedded):
    embedded()
    cluster.add(node("small", cpu="1"), pod("web", cpu="2"))
    assert cluster.wait_pending("web", "1 Insufficient cpu")["reason"] == "Unschedulable"
    cluster.add(node("large"))
    assert cluster.wait_bound("web") == "large"
