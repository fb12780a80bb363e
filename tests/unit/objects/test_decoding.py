import msgspec

from kuberth.framework import PodInfo
from kuberth.objects import PODS, KubeObject, Model, Resource
from kuberth.sandbox.manifests import pod


def decoded(manifest):
    return PODS.decode(msgspec.json.encode(manifest))


def test_a_pending_pod_keeps_fields_that_have_no_type():
    manifest = pod("p", futureField=[1])
    assert decoded(manifest).to_dict() == manifest


def test_a_placed_pod_with_an_unreadable_field_still_holds_its_room():
    info = PodInfo(decoded(pod("p", "2", nodeName="n", tolerations="all")))
    assert (info.name, info.node_name, info.requests["cpu"]) == ("p", "n", 2000)
    assert "$.spec.tolerations" in info.unreadable
    assert set(info.pod.to_dict()) == {"metadata", "spec"}


def test_a_bad_quantity_makes_the_pod_unreadable():
    assert "'lots' is not a quantity" in PodInfo(decoded(pod("p", "lots"))).unreadable


class Position(Model, frozen=True):
    row: int
    column: int


class Rack(KubeObject, frozen=True):
    spec: Position | None = None
    status: Position | None = None


def test_a_readable_section_with_required_fields_is_kept():
    rack = Resource("a.io/v1", "Rack", "racks", Rack).decode(
        b'{"spec": {"row": 1, "column": 2}, "status": {"row": ""}}'
    )
    assert (rack.spec, rack.status) == (Position(1, 2), None)
