"""The Kubernetes events that a guest records."""

import msgspec
from msgspec import field

from kuberth.framework import EventRecorder, PodInfo
from kuberth.objects import KubeObject, ObjectMeta, Pod, Resource
from kuberth_plugins.wasm.abi import GuestError

_MAX_WORD_BYTES = 128
"""The API server's limit for a reason or an action."""


class _Reference(msgspec.Struct, rename="pascal", frozen=True):
    kind: str = ""
    api_version: str = field(default="", name="APIVersion")
    name: str = ""
    namespace: str = ""
    uid: str = field(default="", name="UID")
    resource_version: str = ""

    @property
    def metadata(self) -> ObjectMeta:
        return ObjectMeta(self.name, self.namespace, self.uid, self.resource_version)


class Event(msgspec.Struct, rename="pascal"):
    regarding_reference: _Reference = _Reference()
    related_reference: _Reference = _Reference()
    eventtype: str = ""
    reason: str = ""
    action: str = ""
    note: str = ""


def decode(json: bytes) -> Event:
    try:
        return msgspec.json.decode(json, type=Event)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise GuestError(f"an event cannot be read: {error}") from None


def record(recorder: EventRecorder, event: Event, plugin_name: str) -> None:
    """Mends what the API server would refuse: published guests give types other than Normal and Warning."""

    def word(text: str) -> str:
        return (text or plugin_name).encode()[:_MAX_WORD_BYTES].decode(errors="ignore")

    regarding, related = event.regarding_reference, event.related_reference
    if regarding.name:
        recorder.record(
            (
                Resource(regarding.api_version, regarding.kind, regarding.kind, KubeObject),
                KubeObject(regarding.metadata),
            ),
            "Warning" if event.eventtype == "Warning" else "Normal",
            word(event.reason),
            word(event.action),
            event.note,
            PodInfo(Pod(related.metadata)) if related.kind == "Pod" else None,
        )
