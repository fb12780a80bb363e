"""The process's one wasmtime engine, and the clock that interrupts its guests."""

import math
import threading
import time

import wasmtime

_TICK_SECONDS = 0.05


def ticks(seconds: float) -> int:
    """An epoch deadline that is at least this far away, although the next tick may be imminent."""
    return math.ceil(seconds / _TICK_SECONDS) + 1


def _start_engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.epoch_interruption = True
    config.wasm_threads = False  # an atomic wait cannot be interrupted
    config.wasm_gc = False  # its heap would be a second memory
    config.wasm_memory64 = False
    config.parallel_compilation = False  # a reload leaves the other cores to scheduling
    engine = wasmtime.Engine(config)

    def tick() -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            engine.increment_epoch()

    threading.Thread(target=tick, name="wasm-epoch", daemon=True).start()
    return engine


ENGINE = _start_engine()
