"""A recheck shows a plugin what it reserved for the pod, so that it can judge that and not choose anew."""

from kuberth.sandbox.manifests import node, pod
from tests.unit.engine.support import plugin
from tests.unit.engine.test_recheck import SlowPermit, foreign


def test_the_pod_is_out_of_the_snapshot_and_still_in_the_shared_stores(offline):
    class Seats(set):
        def what_if(self, added, removed):
            raise AssertionError("the reservation was taken out")

    def pre_filter(state, pod, nodes):
        seen.append((pod.uid in seats, [each.name for each in nodes.get("n").pods]))

    seen, seats = [], Seats()
    sim = offline(plugin(pre_filter=pre_filter, reserve=lambda state, pod, node_name: seats.add(pod.uid)), SlowPermit)
    sim.handle.shared(Seats, lambda: seats)
    sim.add(node("n"), pod("web"))
    sim.add(foreign("1"))
    sim.advance(10)
    assert (sim.node_of("web"), seen) == ("n", [(False, []), (True, ["foreign"])])
