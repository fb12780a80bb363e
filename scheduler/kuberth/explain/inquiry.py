"""Puts the questions about each subject to the engine, and assembles the answers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from kuberth.config.loading import Config
from kuberth.engine.algorithm import NoFit
from kuberth.explain.bench import Bench
from kuberth.explain.obstacles import Diagnosis, Miss, diagnose
from kuberth.explain.placing import choose, placed_in_turn
from kuberth.explain.preemption import preempt
from kuberth.explain.report import Explanation, NodeScore, Reason, Replicas
from kuberth.explain.subjects import Subject, identity, scheduler_of, staged
from kuberth.explain.suggestions import MAX_RECOUNTED_REPLICAS, Question, suggest
from kuberth.explain.wording import counted, some_of
from kuberth.framework import CycleState, PluginError, PodInfo, no_nodes_available
from kuberth.objects import NODES, PODS
from kuberth.simulator.store import Manifest

NODES_SHOWN = 5


def explain(config: Config, manifests: Iterable[Manifest], subjects: Sequence[Subject]) -> list[Explanation]:
    """Each subject finds the cluster as the earlier ones leave it. Raises PluginError if a plugin cannot be built."""
    with Bench(config) as bench:
        # A claim that the real controllers have left unbound may be the very reason that is sought.
        bench.volume_controller.paused = not any(each.is_new for each in subjects)
        bench.load(staged(manifests, subjects, [profile.name for profile in config.profiles]))
        return [_Inquiry(bench, subject).answer() for subject in subjects]


class _Inquiry:
    def __init__(self, bench: Bench, subject: Subject) -> None:
        self._bench = bench
        self._subject = subject
        self._replicas = [bench.pending_pod(*identity(each)[1:]) for each in subject.pods]
        self._pod = self._replicas[0]
        """The first replica that does not fit, if there is one."""
        self._runner = bench.runner(self._pod)
        self._report = Explanation(namespace=self._pod.namespace, name="", profile=self._runner.name)
        self._report.node_count = len(bench.nodes)
        self._state = CycleState()

    def answer(self) -> Explanation:
        report = self._report
        try:
            no_fit = self._bench.run(self._ask())
        except PluginError as error:
            report.verdict, report.message = "error", str(error)
            report.feasible_count = 0
        else:
            # Last, since it changes the copy.
            if no_fit is not None and report.node is None and not self._pod.terminating:
                report.preemption, remark = preempt(self._bench, self._state, self._pod, no_fit)
                if report.verdict == "unschedulable":
                    report.message = f"{report.message} {remark}".rstrip()
        return report

    async def _ask(self) -> NoFit | None:
        bench, report = self._bench, self._report
        with placed_in_turn(bench, self._replicas) as (placed, left):
            self._pod = pod = (left or self._replicas)[0]
        self._introduce(placed)
        if pod.unreadable:
            report.verdict, report.message = "error", f"could not read the pod: {pod.unreadable}"
            return None

        earlier = self._replicas[: self._replicas.index(pod)]
        with placed_in_turn(bench, earlier):
            diagnosis = diagnose(bench, pod)
            misses = diagnosis.misses()
            self._describe(diagnosis, misses)
        if left:
            self._suggest(diagnosis, misses)

        for each in earlier:
            self._assume(each)
        no_fit = self._attempt()
        fitting = {each.uid for each in placed}
        for each in self._replicas[len(earlier) + 1 :]:
            if each.uid in fitting:
                self._assume(each)
        return no_fit

    def _introduce(self, placed: Sequence[PodInfo]) -> None:
        report, original = self._report, self._subject.pods[self._replicas.index(self._pod)]
        report.name, report.node = self._pod.name, original["spec"].get("nodeName") or None
        report.notes += self._notes(original)
        if self._subject.workload:
            by_node = dict(sorted(Counter(each.node_name for each in placed).items()))
            report.replicas = Replicas(self._subject.workload, len(self._replicas), len(placed), by_node)

    def _describe(self, diagnosis: Diagnosis, misses: Sequence[Miss]) -> None:
        report, nodes = self._report, self._bench.nodes
        report.reasons = diagnosis.reasons()
        report.feasible_count = len(nodes) - len(misses)
        if report.feasible_count:
            report.scores = self._scores([each.name for each in misses])
        near = [each for each in misses if not each.is_left_out] or misses
        shown = [] if report.feasible_count else near[:NODES_SHOWN]
        shown = [*shown, *(each for each in misses if each.name == report.node and each not in shown)]
        report.nearest_misses = [diagnosis.described(each) for each in shown]
        if not (gate := self._runner.pre_enqueue(self._pod)).is_success:
            report.verdict, report.message = "gated", gate.message
            report.reasons.insert(0, Reason("PreEnqueue", gate.plugin, gate.message, []))

    def _suggest(self, diagnosis: Diagnosis, misses: Sequence[Miss]) -> None:
        report = self._report
        is_judged_whole = not diagnosis.left_out.any() and any(each.point == "PreFilter" for each in diagnosis.rejected)
        fellows = self._fellows() if is_judged_whole or report.verdict == "gated" else []
        at_stake = len(self._bench.engine.queue.pods) if is_judged_whole else 0
        report.suggestions = suggest(self._bench, Question(self._pod, misses, self._replicas, fellows, at_stake))
        if fellows and not report.replicas and any(each.pod_patch for each in report.suggestions):
            report.notes.append(f"Changes to the pod were also made in {counted(len(fellows), 'pending pod')} like it.")

    def _scores(self, rejected: Sequence[str]) -> list[NodeScore]:
        """Of the best nodes and the pod's own. Every feasible node is scored, even where a cycle would sample."""
        handle, state, nodes = self._runner.handle, CycleState(), self._bench.nodes
        feasible = nodes.select(~nodes.named(rejected))
        handle.run_pre_filter_plugins(state, self._pod)
        handle.run_filter_plugins_with_nominated_pods(state, self._pod, feasible)  # Score may read what Filter wrote
        handle.run_pre_score_plugins(state, self._pod, feasible)
        scores = handle.run_score_plugins(state, self._pod, feasible)
        ranked = sorted(zip(scores.total.tolist(), feasible.names, strict=True), key=lambda each: (-each[0], each[1]))
        return [
            NodeScore(name, 1 + int((scores.total > total).sum()), total, scores[name])
            for position, (total, name) in enumerate(ranked)
            if position < NODES_SHOWN or name == self._report.node
        ]

    def _attempt(self) -> NoFit | None:
        """The pod's own scheduling cycle, for the scheduler's exact words."""
        report = self._report
        choice = choose(self._bench, self._state, self._pod)
        if report.verdict == "gated":
            return choice if isinstance(choice, NoFit) else None
        if isinstance(choice, NoFit):
            report.verdict = "unschedulable"
            report.message = choice.message if report.node_count else "no nodes available to schedule pods"
            return choice if report.node_count else None

        binders, name = self._runner.binders, choice.node_name
        point, status, waits = "Reserve", binders.reserve(self._state, self._pod, name), dict[str, float]()
        if status.is_success:
            point, (status, waits) = "Permit", binders.permit(self._state, self._pod, name)
        if status.is_rejected:
            binders.unreserve(self._state, self._pod, name)
            report.verdict, report.message = "unschedulable", no_nodes_available(1, dict.fromkeys(status.reasons, 1))
            report.reasons.insert(0, Reason(point, status.plugin, status.message, [name]))
        else:
            self._hold_room(self._pod.on(name))
        report.notes += [
            f"{plugin} would hold it at Permit for up to {seconds:g} s." for plugin, seconds in waits.items()
        ]
        return None

    def _assume(self, pod: PodInfo) -> None:
        state, binders = CycleState(), self._bench.runner(pod).binders
        if not isinstance(choice := choose(self._bench, state, pod), NoFit):
            if binders.reserve(state, pod, choice.node_name).is_success:
                self._hold_room(pod.on(choice.node_name))
            else:
                binders.unreserve(state, pod, choice.node_name)

    def _hold_room(self, pod: PodInfo) -> None:
        self._bench.engine.cache.assume_pod(pod)
        self._bench.engine.nominator.placed(pod)

    def _fellows(self) -> list[PodInfo]:
        if len(self._replicas) > 1:
            fellows = self._replicas[self._replicas.index(self._pod) + 1 :]
        else:
            owner = self._pod.metadata.controller
            pending = (queued.pod for queued in self._bench.engine.queue.pods.values())
            fellows = [
                each
                for each in pending
                if each.metadata.controller == owner and each.uid != self._pod.uid and _alike(each, self._pod)
            ]
        return fellows if len(fellows) < MAX_RECOUNTED_REPLICAS else []

    def _notes(self, original: Manifest) -> Iterator[str]:
        engine, pod = self._bench.engine, self._pod
        status = PODS.decode(msgspec.json.encode(original)).status
        if (scheduler := scheduler_of(original)) != self._runner.name:
            yield f"The pod names the scheduler {scheduler}. Profile {self._runner.name} answered in its place."
        if self._subject.is_new and (named := original["spec"].get("nodeName")):
            yield f"Its nodeName sends it to {named} past any scheduler. This is the answer without that field."
        if (recorded := status.condition("PodScheduled")) and recorded.status == "False" and recorded.message:
            yield f"Its scheduler last reported: {recorded.message}"
        if nominated := engine.nominator.node_name(pod.uid):
            yield f"Room is held for it on {nominated}, which is tried first."
        if status.phase in ("Succeeded", "Failed"):
            yield f"The pod has finished ({status.phase}). This is the answer for a new one like it."
        if pod.terminating:
            yield "The pod is being deleted, so no scheduler will place it."
        if engine.config.settings.extenders:
            yield "The configuration's extenders were not asked."
        known = engine.cache.table.row_of
        if unread := [
            each.metadata.name for each in engine.informers.get(NODES).list() if each.metadata.name not in known
        ]:
            yield f"These nodes could not be read, and get no pods: {some_of(unread)}."


def _alike(one: PodInfo, other: PodInfo) -> bool:
    """In all that a suggestion may edit, so that an edit that is made for one suits the other."""

    def editable(pod: PodInfo) -> object:
        spec = pod.spec
        return pod.namespace, pod.requests, spec.node_selector, spec.affinity, spec.topology_spread_constraints

    return editable(one) == editable(other)
