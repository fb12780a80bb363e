from kuberth.sandbox.manifests import node, pod
from tests.unit.plugins.probes import changed, scores


def test_an_image_counts_by_its_size_and_spread(offline):
    sim = offline()
    images = [{"names": ["host:5000/app:latest"], "sizeBytes": 1000 * 2**20}]
    sim.add(changed(node("a"), "status", images=images), node("b"))
    app, other = {"image": "host:5000/app"}, {"image": "app"}
    assert scores(sim, "ImageLocality", pod("p", containers=[app])) == [48, 0]  # (500 - 23) / (1000 - 23)
    assert scores(sim, "ImageLocality", pod("p", containers=[other], initContainers=[app])) == [24, 0]
    sim.patch("Node", "b", {"status": {"images": images}})
    assert scores(sim, "ImageLocality", pod("p", containers=[app])) == [100, 100]
