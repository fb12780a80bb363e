from dataclasses import fields
from xml.etree import ElementTree

from benchmarks.chart import chart
from benchmarks.race import Result
from benchmarks.report import markdown
from benchmarks.results import Results, Runs


def runs(*speeds, cpu, failure=""):
    rest = dict.fromkeys((each.name for each in fields(Result)), 0) | {"p99_ms": None, "cpu_ms_per_pod": cpu}
    return Runs([Result(**rest | {"pods_per_second": speed}) for speed in speeds], failure)


RESULTS = Results(
    "A small machine.",
    {
        "plain": {"kube-scheduler": runs(90, 100, 500, cpu=4), "kuberth": runs(300, 10, 250, cpu=1)},
        "volumes": {"kube-scheduler": runs(50, cpu=8), "kuberth": runs(999, cpu=1, failure="AuditError: wrong")},
    },
)


def test_saved_results_give_ratios_of_medians_and_none_for_a_contender_that_failed(tmp_path):
    RESULTS.write(tmp_path / "results.json")
    lines = markdown(Results.read(tmp_path / "results.json")).splitlines()
    assert "| Identical plain pods | 250 / 100 | **2.50x** | 1.00 / 4.00 | **0.25x** |" in lines
    assert "| Volumes | - / 50 | - | - / 8.00 | - |" in lines
    assert "- Failed: volumes, kuberth: AuditError: wrong" in lines


def test_a_bar_is_as_long_as_its_ratio_beside_the_peers_line():
    svg = ElementTree.fromstring(chart(RESULTS.rows()))
    bar, failed, *_ = svg.findall("{*}rect")
    peer = float(svg.find("{*}path").get("d").split()[0].removeprefix("M")) - float(bar.get("x"))
    assert (float(bar.get("width")) / peer, float(failed.get("width"))) == (2.5, 0)
