"""Cuts a mismatch down to a few objects. `python -m tests.parity.reproducer FILE` asks about them again."""

import json
import sys
from pathlib import Path

import yaml

from tests.parity.bench import start_bench
from tests.parity.exceptions import is_mismatch

_MAX_REPLAYS = 60


def shrink(bench, mismatch):
    """Drops ever smaller runs of objects. Returns None if the cluster, built afresh, shows nothing wrong."""
    smallest = bench.replay(mismatch.cluster, mismatch.probe)
    if not is_mismatch(smallest):
        return None
    namespaces = [each for each in mismatch.cluster if each["kind"] == "Namespace"]
    kept = [each for each in mismatch.cluster if each["kind"] != "Namespace"]
    size, replays = len(kept), 0
    while size := size // 2:
        for start in reversed(range(0, len(kept), size)):
            fewer = kept[:start] + kept[start + size :]
            if replays < _MAX_REPLAYS and any(each["kind"] == "Node" for each in fewer):
                replays += 1
                if is_mismatch(trial := bench.replay(namespaces + fewer, mismatch.probe)):
                    kept, smallest = fewer, trial
    return smallest


def report(bench, mismatch):
    if smallest := shrink(bench, mismatch):
        return describe(smallest)
    return f"# The same cluster built afresh shows no difference, so a cache went stale.\n{describe(mismatch)}"


def describe(comparison):
    """A YAML list: the cluster, and last the probe."""
    lines = []
    for field, answers in comparison.differences.items():
        lines.append(f"# {field}")
        lines += [f"#   {who}: {answer}" for who, answer in zip(("upstream", "kuberth "), answers, strict=True)]
    lines.append("# Save this as FILE, and run: python -m tests.parity.reproducer FILE")
    return "\n".join(lines + [f"- {json.dumps(each)}" for each in (*comparison.cluster, comparison.probe)])


def replay(bench, description):
    *cluster, probe = yaml.safe_load(description)
    return bench.replay(cluster, probe)


if __name__ == "__main__":
    with start_bench() as started:
        replayed = replay(started, Path(sys.argv[1]).read_bytes())
    print(describe(replayed) if replayed.differences else "Both schedulers decide alike.")
    sys.exit(is_mismatch(replayed))
