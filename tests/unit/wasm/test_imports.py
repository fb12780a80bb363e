"""What a guest can ask of the scheduler."""

import json

from kuberth.sandbox.manifests import node, pod
from kuberth_plugins.wasm import protobuf
from tests.unit.engine.support import Hold, relabel
from tests.unit.wasm.guests import BUFFER, OK, say, text

OWN_NODE = f"(call $node (i32.const 2048) (call $currentNodeName (i32.const 2048) (i32.const 99)) {BUFFER})"


def as_logged(payload):
    return payload.decode(errors="replace").rstrip("\n")


def test_a_getter_gives_the_length_and_writes_only_what_fits(run, said):
    def ask(limit):
        return f"(call $say_digit (call $get_config (i32.const 4097) (i32.const {limit}))) (call $say (i32.const 4))"

    name = "(call $say_digit (call $currentNodeName (i32.const 4097) (i32.const 1))) (call $say (i32.const 3))"
    sim = run(nodes=1, args={"guestConfig": "abc"}, filter=ask(2) + ask(3) + name + OK)
    sim.add(pod("p"))
    assert said() == ["3", "3\0\0\0", "3", "3abc", "2", "2ab"]


def test_nodes_are_encoded_once_for_each_version(run, said, monkeypatch):
    sim = run(nodes=2, filter=f"(call $say {OWN_NODE}) {OK}")
    encode, encoded = protobuf.encode, []
    monkeypatch.setattr(protobuf, "encode", lambda kind, body: encoded.append(kind) or encode(kind, body))
    for name in ("p", "q", "r"):
        sim.add(pod(name))
        assert said() == [as_logged(encode("Node", sim.get("Node", each))) for each in ("n1", "n2")]
        if name == "q":
            relabel(sim, "Node", "n2", new="label")
    assert encoded == ["Node"] * 3


def test_other_nodes_by_name_and_as_a_list(run, said):
    asks = [f"(call $node {text(name)} {BUFFER})" for name in ("n2", "n9", "")] + [f"(call $nodeList {BUFFER})"]
    sim = run(nodes=2, reserve="".join(f"(call $say {ask})" for ask in asks) + OK)
    n1, n2 = (protobuf.encode("Node", sim.get("Node", name)) for name in ("n1", "n2"))
    for name in ("p", "q"):  # the second time, the chosen node is sent along
        sim.add(pod(name))
        assert said() == [as_logged(n2), "", "", as_logged(protobuf.node_list([n1, n2]))]


def test_image_states(run, said):
    asks = "".join(f"(call $say (call $nodeImageStates {text(name)} {BUFFER}))" for name in ("full", "n1", "n9"))
    sim = run(prefilter=asks + OK)
    full = node("full")
    full["status"]["images"] = [{"names": ["app:1"], "sizeBytes": 500}]
    sim.add(full, pod("p"))
    assert said() == ['{"app:1":{"Size":500,"NumNodes":1}}', "{}", "null"]


def test_a_guest_reads_and_rejects_a_waiting_pod(run, said):
    def handle(function, uid, length):
        return f"(call $handle.{function} {text(uid)} {BUFFER}) (call $say (i32.const {length}))"

    asks = [handle("get_waiting_pod", "u-1", 40), handle("get_waiting_pod", "other", 8)]
    asks += [handle("reject_waiting_pod", "u-1", 8), handle("reject_waiting_pod", "other", 8)]
    sim = run(Hold, prefilter=f"(if (i32.eq (call $pod_digit) (i32.const 2)) (then {''.join(asks)})) {OK}")
    waiter = pod("waiter1", labels={"hold": "60"})
    waiter["metadata"]["uid"] = "u-1"
    sim.add(waiter)
    sim.add(pod("p2"))
    found, *others = said()
    assert "waiter1" in found
    assert others == ["\0" * 8, "\1" + "\0" * 7, "\0" * 8]
    assert "removed" in sim.why_pending("waiter1")


def test_an_event(run):
    regarding = {"Kind": "Pod", "APIVersion": "v1", "Name": "p", "Namespace": "default"}
    event = {"RegardingReference": regarding, "Eventtype": "PreScore", "Reason": "Seen", "Action": "", "Note": "hello"}
    sim = run(prefilter=f"(call $handle.eventrecorder.eventf {text(json.dumps(event))}) {OK}")
    sim.add(pod("p"))
    assert [(each.name, each.note) for each in sim.events("Seen")] == [("p", "hello")]


def test_logs_below_the_severity_or_out_of_bounds_are_dropped(run, logs):
    pairs = text(b"pod\0p\0odd\0")
    start = f"""{say("info")} (call $log (i32.const 2) (i32.const -1) (i32.const 9))
                (call $logs (call $severity) {text("careful" + chr(10))} {pairs})
                (call $log (i32.const 3) {text("fatal")})"""
    run(args={"logSeverity": 1}, _start=start, filter=OK)
    assert [(each["log_level"], each["text"], each.get("values")) for each in logs if "text" in each] == [
        ("warning", "careful", {"pod": "p"}),
        ("error", "fatal", None),
    ]


def test_wasi_gives_the_argv_and_no_files_or_variables(run, said):
    start = """(drop (call $args_get (i32.const 2048) (i32.const 4096))) (call $say (i32.const 6))
               (call $say_digit (call $fd_prestat_get (i32.const 3) (i32.const 2048)))
               (drop (call $environ_sizes_get (i32.const 2048) (i32.const 2052)))
               (call $say_digit (i32.load (i32.const 2048)))"""
    run(args={"Args": ["test", "x"]}, _start=start, filter=OK)
    assert said() == ["test\0x", "8", "0"]  # 8 is EBADF
