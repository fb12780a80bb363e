"""Small guests in WebAssembly text, which say what they see through klog."""

import itertools
import re

import wasmtime

_GETTER, _SETTER = "(param i32 i32) (result i32)", "(param i32 i32)"
_BY_NAME = "(param i32 i32 i32 i32) (result i32)"
_IMPORTS = {
    "k8s.io/api": {"node": _BY_NAME, "nodeList": _GETTER},
    "k8s.io/scheduler": {
        **dict.fromkeys(["get_config", "currentPod", "targetPod", "currentNodeName"], _GETTER),
        **dict.fromkeys(["filteredNodeList", "nodeToStatusMap", "nodeScoreList"], _GETTER),
        **dict.fromkeys(["result.status_reason", "result.node_names", "result.nominated_node_name"], _SETTER),
        **dict.fromkeys(["result.normalized_score_list", "result.cluster_events"], _SETTER),
        "nodeImageStates": _BY_NAME,
        "handle.eventrecorder.eventf": _SETTER,
        **dict.fromkeys(["handle.reject_waiting_pod", "handle.get_waiting_pod"], "(param i32 i32 i32 i32)"),
    },
    "k8s.io/klog": {"severity": "(result i32)", "log": "(param i32 i32 i32)", "logs": "(param i32 i32 i32 i32 i32)"},
    "wasi_snapshot_preview1": {
        **dict.fromkeys(["fd_write", "poll_oneoff"], _BY_NAME),
        **dict.fromkeys(["args_get", "environ_sizes_get", "fd_prestat_get"], _GETTER),
        "proc_exit": "(param i32)",
    },
}
_RESULTS = {
    **dict.fromkeys(["_start", "enqueue", "unreserve", "postbind"], ""),
    **dict.fromkeys(["postfilter", "score", "permit"], "(result i64)"),
}

BUFFER = "(i32.const 4096) (i32.const 60000)"
_HELPERS = f"""
  (global $a (mut i32) (i32.const 0)) (global $b (mut i32) (i32.const 0))
  ;; Logs so many bytes of the buffer.
  (func $say (param i32) (call $log (i32.const 0) (i32.const 4096) (local.get 0)))
  (func $say_digit (param i32)
    (i32.store8 (i32.const 4096) (i32.add (i32.const 48) (local.get 0))) (call $say (i32.const 1)))
  (func $node_digit (result i32) (i32.sub (i32.load8_u offset=4095 (call $currentNodeName {BUFFER})) (i32.const 48)))
  ;; A pod's name is the first field of its first field, whose length takes one byte or two.
  (func $last_letter (result i32) (local $at i32)
    (local.set $at (i32.add (i32.const 4099) (i32.shr_u (i32.load8_u (i32.const 4097)) (i32.const 7))))
    (i32.load8_u (i32.add (local.get $at) (i32.load8_u (local.get $at)))))
  (func $pod_digit (result i32) (drop (call $currentPod {BUFFER})) (i32.sub (call $last_letter) (i32.const 48)))
  (func $target_digit (result i32) (drop (call $targetPod {BUFFER})) (i32.sub (call $last_letter) (i32.const 48)))
  (func $high (param i32) (result i64) (i64.shl (i64.extend_i32_s (local.get 0)) (i64.const 32)))
"""
OK, OK64 = "(i32.const 0)", "(i64.const 0)"
STUBS = {
    **dict.fromkeys(["prefilter", "addpod", "removepod", "filter", "prescore", "normalizescore"], OK),
    **dict.fromkeys(["reserve", "prebind", "bind"], OK),
    **{name: OK64 if result else "" for name, result in _RESULTS.items()},
}
"""What the SDK's all-in-one registration exports for a plugin that implements nothing."""


def text(content):
    """A pointer and a length."""
    return f"<{(content if isinstance(content, bytes) else content.encode()).hex()}>"


def say(content):
    return f"(call $log (i32.const 0) {text(content)})"


def compiled(**exports):
    """Each keyword is an export's body. It has the globals `$a` and `$b`, and every import under its own name."""
    data = bytearray()

    def place(found):
        start = len(data)
        data.extend(bytes.fromhex(found[1]))
        return f"(i32.const {start}) (i32.const {len(data) - start})"

    functions = [
        f'(func (export "{name}") {_RESULTS.get(name, "(result i32)")} {body})' for name, body in exports.items()
    ]
    code = re.sub(r"<([0-9a-f]*)>", place, " ".join(functions))
    imports = " ".join(
        f'(import "{module}" "{name}" (func ${name} {kind}))'
        for module, kinds in _IMPORTS.items()
        for name, kind in kinds.items()
    )
    escaped = "".join(f"\\{byte:02x}" for byte in data)
    memory = f'(memory (export "memory") 1) (data (i32.const 0) "{escaped}")'
    return bytes(wasmtime.wat2wasm(f"(module {imports} {memory} {_HELPERS} {code})"))


_numbers = itertools.count()


def saved(folder, content):
    """The args that name a new file with this content."""
    path = folder / f"guest-{next(_numbers)}.wasm"
    path.write_bytes(content)
    return {"guestURL": f"file://{path}"}
