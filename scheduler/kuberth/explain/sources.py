"""Reads the cluster and the manifests that are asked about, in the namespace that kubectl would use."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from kuberth.config.errors import InputError
from kuberth.config.yaml_documents import parse_documents, read_file
from kuberth.kube.credentials import _kubeconfig_paths
from kuberth.kube.kubeconfig import select
from kuberth.kube.snapshot import read_live
from kuberth.simulator.inputs import Inputs, read_inputs
from kuberth.simulator.inputs.documents import read_documents
from kuberth.simulator.inputs.shapes import KNOWN_KINDS
from kuberth.simulator.store import Manifest

_MAX_KUBECONFIG_BYTES = 16 * 2**20
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def context_namespace(kubeconfig: str) -> str:
    """Of the current context, or in a pod, of its service account. Raises InputError."""
    paths = _kubeconfig_paths(kubeconfig)
    if not paths:
        with suppress(OSError):
            return _OWN_NAMESPACE.read_text().strip() or "default"
        return "default"
    select(paths)  # so that the files are known to be well formed
    files = [file for path in paths for file in parse_documents(read_file(path, _MAX_KUBECONFIG_BYTES))]
    current = next(filter(None, (file.get("current-context") for file in files)))
    context = next(each for file in files for each in file.get("contexts", ()) if each["name"] == current)
    return str(context.get("context", {}).get("namespace") or "default")


def read_cluster(snapshot: Path | None, kubeconfig: str) -> list[Manifest]:
    if snapshot is None:
        return read_live(kubeconfig, annotation_prefixes=[""])  # a plugin may read any, and none is written out
    inputs = read_inputs([snapshot])
    return [*inputs.custom, *inputs.manifests]


def read_submitted(paths: Sequence[Path], namespace: str, cluster: Sequence[Manifest]) -> Inputs:
    """Objects that name no namespace are in `namespace`."""
    if namespace == "default":
        return read_inputs(paths, beside=cluster)
    documents = list(read_documents(paths))
    for manifest in (each.value for each in documents):
        if (manifest["apiVersion"], manifest["kind"]) in KNOWN_KINDS and isinstance(manifest.get("metadata"), dict):
            manifest["metadata"] = manifest["metadata"] | {
                "namespace": manifest["metadata"].get("namespace") or namespace
            }
    with TemporaryDirectory() as folder:
        copy = Path(folder, "manifests.json")
        copy.write_bytes(b"\n".join(msgspec.json.encode(each.value) for each in documents))
        try:
            return read_inputs([copy], beside=cluster)
        except InputError as error:
            origins = {
                each._replace(place=f"{copy}: document {n}").origin: each.origin for n, each in enumerate(documents, 1)
            }
            raise InputError(error.cause, *(origins.get(each, each) for each in error.where)) from None
