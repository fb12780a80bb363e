import asyncio
import sys

import pytest

from kuberth.engine.runner import calls
from kuberth.framework import PostFilterPlugin, PreBindPlugin, PreFilterPlugin
from kuberth.sandbox.manifests import node, pod


@pytest.mark.parametrize(
    ("point", "method", "cpu"), [(PreBindPlugin, "pre_bind", "1"), (PostFilterPlugin, "post_filter", "64")]
)
def test_an_async_call_times_out_and_scheduling_goes_on(offline, point, method, cpu):
    async def hang(self, state, pod, _):
        if pod.name == "unlucky":
            await asyncio.Event().wait()

    sim = offline(type("Hang", (point,), {method: hang, "async_timeout": 5}))
    sim.add(node("n"), pod("unlucky", cpu), pod("web"))
    sim.advance(4)
    assert sim.why_pending("unlucky") is None
    sim.advance(1)
    assert sim.why_pending("unlucky").endswith('plugin "Hang": timed out after 5s')
    assert sim.node_of("web") == "n"


def test_a_call_that_ignores_its_cancellation_counts_as_hung(offline):
    class Stubborn(PreBindPlugin):
        async def pre_bind(self, state, pod, node_name):
            try:
                await asyncio.Event().wait()
            finally:
                await self.handle.clock.sleep(100)

    sim = offline(Stubborn)
    sim.add(node("n"), pod("web"))
    sim.advance(89)
    assert sim.scheduler.hung_calls(60) == []
    sim.advance(2)
    assert sim.scheduler.hung_calls(60) == ['PreBind plugin "Stubborn"']
    sim.advance(40)
    assert sim.scheduler.hung_calls(0) == []
    sim.delete("Pod", "web")


def test_a_slow_plugin_is_counted_each_time_and_logged_once_a_minute(offline, logs, monkeypatch):
    seconds = [0]
    monkeypatch.setattr(calls, "perf_counter", lambda: seconds[0])

    class Slow(PreFilterPlugin):
        def pre_filter(self, state, pod, nodes):
            seconds[0] += 2

    sim = offline(Slow)
    sim.add(node("n"), pod("a"), pod("b"))
    assert sim.engine.metrics.slow_calls == {("Slow", "PreFilter"): 2}
    assert [(each["plugin"], each["seconds"]) for each in logs if each["log_level"] == "warning"] == [("Slow", 2)]


def test_background_work_cannot_end_the_process(offline):
    async def leave():
        sys.exit(3)

    sim = offline()
    sim.call(sim.handle.run_in_background, leave())
    sim.add(node("n"), pod("web"))
    assert sim.node_of("web") == "n"
