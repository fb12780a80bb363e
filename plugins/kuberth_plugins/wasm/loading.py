"""From args to a plugin class: read, check, compile and try the guest. All of it may block."""

import hashlib
import struct
import threading

import wasmtime

from kuberth.framework import ClusterEvent, Plugin
from kuberth_plugins.wasm import protobuf, source
from kuberth_plugins.wasm.abi import EXPORTS, Call, GuestError, cluster_events
from kuberth_plugins.wasm.args import WebAssemblyArgs
from kuberth_plugins.wasm.instance import Guest, Instance
from kuberth_plugins.wasm.points import bases_for
from kuberth_plugins.wasm.runtime import ENGINE

_NAME = "WebAssembly"
_MAIN_EXPORTS = ("prefilter", "filter", "score", "reserve", "permit", "bind")
_MAX_COMPILED = 16

_compiled: dict[str, Guest] = {}
"""By SHA-256, so that a reload does not compile a guest again."""
_compiling = threading.Lock()


def plugin_class(args: WebAssemblyArgs) -> type[Plugin]:
    """Raises ValueError."""
    guest = _compiled.get(args.sha256.lower()) or _load(args)
    protobuf.messages()  # read here, and not in the first cycle
    return type(_NAME, bases_for(guest.exports), {"guest": guest, "events": _try_out(guest, args)})


def _load(args: WebAssemblyArgs) -> Guest:
    content = source.read(args.guest_url)
    digest = hashlib.sha256(content).hexdigest()
    if args.sha256 and digest != args.sha256.lower():
        raise ValueError(f"the guest's SHA-256 is {digest}, which is not the one in sha256")
    with _compiling:
        guest = _compiled.pop(digest) if digest in _compiled else _compile(content)
        _compiled[digest] = guest
        if len(_compiled) > _MAX_COMPILED:
            del _compiled[next(iter(_compiled))]
    return guest


def _compile(content: bytes) -> Guest:
    if not content.startswith(b"\0asm"):
        raise ValueError(f"guestURL is not a WebAssembly binary; it starts with {content[:20]!r}")
    try:
        module = wasmtime.Module(ENGINE, content)
    except wasmtime.WasmtimeError as error:
        raise ValueError(f"the guest cannot be compiled: {' '.join(str(error).split())}") from None

    types = {each.name: each.type for each in module.exports}
    if not isinstance(types.get("memory"), wasmtime.MemoryType):
        raise ValueError("the guest does not export its memory as `memory`")
    exports = frozenset(types.keys() & EXPORTS.keys())
    for name in sorted(exports):
        kind, result = types[name], EXPORTS[name]
        if not isinstance(kind, wasmtime.FuncType) or kind.params or " ".join(map(str, kind.results)) != result:
            raise ValueError(
                f"the guest's {name} must be a function without parameters that returns {result or 'nothing'}"
            )
    if exports.isdisjoint(_MAIN_EXPORTS):
        raise ValueError(f"the guest exports none of {', '.join(_MAIN_EXPORTS)}")
    if ("addpod" in exports) != ("removepod" in exports):
        raise ValueError("the guest must export both addpod and removepod or neither, since each undoes the other")
    return Guest(module, exports)


def _try_out(guest: Guest, args: WebAssemblyArgs) -> list[ClusterEvent] | None:
    """Start an instance, so that a guest which cannot start is refused with its configuration."""
    try:
        instance = Instance(guest, _NAME, args, None)
        results = instance.run(Call("enqueue")).results if "enqueue" in guest.exports else {}
    except GuestError as error:
        raise ValueError(str(error)) from None
    instance.close()
    records = results.get("cluster_events", b"")
    return cluster_events(list(struct.iter_unpack("<II", records[: len(records) // 8 * 8])))
