from msgspec import field

from kuberth.framework import FilterPlugin, PluginArgs, ScorePlugin, Status


class FastDisksArgs(PluginArgs):
    scores: dict[str, int] = field(default_factory=lambda: {"nvme": 100, "ssd": 50})


class FastDisks(FilterPlugin, ScorePlugin):
    """Keeps databases off slow disks, and steers every pod to the fastest."""

    args: FastDisksArgs

    def filter(self, state, pod, node):
        if pod.labels.get("role") == "database" and node.labels.get("disk") not in self.args.scores:
            return Status.unresolvable("node(s) had a slow disk")
        return None

    def score(self, state, pod, node):
        return self.args.scores.get(node.labels.get("disk"), 0)
