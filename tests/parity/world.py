"""The cluster under test: writes to the API server, and keeps the manifests that would rebuild it."""

import time

from kuberth.simulator.patches import patched

GATE = [{"name": "example.com/parity"}]


def until(check, what, timeout=120):
    """`eventually`, at the pace that thousands of probes need. The timeout is only a safety net."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.002)
    return result


def key_of(manifest):
    return manifest["kind"], manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"]


def is_terminating(manifest):
    return "deletionGracePeriodSeconds" in manifest["metadata"]


def _has_finished(manifest):
    return manifest["kind"] == "Pod" and manifest.get("status", {}).get("phase") in ("Succeeded", "Failed")


class World:
    def __init__(self, client):
        self.client = client
        self.objects = {}
        self.unseen = {}
        """What the schedulers have yet to be shown to have: a resourceVersion by key, or None if gone."""

    def all(self, kind):
        return [manifest for key, manifest in self.objects.items() if key[0] == kind]

    def placed_pods(self):
        return [pod for pod in self.all("Pod") if "nodeName" in pod["spec"] and not _has_finished(pod)]

    def nominees(self):
        return [pod for pod in self.all("Pod") if "nodeName" not in pod["spec"]]

    def add(self, manifest):
        """With its `status`, and terminating if it has `deletionGracePeriodSeconds`."""
        key = key_of(manifest)
        self._wrote(key, self.client.create(manifest))
        self.objects[key] = manifest
        if manifest.get("status") and manifest["kind"] != "Node":
            self.patch(manifest, {"status": manifest["status"]})
        if is_terminating(manifest):
            self.terminate(manifest)

    def patch(self, manifest, patch):
        kind, namespace, name = key = key_of(manifest)
        self._wrote(key, self.client.patch(kind, name, patch, namespace, "status" if "status" in patch else ""))
        self.note(key, patch)

    def terminate(self, pod):
        _, namespace, name = key = key_of(pod)
        self._wrote(key, self.client.request("DELETE", self.client.path("Pod", name, namespace)))
        self.note(key, {"metadata": {"deletionGracePeriodSeconds": 30}})

    def delete(self, manifest):
        kind, namespace, name = key = key_of(manifest)
        at_once = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        self.client.request("DELETE", self.client.path(kind, name, namespace), at_once)
        del self.objects[key]
        self.unseen[key] = None

    def note(self, key, patch, *, strategic=False):
        """Record a change that the API server already has."""
        self.objects[key] = patched(self.objects[key], patch, strategic=strategic)

    def become(self, manifests):
        """Namespaces are only ever relabelled, since no controller is there to finish deleting one."""
        for manifest in list(self.objects.values()):
            if manifest["kind"] != "Namespace":
                self.delete(manifest)
        for manifest in manifests:
            if old := self.objects.get(key_of(manifest)):
                labels = dict.fromkeys(old["metadata"]["labels"]) | manifest["metadata"]["labels"]
                self.patch(old, {"metadata": {"labels": labels}})
            else:
                self.add(manifest)

    def _wrote(self, key, stored):
        self.unseen[key] = None if _has_finished(stored) else stored["metadata"]["resourceVersion"]
