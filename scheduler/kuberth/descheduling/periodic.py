"""Passes on an interval, beside a scheduler that is running."""

from dataclasses import dataclass

import structlog

from kuberth.config.policy import Policy
from kuberth.descheduling.descheduler import Descheduler, Report
from kuberth.descheduling.holds import MovesInFlight
from kuberth.descheduling.plans import LivePlan
from kuberth.engine.state import EngineState
from kuberth.framework.descheduling import Verdict

_SYNC_SECONDS = 30.0
_SYNC_POLL_SECONDS = 0.1

log = structlog.get_logger()


@dataclass(frozen=True)
class Descheduling:
    policy: Policy
    interval: float


class PeriodicPasses:
    """Building one raises PluginError."""

    def __init__(self, descheduling: Descheduling, engine: EngineState) -> None:
        self._engine = engine
        self._interval = descheduling.interval
        hold_seconds = descheduling.policy.settings.kuberth.hold_seconds
        self._descheduler = Descheduler(
            descheduling.policy, engine, engine.port, lambda predictor: LivePlan(engine, predictor, hold_seconds)
        )
        in_flight = MovesInFlight.of(next(iter(engine.profiles.values())).handle)
        engine.metrics.gauge(
            "kuberth_descheduling_moves_in_flight",
            "Evicted pods whose replacement is not bound yet.",
            [],
            lambda: {(): len(in_flight.moves)},
        )
        in_flight.results = engine.metrics.tally(
            "kuberth_descheduling_landings", "Moves that have ended, by where the replacement landed.", ["result"]
        )

    async def run(self) -> None:
        """Until cancelled. It waits first, so that a replica which keeps restarting does not keep evicting."""
        while True:
            await self._engine.clock.sleep(self._interval)
            try:
                await self.run_pass()
            except Exception:
                log.exception("A descheduling pass failed")

    async def run_pass(self) -> Report:
        clock, descheduler = self._engine.clock, self._descheduler
        await self._engine.inbox.call(descheduler.around.predictor.prepare)
        deadline = clock.monotonic() + _SYNC_SECONDS
        while not descheduler.is_current() and clock.monotonic() < deadline:
            await clock.sleep(_SYNC_POLL_SECONDS)
        report = await descheduler.run_pass(_log)
        evicted = sum(each.evicted for each in report.verdicts)
        cut_short = {"cut_short": report.cut_short} if report.cut_short else {}
        log.info("Finished a descheduling pass", evicted=evicted, stayed=len(report.verdicts) - evicted, **cut_short)
        return report


def _log(verdict: Verdict) -> None:
    pod = verdict.pod
    fields = {"pod": pod.key, "node": pod.node_name, "strategy": verdict.strategy, "reason": verdict.reason}
    if verdict.evicted:
        log.info("Evicted a pod", **fields, destination=verdict.destination)
    else:
        log.debug("A pod stays", **fields, why=verdict.why_it_stays)
