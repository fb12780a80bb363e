"""Both schedulers are given the same work, and their /metrics are compared."""

import itertools
import json
import urllib.request
from collections import defaultdict

from prometheus_client.parser import text_string_to_metric_families

from kuberth.sandbox.binaries import binary
from kuberth.sandbox.client import Client
from kuberth.sandbox.manifests import node, pod, priority_class
from kuberth.sandbox.processes import Process, free_ports
from tests.support import config
from tests.support.waiting import eventually


def kube_scheduler(plane, port, folder):
    settings = config.document(
        clientConnection={"kubeconfig": str(plane.kubeconfig)}, profiles=[{"schedulerName": "kuberth"}]
    )
    (folder / "config.json").write_text(json.dumps(settings))
    flags = [
        f"--config={folder / 'config.json'}",
        "--bind-address=127.0.0.1",
        f"--secure-port={port}",
        f"--tls-cert-file={plane.ca_file}",
        f"--tls-private-key-file={plane.ca_file.with_suffix('.key')}",
        f"--authentication-kubeconfig={plane.kubeconfig}",
        f"--authorization-kubeconfig={plane.kubeconfig}",
        "--authentication-skip-lookup",
    ]
    return Process([binary("kube-scheduler"), *flags], folder / "kube-scheduler.log")


def bind_fail_and_preempt(cluster):
    cluster.add(pod("low", cpu="3"))
    cluster.wait_bound("low")
    cluster.add(pod("huge", cpu="100"))
    cluster.wait_pending("huge")
    cluster.add(pod("urgent", cpu="3", priorityClassName="high"))
    cluster.wait_bound("urgent")


class Scrape:
    def __init__(self, text):
        self.shapes = defaultdict(set)
        """For each series name: its type, label names and bucket bounds as spelled."""
        self.samples = []
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                if sample.name.startswith("scheduler_"):
                    self.shapes[sample.name].add((family.type, frozenset(sample.labels), sample.labels.get("le")))
                    self.samples.append(sample)

    def total(self, name, **labels):
        return sum(each.value for each in self.samples if each.name == name and labels.items() <= each.labels.items())


def scrape_when_done(cluster, read):
    """kube-scheduler times plugins in a random tenth of its attempts, and publishes timings once a second."""
    timings = {f"scheduler_{each}_execution_duration_seconds_count" for each in ("plugin", "queueing_hint")}
    numbers = itertools.count()

    def done():
        cluster.add(pod(f"another-attempt-{next(numbers)}", cpu="100"))
        scrape = Scrape(read())
        return scrape.total("scheduler_pod_scheduling_attempts_count") == 2 and timings <= set(scrape.shapes) and scrape

    return eventually(done, "both bindings and the timings to be counted")


def test_names_labels_and_buckets_are_kube_schedulers(cluster, embedded, tmp_path):
    plane, [port] = cluster.plane, free_ports(1)
    cluster.add(node("n1"), priority_class("high", 1000))
    with kube_scheduler(plane, port, tmp_path):
        bind_fail_and_preempt(cluster)
        client = Client(f"https://127.0.0.1:{port}", plane.ca_file, plane.token)
        theirs = scrape_when_done(cluster, lambda: client.request("GET", "/metrics"))
    cluster.delete_all("Pod")

    url = f"http://127.0.0.1:{embedded().daemon.http_port}/metrics"
    bind_fail_and_preempt(cluster)
    ours = scrape_when_done(cluster, lambda: urllib.request.urlopen(url).read().decode())

    assert sorted(theirs.shapes.keys() - ours.shapes.keys()) == []
    assert sorted(ours.shapes.keys() - theirs.shapes.keys()) == []
    assert [(name, each) for name, shape in ours.shapes.items() for each in shape ^ theirs.shapes[name]] == []
