"""The functions that a guest imports, apart from those in `driver`."""

import struct
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
import structlog
import wasmtime

from kuberth.framework import Handle, Nodes
from kuberth_plugins.wasm import events
from kuberth_plugins.wasm.abi import Answer, Call, GuestError, nul_list
from kuberth_plugins.wasm.args import WebAssemblyArgs
from kuberth_plugins.wasm.payloads import Payloads
from kuberth_plugins.wasm.runtime import ticks

_MAX_LOG_BYTES = 4096
_LOG_LEVELS = {0: "info", 1: "warning"}
_SUBSCRIPTION, _EVENT = struct.Struct("<QB39x"), struct.Struct("<Q2xB21x")
_MAX_SUBSCRIPTIONS = 64

log = structlog.get_logger()


class Host:
    """One instance's view of the scheduler. There is no `handle` while a configuration is being checked."""

    memory: wasmtime.Memory | None = None

    def __init__(self, name: str, args: WebAssemblyArgs, handle: Handle | None, store: wasmtime.Store) -> None:
        self._name = name
        self._args = args
        self._handle = handle
        self._store = store
        self._ticks = ticks(args.call_seconds)
        self.payloads = handle.shared(Payloads, Payloads) if handle else Payloads()
        self.reads_nodes = False
        """Whether the guest has asked for a Node, and so is worth sending them to unasked."""
        self.begin(Call(""))

    def begin(self, call: Call, *, muted: bool = False) -> Answer:
        """A `muted` call has no effect outside the guest."""
        self._call, self._muted, self._answer = call, muted, Answer()
        self._node_list: bytes | None = None
        return self._answer

    def restart_clock(self) -> None:
        self._store.set_epoch_deadline(self._ticks)

    def define_imports(self, linker: wasmtime.Linker) -> None:
        # wasmtime keeps callbacks for as long as their store lives, so a strong reference would keep both for ever.
        host = weakref.proxy(self)
        for (module, name), (function, kind) in _IMPORTS.items():
            linker.define_func(module, name, kind, partial(function, host))

    @property
    def nodes(self) -> Nodes:
        return self._scheduler.nodes

    @property
    def _scheduler(self) -> Handle:
        if self._handle is None or self._call.pod is None:
            raise GuestError("the cluster cannot be reached outside a scheduling cycle")
        return self._handle

    # The guest's memory. Its numbers are unsigned, but wasmtime hands them over as signed.

    def _span(self, start: int, length: int) -> memoryview:
        start, length = start % 2**32, length % 2**32
        if self.memory is None or start + length > self.memory.data_len(self._store):
            raise GuestError(f"{length} bytes at {start} are outside the guest's memory")
        return memoryview(self.memory.get_buffer_ptr(self._store, length, start) if length else b"").cast("B")

    def _text(self, start: int, length: int) -> str:
        return str(self._span(start, length), errors="replace")

    def _give(self, payload: bytes, buffer: int, limit: int) -> int:
        if 0 < len(payload) <= limit % 2**32:
            self._span(buffer, len(payload))[:] = payload
        return len(payload)

    # Getters

    def node(self, name: int, length: int, buffer: int, limit: int) -> int:
        self.reads_nodes = True
        return self._give(self.payloads.node(self.nodes, self._text(name, length)), buffer, limit)

    def node_list(self, buffer: int, limit: int) -> int:
        if self._node_list is None:
            self._node_list = self.payloads.node_list(self.nodes)
            self.restart_clock()  # encoding a large cluster for the first time is not the guest's fault
        return self._give(self._node_list, buffer, limit)

    def node_image_states(self, name: int, length: int, buffer: int, limit: int) -> int:
        states = None
        if (node := self.nodes.get(self._text(name, length))) is not None:
            states = {image: {"Size": size, "NumNodes": count} for image, (size, count) in node.image_states.items()}
        return self._give(msgspec.json.encode(states), buffer, limit)

    def config(self, buffer: int, limit: int) -> int:
        return self._give(self._args.guest_config.encode(), buffer, limit)

    def current_pod(self, buffer: int, limit: int) -> int:
        return self._give(self.payloads.pod(self._call.pod) if self._call.pod else b"", buffer, limit)

    def json_input(self, buffer: int, limit: int, *, name: str) -> int:
        return self._give(msgspec.json.encode(self._call.inputs.get(name)), buffer, limit)

    # Setters and the handle

    def set_result(self, start: int, length: int, *, name: str) -> None:
        self._answer.results[name] = bytes(self._span(start, length))

    def record_event(self, start: int, length: int) -> None:
        event = events.decode(bytes(self._span(start, length)))
        if self._handle is not None and not self._muted:
            events.record(self._handle.events, event, self._name)

    def reject_waiting_pod(self, uid: int, length: int, buffer: int, limit: int) -> None:
        rejected = not self._muted and self._scheduler.reject_waiting_pod(self._text(uid, length))
        self._give(rejected.to_bytes(8, "little"), buffer, limit)

    def get_waiting_pod(self, uid: int, length: int, buffer: int, limit: int) -> None:
        waiting = self._scheduler.get_waiting_pod(self._text(uid, length))
        self._give(self.payloads.pod(waiting.pod) if waiting else bytes(8), buffer, limit)

    # klog and WASI

    def severity(self) -> int:
        return self._args.log_severity

    def write_log(self, severity: int, start: int, length: int, pairs: int = 0, pairs_length: int = 0) -> None:
        if self._muted or severity < self._args.log_severity:
            return
        try:
            text = str(self._span(start, length)[:_MAX_LOG_BYTES], errors="replace").rstrip("\n")
            items = nul_list(bytes(self._span(pairs, pairs_length)[:_MAX_LOG_BYTES]))
        except GuestError:
            return
        details = {"values": dict(zip(items[::2], items[1::2], strict=False))} if items else {}
        getattr(log, _LOG_LEVELS.get(severity, "error"))("A guest logged", plugin=self._name, text=text, **details)

    def poll_oneoff(self, subscriptions: int, ready: int, count: int, ready_count: int) -> int:
        """Everything is ready at once. WASI's own would sleep, and the time limit cannot interrupt that."""
        count = min(count % 2**32, _MAX_SUBSCRIPTIONS)
        asked = _SUBSCRIPTION.iter_unpack(bytes(self._span(subscriptions, count * _SUBSCRIPTION.size)))
        self._give(b"".join(_EVENT.pack(*each) for each in asked), ready, count * _EVENT.size)
        self._give(count.to_bytes(4, "little"), ready_count, 4)
        return 0


