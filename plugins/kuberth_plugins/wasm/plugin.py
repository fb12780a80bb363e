"""The entry point that every guest is configured through."""

from importlib.util import find_spec

from kuberth.framework import Plugin
from kuberth_plugins.wasm.args import WebAssemblyArgs


class WebAssembly(Plugin):
    """Runs the guest at `guestURL`, under any plugin name, at the extension points that it exports."""

    args: WebAssemblyArgs

    @classmethod
    def specialize(cls, args: WebAssemblyArgs) -> type[Plugin]:
        if find_spec("wasmtime") is None:
            raise ValueError("a WebAssembly guest needs an extra: pip install 'kuberth[wasm]'")
        from kuberth_plugins.wasm.loading import plugin_class

        return plugin_class(args)
