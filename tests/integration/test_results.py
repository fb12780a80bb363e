import json

from kuberth.sandbox.manifests import node, pod
from kuberth_plugins.record_results.annotations import HISTORY, PREFIX, TRIMMED
from tests.support.waiting import eventually


def test_results_too_large_for_a_pod_are_trimmed_to_what_the_api_server_takes(cluster, embedded):
    cluster.create_all(node(f"node-{n}", "8" if n == 77 else "4") for n in range(100))
    cluster.add(pod("web", "2", annotations={"own": "x" * 200_000}))
    embedded("RecordResults")
    assert cluster.wait_bound("web") == "node-77"

    annotations = eventually(
        lambda: TRIMMED in (found := cluster.get("Pod", "web")["metadata"]["annotations"]) and found
    )
    scored = json.loads(annotations[f"{PREFIX}finalscore-result"])
    assert annotations[TRIMMED] == f"{len(scored)} of 100 nodes are shown"
    assert "node-77" in scored
    assert len(json.loads(annotations[HISTORY])) == 1
    assert len(annotations["own"]) == 200_000