def _signature(parameters: int, results: int) -> wasmtime.FuncType:
    return wasmtime.FuncType(*([wasmtime.ValType.i32() for _ in range(count)] for count in (parameters, results)))


_GETTER, _GETTER_BY_NAME, _SETTER = _signature(2, 1), _signature(4, 1), _signature(2, 0)
_SCHEDULER = "k8s.io/scheduler"
_IMPORTS: dict[tuple[str, str], tuple[Callable[..., Any], wasmtime.FuncType]] = {
    ("k8s.io/api", "node"): (Host.node, _GETTER_BY_NAME),
    ("k8s.io/api", "nodeList"): (Host.node_list, _GETTER),
    (_SCHEDULER, "get_config"): (Host.config, _GETTER),
    (_SCHEDULER, "currentPod"): (Host.current_pod, _GETTER),
    (_SCHEDULER, "nodeImageStates"): (Host.node_image_states, _GETTER_BY_NAME),
    **{
        (_SCHEDULER, name): (partial(Host.json_input, name=name), _GETTER)
        for name in ("filteredNodeList", "nodeToStatusMap", "nodeScoreList")
    },
    **{
        (_SCHEDULER, f"result.{name}"): (partial(Host.set_result, name=name), _SETTER)
        for name in ("node_names", "nominated_node_name", "normalized_score_list", "cluster_events")
    },
    (_SCHEDULER, "handle.eventrecorder.eventf"): (Host.record_event, _SETTER),
    (_SCHEDULER, "handle.reject_waiting_pod"): (Host.reject_waiting_pod, _signature(4, 0)),
    (_SCHEDULER, "handle.get_waiting_pod"): (Host.get_waiting_pod, _signature(4, 0)),
    ("k8s.io/klog", "severity"): (Host.severity, _signature(0, 1)),
    ("k8s.io/klog", "log"): (Host.write_log, _signature(3, 0)),
    ("k8s.io/klog", "logs"): (Host.write_log, _signature(5, 0)),
    ("wasi_snapshot_preview1", "poll_oneoff"): (Host.poll_oneoff, _signature(4, 1)),
}
