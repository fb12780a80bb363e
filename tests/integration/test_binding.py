import threading

from kuberth.framework import PostBindPlugin, PreBindPlugin, PreFilterPlugin, ReservePlugin
from kuberth.sandbox.manifests import node, pod
from tests.support import config
from tests.support.waiting import eventually


def test_a_pod_is_bound_and_the_event_is_in_upstreams_words(cluster, embedded):
    _, web = cluster.add(node("n1"), pod("web"))
    embedded()
    assert cluster.wait_bound("web") == "n1"
    event = cluster.wait_event("web", "Scheduled")
    assert event["note"] == "Successfully assigned default/web to n1"
    assert (event["type"], event["action"], event["reportingController"]) == ("Normal", "Binding", "kuberth")
    assert (event["regarding"]["kind"], event["regarding"]["uid"]) == ("Pod", web["metadata"]["uid"])


def test_foreign_pods_hold_room_until_they_finish(cluster, embedded):
    foreign = {"schedulerName": "default-scheduler"}
    cluster.add(node("n1", cpu="2"), pod("theirs", cpu="2", nodeName="n1", **foreign), pod("not-ours", **foreign))
    embedded()
    cluster.add(pod("web", cpu="1"))
    cluster.wait_pending("web", "1 Insufficient cpu")
    cluster.patch("Pod", "theirs", {"status": {"phase": "Succeeded"}}, subresource="status")
    assert cluster.wait_bound("web") == "n1"
    assert cluster.node_of("not-ours") is None
    assert "conditions" not in cluster.get("Pod", "not-ours")["status"]


def test_nothing_is_decided_before_the_last_page_of_every_list(cluster, embedded, monkeypatch):
    seen = []

    class Census(PreFilterPlugin):
        def pre_filter(self, state, pod, nodes):
            seen.append((len(nodes), sum(len(each.pods) for each in nodes)))

    monkeypatch.setattr("kuberth.kube.reflector.PAGE_SIZE", 1)
    cluster.add(pod("a-listed-first", cpu="1"))
    cluster.create_all(node(f"n{n}", cpu="1") for n in range(10))
    cluster.create_all(pod(f"placed-{n}", cpu="1", nodeName=f"n{n}", schedulerName="other") for n in range(9))
    embedded(Census)
    assert cluster.wait_bound("a-listed-first") == "n9"
    assert seen == [(10, 9)]


def test_a_burst_fills_the_nodes_and_no_more(cluster, embedded):
    cluster.create_all(node(f"n{n}", cpu="2") for n in range(4))
    daemon = embedded()
    cluster.create_all(pod(f"web-{n}", cpu="100m") for n in range(85))
    eventually(lambda: len(cluster.items("Event", fieldSelector="reason=Scheduled")) >= 80)
    eventually(lambda: daemon.call(daemon.engine.queue.sizes)["unschedulable"] == 5)
    placed = [each["spec"].get("nodeName") for each in cluster.items("Pod")]
    assert [placed.count(f"n{n}") for n in range(4)] == [20] * 4


def test_each_profile_places_its_own_pods_its_own_way(cluster, embedded):
    packing = {"NodeResourcesFit": {"scoringStrategy": {"type": "MostAllocated"}}}
    cluster.add(node("busy"), node("idle"), pod("placed", "2", "16Gi", nodeName="busy"))
    embedded(profiles=[config.profile(), config.profile(name="packer", args=packing)])
    cluster.add(pod("spread"), pod("packed", schedulerName="packer"))
    assert (cluster.wait_bound("spread"), cluster.wait_bound("packed")) == ("idle", "busy")
    assert cluster.wait_event("packed", "Scheduled")["reportingController"] == "packer"


def test_a_refused_binding_is_unreserved_and_frees_its_room(cluster, embedded):
    calls, proceed = [], threading.Event()

    class Ledger(ReservePlugin, PreBindPlugin, PostBindPlugin):
        def reserve(self, state, pod, node_name):
            calls.append(("reserve", pod.name))

        def unreserve(self, state, pod, node_name):
            calls.append(("unreserve", pod.name))

        async def pre_bind(self, state, pod, node_name):
            while not proceed.is_set():
                await self.handle.clock.sleep(0.01)

        def post_bind(self, state, pod, node_name):
            calls.append(("post_bind", pod.name))

    cluster.add(node("n1", cpu="1"), pod("doomed", cpu="1"))
    cluster.patch("Pod", "doomed", {"metadata": {"finalizers": ["example.com/hold"]}})
    embedded(Ledger)
    eventually(lambda: calls)
    cluster.add(pod("next", cpu="1"))
    cluster.wait_pending("next", "1 Insufficient cpu")
    cluster.delete("Pod", "doomed")  # the API server refuses to bind a pod that is being deleted
    proceed.set()

    assert cluster.wait_bound("next") == "n1"
    note = cluster.wait_event("doomed", "FailedScheduling", "is being deleted")["note"]
    assert note.startswith('running Bind plugin "DefaultBinder": ')
    eventually(lambda: len(calls) == 4)
    assert calls == [("reserve", "doomed"), ("unreserve", "doomed"), ("reserve", "next"), ("post_bind", "next")]


def test_a_pod_that_is_edited_on_its_way_to_a_node_is_bound_at_the_first_attempt(cluster, embedded):
    class Editor(PreBindPlugin):
        def pre_bind(self, state, pod, node_name):
            cluster.patch("Pod", pod.name, {"metadata": {"labels": {"edited": "yes"}}})

    cluster.add(node("n1"), pod("web"))
    embedded(Editor)
    cluster.wait_event("web", "Scheduled")
    assert not cluster.events("web", "FailedScheduling")
