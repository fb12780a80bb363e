from kuberth.sandbox.manifests import node, pod


def test_higher_priority_goes_first_and_then_the_older(offline):
    sim = offline()
    sim.add(node("n"), *(pod(name, priority=priority) for name, priority in zip("abcd", (0, -1, 5, 0), strict=True)))
    assert [event.name for event in sim.events("Scheduled")] == list("cadb")
