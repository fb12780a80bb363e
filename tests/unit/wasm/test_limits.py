"""A guest that misbehaves fails one attempt, and a new instance serves the next."""

import pytest

from kuberth.sandbox.manifests import pod
from tests.unit.wasm.guests import OK, say, text

PRINT = f"""{text("panic: no luck")} (global.set $b) (global.set $a)
            (i32.store (i32.const 2048) (global.get $a)) (i32.store (i32.const 2052) (global.get $b))
            (drop (call $fd_write (i32.const 2) (i32.const 2048) (i32.const 1) (i32.const 2056)))"""
SLEEP_AN_HOUR = """(i64.store (i32.const 2072) (i64.const 3600000000000))
                   (drop (call $poll_oneoff (i32.const 2048) (i32.const 3000) (i32.const 1) (i32.const 3100)))"""
HOG = "(loop $more (br_if $more (i32.ne (memory.grow (i32.const 16)) (i32.const -1)))) unreachable"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (PRINT + "unreachable", "`unreachable` instruction executed; it printed: panic: no luck"),
        ("(loop $for_ever (br $for_ever))", "it overran its callTimeout of 500ms"),
        (f"(loop $for_ever {SLEEP_AN_HOUR} (br $for_ever))", "it overran its callTimeout of 500ms"),
        (HOG, "it had 15Mi of its memoryLimit of 16Mi"),
        ("(call $proc_exit (i32.const 3))", "it exited with status 3"),
        ("(drop (call $currentPod (i32.const 65530) (i32.const -1)))", "at 65530 are outside the guest's memory"),
        ("(drop (call $currentNodeName (i32.const 65535) (i32.const 9)))", "out of bounds"),
        (f"(call $handle.eventrecorder.eventf {text('{')})", "an event cannot be read"),
    ],
    ids=["panic", "endless loop", "sleep", "memory hog", "exit", "bad range", "bad range in the driver", "bad JSON"],
)
def test_a_fault(run, said, fault, message):
    limits = {"memoryLimit": "16Mi"} | ({"callTimeout": "500ms"} if "callTimeout" in message else {})
    sim = run(args=limits, _start=say("new"), filter=f"(if (call $pod_digit) (then {fault})) {OK}")
    said()
    sim.add(pod("bad1"))
    assert sim.why_pending("bad1").startswith('running Filter plugin "Guest": the guest failed in filter: ')
    assert message in sim.why_pending("bad1")
    sim.add(pod("good0"), pod("better0"))
    assert sim.node_of("good0")
    assert sim.node_of("better0")
    assert said() == ["new", "new"]


def test_a_trap_after_the_choice_frees_the_room_and_the_pod_is_tried_again(run, said):
    sim = run(nodes=1, prebind=f"(if (call $pod_digit) (then unreachable)) {OK}", reserve=OK, unreserve=say("undone"))
    sim.add(pod("bad1", cpu="3"))
    assert said() == ["undone"]
    sim.advance(1.5)
    assert said() == ["undone"]
    sim.add(pod("good0", cpu="3"))
    assert sim.node_of("good0")


def test_a_trap_after_the_binding_leaves_the_pod_bound(run):
    sim = run(filter=OK, postbind="unreachable")
    sim.add(pod("p"), pod("q"))
    assert len(sim.events("Scheduled")) == 2


def test_start_may_end_by_exiting_with_success(run):
    sim = run(_start="(call $proc_exit (i32.const 0))", filter=OK)
    sim.add(pod("p"))
    assert sim.node_of("p")


def test_a_long_reason_is_cut(run):
    sim = run(filter=f"(call $result.status_reason {text('x' * 2000)}) (i32.const 1)")
    sim.add(pod("p"))
    assert sim.why_pending("p").count("x") == 1024
