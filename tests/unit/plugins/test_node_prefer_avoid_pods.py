import json

import pytest

from kuberth.sandbox.manifests import node, pod
from tests.unit.plugins.probes import changed, scores


def avoiding(name, text):
    return changed(node(name), "metadata", annotations={"scheduler.alpha.kubernetes.io/preferAvoidPods": text})


@pytest.mark.parametrize(
    ("kind", "uid", "score"),
    [("ReplicaSet", "1", 0), ("ReplicationController", "1", 0), ("ReplicaSet", "2", 100), ("Job", "1", 100)],
)
def test_only_the_named_controllers_pods_are_steered_away(offline, kind, uid, score):
    sim = offline("NodePreferAvoidPods")
    wish = json.dumps({"preferAvoidPods": [{"podSignature": {"podController": {"kind": kind, "uid": "1"}}}]})
    sim.add(avoiding("a", wish), avoiding("not-json", "{"), avoiding("wrong-shape", "[]"), node("plain"))
    owned = changed(pod("p"), "metadata", ownerReferences=[{"kind": kind, "uid": uid, "controller": True}])
    assert scores(sim, "NodePreferAvoidPods", owned) == [score, 100, 100, 100]
