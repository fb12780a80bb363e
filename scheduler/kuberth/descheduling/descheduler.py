"""A pass: every profile's Deschedule plugins, then every profile's Balance plugins."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, TypeVar

import structlog

from kuberth.config.loading import ConfigLoader
from kuberth.config.policy import Policy
from kuberth.config.registry import Registry
from kuberth.descheduling.budgets import SupposedBudgets
from kuberth.descheduling.evictions import Evictions, PassOverError, Surroundings
from kuberth.descheduling.landing import Predictor
from kuberth.descheduling.metrics import DeschedulingMetrics
from kuberth.descheduling.plans import Plan
from kuberth.descheduling.pods import PodRecords
from kuberth.descheduling.profile import Profile
from kuberth.descheduling.prometheus import PrometheusError
from kuberth.engine.informers import Informers, SharedInformer
from kuberth.engine.port import ClusterPort
from kuberth.engine.state import EngineState
from kuberth.framework import ApiError, NodeInfo, PluginError
from kuberth.framework.descheduling import Verdict
from kuberth.objects import NODES, POD_DISRUPTION_BUDGETS, PODS, KubeObject, Resource, Selector
from kuberth.objects.pod_record import POD_RECORDS

ObjectT = TypeVar("ObjectT", bound=KubeObject)

_EVENT_SOURCE = "sigs.k8s.io.descheduler"
_EXPECTED_FAULTS = (ApiError, PrometheusError, PluginError)

log = structlog.get_logger()


@dataclass
class Report:
    verdicts: list[Verdict]
    failures: dict[tuple[str, str], str] = field(default_factory=dict)
    """The first fault of each plugin, by profile and plugin."""
    cut_short: str = ""
    """Why the pass ended early, or did not start."""


class Descheduler:
    """Building one starts its watches, and raises PluginError if a plugin cannot be built.

    Those watches are its own, apart from pods and nodes, so one that fails never holds up scheduling.
    """

    def __init__(
        self,
        policy: Policy,
        engine: EngineState,
        port: ClusterPort,
        new_plan: Callable[[Predictor], Plan],
        *,
        dry_run: bool = False,
        offline: bool = False,
    ) -> None:
        self.port = port
        self.offline = offline
        self._engine = engine
        self._informers = Informers(port, engine.inbox, on_new=lambda informer: None)
        self.records = PodRecords(self.informer(POD_RECORDS))
        predictor = Predictor(engine, ConfigLoader(Registry()).load(None))
        self.around = Surroundings(
            engine,
            policy.settings,
            predictor,
            new_plan(predictor),
            port.api,
            port.recorder(_EVENT_SOURCE),
            DeschedulingMetrics(engine.metrics),
            self.is_current,
            SupposedBudgets(self.informer(POD_DISRUPTION_BUDGETS)) if dry_run else None,
        )
        self.evictions = Evictions(self.around, lambda verdict: None)
        self._report = Report([])
        self._profiles = [Profile(each, self) for each in policy.profiles]

    def informer(self, resource: Resource[ObjectT]) -> SharedInformer[ObjectT]:
        return (self._engine.informers if resource in (PODS, NODES) else self._informers).get(resource)

    def is_current(self) -> bool:
        return self.around.predictor.is_ready and all(each.current for each in self._informers)

    async def run_pass(self, on_verdict: Callable[[Verdict], None] = lambda verdict: None) -> Report:
        started = perf_counter()
        self.evictions = Evictions(self.around, on_verdict)
        self._report = report = Report(self.evictions.verdicts)
        with self.around.plan.one_pass():
            try:
                node_names = await self.around.plan.between_cycles(self._choose_nodes)
                if self.around.settings.kuberth.evictions_in_background:
                    await self._count_evacuations(node_names)
                for point in ("deschedule", "balance"):
                    for profile in self._profiles:
                        for name in profile.points[point]:
                            await self._run_strategy(profile, name, point, node_names)
            except PassOverError as why:
                report.cut_short = str(why)
        self.around.metrics.loop_duration.observe(perf_counter() - started)
        return report

    def plugin_failed(self, profile_name: str, plugin_name: str, error: BaseException) -> None:
        self.around.metrics.failures[plugin_name, profile_name] += 1
        if (profile_name, plugin_name) not in self._report.failures:
            is_expected = isinstance(error, _EXPECTED_FAULTS)
            cause = str(error) if is_expected else f"{type(error).__name__}: {error}"
            self._report.failures[profile_name, plugin_name] = cause
            traceback = None if is_expected else error
            log.error("A plugin failed", profile=profile_name, plugin=plugin_name, error=cause, exc_info=traceback)

    def _choose_nodes(self) -> tuple[str, ...]:
        if not self.is_current():
            raise PassOverError("a watch is behind")
        nodes = self._engine.cache.nodes
        selected = nodes.matching(Selector.parse(self.around.settings.node_selector))
        names = nodes.select(selected & nodes.attribute(_is_ready).equals(True)).names
        if len(names) < 2:
            raise PassOverError("fewer than two nodes are ready and selected")
        return tuple(sorted(names))

    async def _count_evacuations(self, node_names: tuple[str, ...]) -> None:
        for name in node_names:
            await self.around.plan.pause()
            for pod in node.pods if (node := self._engine.cache.nodes.get(name)) else ():
                self.evictions.count_if_evacuating(pod)

    async def _run_strategy(self, profile: Profile, name: str, point: str, node_names: tuple[str, ...]) -> None:
        started, profile.strategy = perf_counter(), name
        run: Any = getattr(profile.plugins[name], point)
        try:
            await run(node_names)
        except PassOverError:
            raise
        except (Exception, SystemExit) as error:
            self.plugin_failed(profile.name, name, error)
        finally:
            self.around.metrics.strategy_duration.labels(name, profile.name).observe(perf_counter() - started)


def _is_ready(node: NodeInfo) -> bool:
    return all(each.status == "True" for each in node.node.status.conditions if each.type == "Ready")
