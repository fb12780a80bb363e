from kuberth.framework import HookPlugin, Status


class TolerateMaintenance(HookPlugin):
    """Lets the pods of the namespace `repair` onto cordoned nodes."""

    wraps = "NodeUnschedulable"

    def after_filter(self, state, pod, node, result):
        return Status() if pod.namespace == "repair" else None
