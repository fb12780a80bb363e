"""The hook that listens to every plugin."""

from collections.abc import Sequence

from kuberth.framework import (
    Code,
    CycleState,
    Handle,
    HookPlugin,
    Ints,
    Nodes,
    NodeToStatus,
    PluginArgs,
    PodInfo,
    PostFilterResult,
    PreFilterResult,
    Rejection,
    Status,
)
from kuberth.objects import format_duration
from kuberth_plugins.record_results.annotations import annotations, without_own
from kuberth_plugins.record_results.record import Record


class RecordResults(HookPlugin):
    wraps = "*"
    innermost = True

    def __init__(self, args: PluginArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._records: dict[str, Record] = handle.shared(RecordResults, dict)
        """By UID, for the pods that are being attempted."""

    def attempt_started(self, pod: PodInfo) -> None:
        self._records[pod.uid] = Record()

    def after_pre_filter(self, state: CycleState, pod: PodInfo, nodes: Nodes, result: Status | PreFilterResult) -> None:
        if (record := self._records.get(pod.uid)) and record.filtering:
            if isinstance(result, PreFilterResult):
                record.by_plugin["prefilter-result"][self.wrapped.name] = sorted(result.node_names)
            self._note(pod, "prefilter-result-status", result)

    def after_filter_nodes(self, state: CycleState, pod: PodInfo, nodes: Nodes, result: Sequence[Rejection]) -> None:
        if (record := self._records.get(pod.uid)) and record.filtering:
            record.add_filter(self.wrapped.name, nodes, result)

    def before_post_filter(self, state: CycleState, pod: PodInfo, statuses: NodeToStatus) -> None:
        if record := self._records.get(pod.uid):
            record.filtering, record.nominations = False, record.nominations or {}

    def after_post_filter(
        self, state: CycleState, pod: PodInfo, statuses: NodeToStatus, result: Status | PostFilterResult
    ) -> None:
        record = self._records.get(pod.uid)
        if record and isinstance(result, PostFilterResult) and result.nominated_node_name:
            record.nominations = {result.nominated_node_name: self.wrapped.name}

    def after_pre_score(self, state: CycleState, pod: PodInfo, nodes: Nodes, result: Status) -> None:
        self._note(pod, "prescore-result", result)

    def after_score_nodes(self, state: CycleState, pod: PodInfo, nodes: Nodes, result: Ints) -> None:
        if record := self._records.get(pod.uid):
            record.add_scores(record.scores, self.wrapped.name, nodes, result)

    def after_normalize_score(self, state: CycleState, pod: PodInfo, nodes: Nodes, scores: Ints, result: Ints) -> None:
        if record := self._records.get(pod.uid):
            weighted = result * self.handle.score_weights[self.wrapped.name]
            record.add_scores(record.final_scores, self.wrapped.name, nodes, weighted)

    def after_reserve(self, state: CycleState, pod: PodInfo, node_name: str, result: Status) -> None:
        self._note(pod, "reserve-result", result, node_name)

    def after_permit(self, state: CycleState, pod: PodInfo, node_name: str, result: Status) -> None:
        self._note(pod, "permit-result", result, node_name)
        if (record := self._records.get(pod.uid)) and isinstance(result, Status):
            record.by_plugin["permit-result-timeout"][self.wrapped.name] = format_duration(result.timeout)

    def after_pre_bind(self, state: CycleState, pod: PodInfo, node_name: str, result: Status) -> None:
        self._note(pod, "prebind-result", result, node_name)

    def after_bind(self, state: CycleState, pod: PodInfo, node_name: str, result: Status) -> None:
        self._note(pod, "bind-result", result, node_name)

    def attempt_ended(self, pod: PodInfo) -> None:
        """The first of the instances to hear of it writes for all."""
        if record := self._records.pop(pod.uid, None):
            added = self.handle.custom_results(pod)
            for key, value in annotations(record, {**pod.annotations, **added}, without_own(added)).items():
                self.handle.add_custom_result(pod.namespace, pod.name, key, value)

    def _note(self, pod: PodInfo, annotation: str, result: object, node_name: str = "") -> None:
        if record := self._records.get(pod.uid):
            status = result if isinstance(result, Status) else Status()
            words = {Code.SUCCESS: "success", Code.WAIT: "wait"}.get(status.code, status.message)
            record.by_plugin[annotation][self.wrapped.name] = words
            if node_name:
                record.selected_node, record.filtering = node_name, False
