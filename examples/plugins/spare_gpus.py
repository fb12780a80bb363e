from kuberth.framework import FilterPlugin, PreFilterPlugin, ScorePlugin, Status, default_normalize_score

GPU = "nvidia.com/gpu"


class SpareGpus(PreFilterPlugin, FilterPlugin, ScorePlugin):
    """Keeps other pods off nodes with idle GPUs, and packs GPU pods so that whole nodes stay free."""

    def pre_filter(self, state, pod, nodes):
        return Status.skip() if pod.requests.get(GPU) else None

    def filter_nodes(self, state, pod, nodes):
        yield nodes.allocatable(GPU) > nodes.requested(GPU), Status.unresolvable("node(s) had idle GPUs")

    def score_nodes(self, state, pod, nodes):
        return (nodes.allocatable(GPU) - nodes.requested(GPU)).clip(min=0)

    def normalize_score(self, state, pod, nodes, scores):
        return default_normalize_score(scores, reverse=True)
