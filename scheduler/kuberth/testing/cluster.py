"""One test's use of the local control plane, with `kuberth run` in a process of its own."""

import contextlib
import inspect
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from kuberth.config.loading import REPLACE_FLAG
from kuberth.config.schema import DEFAULT_NAME
from kuberth.framework import ApiError, Plugin
from kuberth.sandbox import manifests
from kuberth.sandbox.binaries import SandboxError
from kuberth.sandbox.client import Manifest
from kuberth.sandbox.control_plane import ControlPlane
from kuberth.sandbox.daemon_process import DaemonProcess
from kuberth.testing.faults import SchedulerError
from kuberth.testing.inputs import Args, Document, Objects, Plugins, configure, manifests_of

T = TypeVar("T")


class Cluster:
    """What the fixture `kuberth_cluster` gives. There are no kubelets or controllers, and requests raise ApiError.

    After the test, the scheduler is stopped and what was added is removed.
    """

    def __init__(self, plane: ControlPlane, folder: Path) -> None:
        self._client = plane.client
        self._folder = folder
        self._cleanup = contextlib.ExitStack()
        self._daemon: DaemonProcess | None = None
        self._scheduler_name = DEFAULT_NAME
        self.kubeconfig = plane.kubeconfig
        """The administrator's, for kubectl or any client."""

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        if self._daemon is not None:
            self._daemon.kill()
            print(self._daemon.log, file=sys.stderr)  # which pytest shows if the test failed
        for pod in self._client.items("Pod"):
            self._remove(pod | {"kind": "Pod"})
        self._cleanup.close()
        for namespace in {event["metadata"]["namespace"] for event in self._client.items("Event")}:
            self._client.delete_all("Event", namespace)

    def run(self, plugins: Plugins = (), *, args: Args | None = None, config: Document | None = None) -> None:
        """Start the scheduler, in place of any that runs, and wait until it is ready. See `schedule`."""
        document, resolved = configure(plugins, args, config)
        sources = [f"--plugin={_source_of(each)}" for each in plugins if not isinstance(each, str)]
        file = self._folder / "config.json"
        file.write_text(json.dumps(document | {"leaderElection": {"leaderElect": False}}))
        flags = [f"--config={file}", f"--kubeconfig={self.kubeconfig}", REPLACE_FLAG, *sources]
        if self._daemon is not None:
            self._daemon.kill()
        self._scheduler_name = resolved.profiles[0].name
        env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        self._daemon = DaemonProcess(flags, self._folder / "kuberth.log", env=env)
        try:
            self._daemon.wait_until_ready()
        except SandboxError as error:
            raise SchedulerError(str(error)) from None

    def add(self, *objects: Objects) -> None:
        """Create these, in order. Add nodes before `run` to be sure that it has seen them all before the first pod."""
        for manifest in manifests_of(objects, self._scheduler_name):
            meta = manifest["metadata"]
            if manifest["kind"] == "Namespace":
                self._client.create_namespace(meta["name"], meta.get("labels"))
                self._cleanup.callback(self._remove, self.get("Namespace", meta["name"]))
                self._cleanup.callback(self._remove, self.get("ServiceAccount", "default", meta["name"]))
                self.patch("Namespace", meta["name"], {"metadata": meta})
            else:
                self._cleanup.callback(self._remove, self._client.create(manifest))
            if manifest["kind"] == "PriorityClass":
                self._wait_until_usable(meta["name"])

    def get(self, kind: str, name: str, namespace: str = "default") -> Manifest:
        return self._client.get(kind, name, namespace)

    def patch(self, kind: str, name: str, patch: Manifest, namespace: str = "default") -> None:
        """A JSON merge patch."""
        self._client.patch(kind, name, patch, namespace)

    def delete(self, kind: str, name: str, namespace: str = "default") -> None:
        self._client.delete(kind, name, namespace)

    def wait_bound(self, name: str, namespace: str = "default", *, timeout: float = 60) -> str:
        """The pod's node. Like every wait, this raises SchedulerError if a plugin fails, or else TimeoutError."""
        return str(self._wait(name, namespace, lambda pod: pod["spec"].get("nodeName"), "be bound", timeout))

    def wait_pending(self, name: str, namespace: str = "default", *, timeout: float = 60) -> str:
        """Why the pod does not fit, once it has been tried."""
        return self._wait(name, namespace, _why_unschedulable, "be found unschedulable", timeout)

    def wait_annotation(self, name: str, key: str, namespace: str = "default", *, timeout: float = 60) -> str:
        """The value of a pod's annotation. Results are written after the binding."""

        def read(pod: Manifest) -> str | None:
            value: str | None = pod["metadata"].get("annotations", {}).get(key)
            return value

        return self._wait(name, namespace, read, f"have the annotation {key}", timeout)

    def _wait(self, name: str, namespace: str, read: Callable[[Manifest], T | None], what: str, timeout: float) -> T:
        if (daemon := self._daemon) is None:
            raise RuntimeError("no scheduler is running: call run() first")

        def check() -> list[T]:
            if (found := read(self.get("Pod", name, namespace))) is not None:
                return [found]
            if fault := next(_faults(daemon.log, f"{namespace}/{name}"), None):
                raise SchedulerError(fault)
            return []

        try:
            return daemon.wait_until(check, f"pod {name} to {what}", timeout)[0]
        except SandboxError as error:
            if daemon.popen.returncode is not None:
                raise SchedulerError(str(error)) from None
            pod = self.get("Pod", name, namespace)
            node_name = pod["spec"].get("nodeName")
            state = f"it is on {node_name}" if node_name else _why_unschedulable(pod) or "no attempt has ended"
            raise TimeoutError(f"waited for pod {name} to {what}, for {timeout:g}s: {state}") from None

    def _wait_until_usable(self, priority_class: str) -> None:
        """Admission reads classes from a cache, which lags behind their creation."""
        probe = manifests.pod("kuberth-probe", priorityClassName=priority_class)
        for _ in range(100):
            try:
                self._client.request("POST", f"{self._client.path('Pod')}?dryRun=All", probe)
            except ApiError as error:
                if "no PriorityClass" in str(error):
                    time.sleep(0.05)
                    continue
            return

    def _remove(self, manifest: Manifest) -> None:
        """No controller is there to lift finalizers."""
        kind, name, namespace = (
            manifest["kind"],
            manifest["metadata"]["name"],
            manifest["metadata"].get("namespace", ""),
        )
        with contextlib.suppress(ApiError):
            self.delete(kind, name, namespace)
            if kind == "Namespace":
                path = self._client.path(kind, name, subresource="finalize")
                self._client.request("PUT", path, self.get(kind, name) | {"spec": {}})
            else:
                self.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)


def _source_of(plugin: type[Plugin] | Path) -> str:
    if isinstance(plugin, Path):
        return str(plugin.absolute())
    module = sys.modules[plugin.__module__]
    if getattr(module, plugin.__qualname__, None) is not plugin:
        raise ValueError(f"the scheduler's process must import {plugin.name}, so define it at the top of a module")
    return module.__name__ if module.__package__ else inspect.getfile(module)


def _why_unschedulable(pod: Manifest) -> str | None:
    conditions = pod["status"].get("conditions", ())
    return next((each["message"] for each in conditions if each.get("reason") == "Unschedulable"), None)


def _faults(log: str, pod_key: str) -> Iterator[str]:
    for line in log.splitlines():
        with contextlib.suppress(ValueError):  # a plugin may print, and the last line may be half written
            match json.loads(line):
                case {"level": "error", "pod": key, "event": event} as entry if key == pod_key:
                    yield f"{event}: {entry.get('error', '')}\n{entry.get('exception', '')}".rstrip()
                case {"level": "error", "plugin": plugin, "line": where, "event": event}:
                    yield f"{event}: {plugin}, at {where}"
