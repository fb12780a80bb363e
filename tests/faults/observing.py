"""Looking at an embedded daemon and its Lease from outside."""

import urllib3

from tests.support.waiting import eventually


def fetch(daemon, path, method="GET"):
    response = urllib3.request(method, f"http://127.0.0.1:{daemon.daemon.http_port}{path}", retries=False, timeout=60)
    return response.status, response.data.decode()


def wait_unready(daemon, *containing):
    def shown():
        status, body = fetch(daemon, "/readyz")
        return status == 503 and any(all(each in line for each in containing) for line in body.splitlines())

    eventually(shown, f"/readyz to show {containing}")


def wait_ready(daemon):
    eventually(lambda: fetch(daemon, "/readyz")[0] == 200, "/readyz")


def assumed(daemon):
    """The names of the pods whose room is held."""
    cache = daemon.engine.cache
    return daemon.call(lambda: {cache.pods[uid].name for uid in cache.assumed})


def holder(cluster):
    return cluster.get("Lease", "kuberth", "kube-system")["spec"].get("holderIdentity")


def forget_lease(cluster):
    cluster.request("DELETE", cluster.path("Lease", namespace="kube-system") + "?fieldSelector=metadata.name=kuberth")
