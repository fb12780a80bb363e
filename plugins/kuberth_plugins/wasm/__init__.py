"""Runs plugins that were built for kube-scheduler-wasm-extension. Importing this does not need wasmtime."""

from kuberth_plugins.wasm.plugin import WebAssembly

__all__ = ["WebAssembly"]
