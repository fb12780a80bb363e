"""One test's use of the shared control plane."""

import contextlib

from kuberth.framework import ApiError
from kuberth.sandbox.client import Client
from kuberth.sandbox.manifests import pod
from tests.support.waiting import eventually


class Cluster(Client):
    """A client that can wait for a pod's fate, and that removes what the test created."""

    def __init__(self, plane):
        super().__init__(plane.server, plane.ca_file, plane.token)
        self.plane = plane
        self._created = []

    def create(self, manifest):
        created = super().create(manifest)
        self._created.append((manifest["kind"], created["metadata"]["name"], created["metadata"].get("namespace")))
        if manifest["kind"] == "PriorityClass":
            eventually(lambda: self._admits(manifest["metadata"]["name"]), "admission's cache to have the class")
        return created

    def add(self, *manifests):
        """In order, unlike `create_all`."""
        return [self.create(manifest) for manifest in manifests]

    def node_of(self, pod_name, namespace="default"):
        return self.get("Pod", pod_name, namespace)["spec"].get("nodeName")

    def wait_bound(self, pod_name, namespace="default"):
        return eventually(lambda: self.node_of(pod_name, namespace), f"pod {pod_name} to be bound")

    def wait_pending(self, pod_name, containing="", namespace="default"):
        """The pod's PodScheduled condition, once it is False with such a message."""

        def condition():
            for each in self.get("Pod", pod_name, namespace)["status"].get("conditions", []):
                if (each["type"], each["status"]) == ("PodScheduled", "False") and containing in each["message"]:
                    return each
            return None

        return eventually(condition, f"pod {pod_name} to be pending with {containing!r}")

    def events(self, name, reason):
        return self.items("Event", fieldSelector=f"regarding.name={name},reason={reason}")

    def wait_event(self, name, reason, containing=""):
        def found():
            return next((each for each in self.events(name, reason) if containing in each["note"]), None)

        return eventually(found, f"a {reason} event about {name} with {containing!r}")

    def clean_up(self):
        for namespace in {each["metadata"]["namespace"] for each in self.items("Pod")}:
            self.delete_all("Pod", namespace)
        for kind, name, namespace in reversed(self._created):
            if kind != "Pod":
                self._remove(kind, name, namespace)
        for left in self.items("Pod"):
            self._remove("Pod", left["metadata"]["name"], left["metadata"]["namespace"])
        for namespace in {event["metadata"]["namespace"] for event in self.items("Event")}:
            self.delete_all("Event", namespace)

    def _admits(self, priority_class):
        try:
            self.request("POST", f"{self.path('Pod')}?dryRun=All", pod("probe", priorityClassName=priority_class))
        except ApiError as error:
            return "no PriorityClass" not in str(error)
        return True

    def _remove(self, kind, name, namespace):
        """There are no controllers here to lift finalizers."""
        with contextlib.suppress(ApiError):
            self.delete(kind, name, namespace)
            if kind == "Namespace":
                finalized = self.get(kind, name) | {"spec": {}}
                self.request("PUT", self.path(kind, name, subresource="finalize"), finalized)
            else:
                self.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)
