"""The Dockerfile installs requirements.txt without resolving it, so the pins must keep up with the project's needs."""

from importlib.metadata import requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.helm import CHART


def test_the_pins_satisfy_the_dependencies():
    lines = (CHART.parents[1] / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    needs = [each for each in map(Requirement, requires("kuberth")) if each.marker is None]
    pinned = {each: pins.get(canonicalize_name(each.name)) for each in needs}
    unmet = [str(each) for each, pin in pinned.items() if pin is None or pin not in each.specifier]
    assert needs
    assert unmet == [], "renew requirements.txt with the command at its top"
