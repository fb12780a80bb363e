"""Lets the PostFilter plugins act on the copy of the cluster, and reports what they did, whichever they are."""

from kuberth.engine.algorithm import NoFit
from kuberth.explain.bench import Bench
from kuberth.explain.report import Preemption, Victim
from kuberth.framework import CycleState, PluginError, PodInfo, Status
from kuberth.objects import PODS, Pod

_BESIDE_THE_POINT = "no new claims to deallocate"
"""As upstream, DynamicResources says this of every pod that has no claims."""


def preempt(bench: Bench, state: CycleState, pod: PodInfo, no_fit: NoFit) -> tuple[Preemption, str]:
    """With the scheduler's exact words. The victims are then gone from the copy, and the pod has its nomination."""
    engine = bench.engine
    placed, nominees = dict(engine.cache.pods), dict(engine.nominator.pods)
    victims: dict[str, PodInfo] = {}

    def notice(old: Pod | None, new: Pod | None) -> None:
        if old and old.metadata.uid in placed and (new is None or new.metadata.deletion_timestamp):
            victims[old.metadata.uid] = placed[old.metadata.uid]

    async def post_filter() -> tuple[str | None, Status]:
        try:
            nomination, status = await bench.runner(pod).post_filter(state, pod, no_fit.statuses)
        except PluginError as error:
            return None, Status.error(str(error))
        if nomination is not None:
            engine.nominate(pod, nomination)
        return nomination, status

    handlers = engine.informers.get(PODS).handlers
    handlers.append(notice)
    nomination, status = bench.run(post_filter())
    handlers.remove(notice)

    moved = {
        each.key: engine.nominator.node_name(uid) or None
        for uid, each in (nominees | engine.nominator.pods).items()
        if engine.nominator.node_name(uid) != (nominees[uid].node_name if uid in nominees else "")
    }
    own = moved.pop(pod.key, None)  # a gang's members are nominated through the handle, and not by the result
    evicted = sorted(victims.values(), key=lambda each: (each.node_name, each.key))
    preemption = Preemption(
        message=", ".join(each for each in status.reasons if each != _BESIDE_THE_POINT),
        node=nomination or own,
        victims=[Victim(each.namespace, each.name, each.node_name, each.priority) for each in evicted],
        other_nominations=dict(sorted(moved.items())),
    )
    return preemption, status.message
