"""Where a pod's replacement would land. The engine answers, with the profile that would schedule it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from kuberth.config.loading import Config
from kuberth.engine.algorithm import Algorithm, NoFit
from kuberth.engine.handle import ProfileHandle
from kuberth.engine.metrics import Metrics
from kuberth.engine.runner.calls import Calls
from kuberth.engine.runner.extenders import Extenders
from kuberth.engine.runner.profile import ProfileRunner
from kuberth.engine.state import EngineState
from kuberth.engine.subscriptions import Subscriptions
from kuberth.framework import CycleState, Mask, Nodes, PodInfo
from kuberth.objects import PERSISTENT_VOLUME_CLAIMS, STORAGE_CLASSES, PersistentVolumeClaim, PodStatus

_TIES_JUDGED = 64
"""Thousands of empty nodes may tie, and an even sample of them tells as much."""


class Landing(NamedTuple):
    node_name: str = ""
    cause: str = ""
    """Why the pod should stay, in a word for metrics. `explanation` has it in full."""
    explanation: str = ""


def replacement_of(pod: PodInfo) -> PodInfo:
    """It keeps the pod's UID and name, so the claims that were generated for the pod stand for the new ones."""
    status = PodStatus(phase="Pending", resource_claim_statuses=pod.status.resource_claim_statuses)
    return PodInfo(replace(pod.pod, spec=replace(pod.spec, node_name=""), status=status))


def has_own_claims(pod: PodInfo) -> bool:
    """Whether the replacement needs devices or volumes that are not allocated yet."""
    return bool(pod.spec.resource_claims) or any(volume.ephemeral is not None for volume in pod.spec.volumes)


class Predictor:
    """Its methods change the snapshot and put it back, so call them between cycles."""

    def __init__(self, engine: EngineState, defaults: Config) -> None:
        self._engine = engine
        self._algorithm = Algorithm(engine)
        [self._default_profile] = defaults.profiles
        self._built_for: Subscriptions | None = None

    def prepare(self) -> None:
        """Build the default profile beside the running ones, so that its watches last as long as theirs."""
        engine, profile = self._engine, self._default_profile
        if self._built_for is not engine.subscriptions:
            calls = Calls(profile.name, Metrics(), engine.clock, {})
            new_handle = partial(ProfileHandle, engine, engine.subscriptions)
            self._default = ProfileRunner(profile, Extenders(()), calls, new_handle)
            self._built_for = engine.subscriptions

    @property
    def is_ready(self) -> bool:
        """False from a reload until the next `prepare`, and while any watch is behind."""
        engine = self._engine
        return self._built_for is engine.subscriptions and all(each.current for each in engine.needed_informers)

    def predict(self, pod: PodInfo, improves: Callable[[Nodes], Mask] | None, *, steered: bool) -> Landing:
        """Of nodes that tie, a steered replacement needs one good one. Any other could land on each."""
        with self.supposing(pod):
            choice = self._algorithm.choose_node(self._runner(pod), CycleState(), replacement_of(pod))
            if isinstance(choice, NoFit):
                return Landing("", "unschedulable", f"its replacement would not fit: {choice.message}")
            best = choice.feasible
            if choice.scores is not None:
                best = choice.scores.nodes.select(choice.scores.total == choice.scores.total.max())
            is_home = best.named([pod.node_name])
            if is_home.all() or (is_home.any() and not steered):
                verb = "would" if is_home.all() else "might"
                return Landing("", "same_node", f"its replacement {verb} land on {pod.node_name} again")

            others = best.select(~is_home)
            others = others.select(slice(None, None, -(-len(others) // _TIES_JUDGED)))
            good = np.ones(len(others), dtype=np.bool_) if improves is None else np.asarray(improves(others), np.bool_)
            if good.all() or (good.any() and steered):
                return Landing(others.select(good)[0].name)
            verb, bad = "might" if good.any() else "would", others.select(~good)[0].name
            return Landing("", "no_better", f"its replacement {verb} land on {bad}, which is no better")

    def feasible_nodes(self, pod: PodInfo) -> Mask:
        handle, replacement, state = self._runner(pod).handle, replacement_of(pod), CycleState()
        with self.supposing(pod):
            narrowed, status = handle.run_pre_filter_plugins(state, replacement)
            if status.is_rejected:
                return handle.nodes.named([])
            passed = handle.run_filter_plugins_with_nominated_pods(state, replacement, handle.nodes).passed
            return passed if narrowed is None else passed & handle.nodes.named(narrowed.node_names)

    @contextmanager
    def supposing(self, evicted: PodInfo, replacement: PodInfo | None = None) -> Iterator[None]:
        """The cluster without a pod, and with its replacement, which takes the devices and volumes it needs."""
        handle = self._default.handle
        with ExitStack() as undo:
            new_claims = self._unbind_ephemeral_claims(evicted, undo)
            undo.enter_context(handle.what_if(remove=[evicted], add=[replacement] if replacement else []))
            if replacement and new_claims:
                handle.volume_binder.assume_pod_volumes(replacement, replacement.node_name)
            yield

    def supposing_terminating(self, evicted: PodInfo) -> AbstractContextManager[object]:
        """For a pod with no landing. It keeps its room, which may be all that its replacement can have."""
        if (placed := self._engine.cache.pods.get(evicted.uid)) is None:
            return nullcontext()
        meta = replace(placed.metadata, deletion_timestamp=self._engine.clock.timestamp())
        return self._default.handle.what_if(add=[PodInfo(replace(placed.pod, metadata=meta)).on(placed.node_name)])

    def _runner(self, pod: PodInfo) -> ProfileRunner:
        return self._engine.profiles.get(pod.spec.scheduler_name, self._default)

    def _unbind_ephemeral_claims(self, pod: PodInfo, undo: ExitStack) -> bool:
        """An ephemeral volume goes with its pod, so it does not tie the replacement down as another claim would.

        Only a class that waits for the pod lets the scheduler choose. For others, the old volume is the best guess.
        """
        found = False
        for volume in pod.spec.volumes:
            if volume.ephemeral is None:
                continue
            claim = self._engine.informers.get(PERSISTENT_VOLUME_CLAIMS).get(volume.claim_name(pod.name), pod.namespace)
            storage_class = claim and self._engine.informers.get(STORAGE_CLASSES).get(claim.class_name)
            if claim and storage_class and storage_class.waits_for_consumer:
                meta = replace(claim.metadata, annotations={}, uid=f"after-{claim.metadata.uid}")
                spec = replace(claim.spec, volume_name="", storage_class_name=claim.class_name)
                self._store(PersistentVolumeClaim(metadata=meta, spec=spec))
                undo.callback(self._store, claim)
                found = True
        return found

    def _store(self, claim: PersistentVolumeClaim) -> None:
        """Nothing has really changed, so the queue is not told."""
        claims = self._engine.informers.get(PERSISTENT_VOLUME_CLAIMS)
        wake_pods, claims.engine_handler = claims.engine_handler, lambda old, new: None
        claims.store([claim])
        claims.engine_handler = wake_pods
