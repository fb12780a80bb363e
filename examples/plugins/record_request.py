import json

from kuberth.framework import HookPlugin


class RecordRequest(HookPlugin):
    """Annotates each pod with the request that NodeResourcesFit computed for it."""

    wraps = "NodeResourcesFit"

    def after_pre_filter(self, state, pod, nodes, result):
        request = dict(state.read("request"))
        data = {
            "MilliCPU": request.pop("cpu", 0),
            "Memory": request.pop("memory", 0),
            "EphemeralStorage": request.pop("ephemeral-storage", 0),
            "AllowedPodNumber": 0,  # only a node has one
            "ScalarResources": request or None,  # as Go writes a map with nothing in it
        }
        self.handle.add_custom_result(pod.namespace, pod.name, "noderesourcefit-prefilter-data", json.dumps(data))
