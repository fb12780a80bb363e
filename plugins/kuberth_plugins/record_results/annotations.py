"""A record as annotations, trimmed so that each stays valid JSON and all fit on the pod."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from kuberth.framework import MAX_ANNOTATION_BYTES
from kuberth_plugins.record_results.record import Record

PREFIX = "kube-scheduler-simulator.sigs.k8s.io/"
HISTORY = f"{PREFIX}result-history"
TRIMMED = "kuberth.io/results-trimmed"

_BY_PLUGIN = (
    "prefilter-result-status",
    "prefilter-result",
    "prescore-result",
    "reserve-result",
    "permit-result",
    "permit-result-timeout",
    "prebind-result",
    "bind-result",
)
_SPARE_BYTES = 4096
"""For the note about trimming, and for what others add to the pod meanwhile."""


def annotations(record: Record, existing: Mapping[str, str], custom: Mapping[str, str]) -> dict[str, str]:
    """`existing` are all of the pod's annotations, and `custom` the ones among them that plugins added."""
    room = MAX_ANNOTATION_BYTES - _SPARE_BYTES - _size(without_own(existing))
    nodes = record.nodes_by_interest()
    kept = len(nodes)
    # The newest result is stored twice: on its own, and in the history.
    while _size(latest := _render(record, nodes[:kept])) + len(_json(latest | dict(custom)).encode()) > room and kept:
        kept = kept * 3 // 4

    history = [*_history(existing), latest | dict(custom)]
    attempts = len(history)
    while history and _size(latest | {HISTORY: _json(history)}) > room:
        del history[0]

    notes = [f"{kept} of {len(nodes)} nodes are shown"] if kept < len(nodes) else []
    notes += ["older attempts were dropped from the history"] if len(history) < attempts else []
    trimmed = {TRIMMED: "; ".join(notes)} if notes or TRIMMED in existing else {}
    return latest | {HISTORY: _json(history)} | trimmed


def without_own(annotations: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in annotations.items() if not key.startswith(PREFIX) and key != TRIMMED}


def _render(record: Record, nodes: Sequence[str]) -> dict[str, str]:
    def as_text(table: Mapping[str, Mapping[str, object]]) -> dict[str, dict[str, str]]:
        return {name: {plugin: str(each) for plugin, each in table[name].items()} for name in nodes if name in table}

    nominated = record.nominations or {}
    rejected = [name for name in nodes if record.was_rejected(name) and record.nominations is not None]
    results: dict[str, Any] = {
        **{key: record.by_plugin[key] for key in _BY_PLUGIN},
        "filter-result": as_text(record.filters),
        "postfilter-result": {
            name: {nominated[name]: "preemption victim"} if name in nominated else {} for name in rejected
        },
        "score-result": as_text(record.scores),
        "finalscore-result": as_text(record.final_scores),
    }
    return {PREFIX + key: _json(each) for key, each in results.items()} | {
        f"{PREFIX}selected-node": record.selected_node
    }


def _history(existing: Mapping[str, str]) -> list[dict[str, str]]:
    with contextlib.suppress(msgspec.DecodeError):  # anyone may have written to the annotation
        return msgspec.json.decode(existing.get(HISTORY, "[]"), type=list[dict[str, str]])
    return []


def _json(value: object) -> str:
    return msgspec.json.encode(value, order="sorted").decode()


def _size(annotations: Mapping[str, str]) -> int:
    return sum(len(key) + len(value.encode()) for key, value in annotations.items())
