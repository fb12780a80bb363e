"""One bad plugin call or object fails one pod, and says why."""

from kuberth.framework import FilterPlugin, PermitPlugin, PreBindPlugin, ReservePlugin, ScorePlugin, Status
from kuberth.sandbox.manifests import node, pod

TOO_MANY_DIGITS = "1" * 200
"""A quantity that the API server stores and the scheduler does not read."""


class Faulty(FilterPlugin, ScorePlugin, ReservePlugin, PermitPlugin, PreBindPlugin):
    def filter(self, state, pod, node):
        self._trip(pod, "filter")

    def score(self, state, pod, node):
        self._trip(pod, "score")
        return 0

    def reserve(self, state, pod, node_name):
        self._trip(pod, "reserve")

    def permit(self, state, pod, node_name):
        self._trip(pod, "permit")

    async def pre_bind(self, state, pod, node_name):
        self._trip(pod, "pre-bind")

    def _trip(self, pod, point):
        if pod.labels.get("fail") == point:
            raise RuntimeError(f"broken at {point}")


def test_a_plugins_exception_fails_that_pod_alone_and_it_is_tried_again(cluster, embedded):
    points = ["filter", "score", "reserve", "permit", "pre-bind"]
    cluster.add(node("n1"), node("n2"), *(pod(point, labels={"fail": point}) for point in points), pod("sound"))
    embedded(Faulty)
    assert cluster.wait_bound("sound")
    for point in points:
        assert '"Faulty"' in cluster.wait_event(point, "FailedScheduling", f"broken at {point}")["note"]
        assert cluster.wait_pending(point, f"broken at {point}")["reason"] == "SchedulerError"
    for point in points:
        cluster.patch("Pod", point, {"metadata": {"labels": None}})
    assert all(cluster.wait_bound(point) for point in points)


def test_an_unreadable_pod_fails_alone_and_an_unreadable_node_gets_no_pods(cluster, embedded):
    cluster.add(node("odd", memory=TOO_MANY_DIGITS), node("n1"), pod("odd", memory=TOO_MANY_DIGITS), pod("sound"))
    embedded()
    assert cluster.wait_bound("sound") == "n1"
    assert "is not a quantity" in cluster.wait_event("odd", "FailedScheduling", "could not read the pod")["note"]


def test_a_long_and_hostile_reason_is_cut_to_fit_an_event(cluster, embedded):
    class Wordy(FilterPlugin):
        def filter(self, state, pod, node):
            return Status.unresolvable("\x1b[2J\n\ud800" + "é" * 2000)

    cluster.add(node("n1"), pod("web"))
    embedded(Wordy)
    note = cluster.wait_event("web", "FailedScheduling")["note"]
    assert note.endswith("é ...")
    assert 1020 < len(note.encode()) <= 1024
    cluster.wait_pending("web", "é" * 2000)
