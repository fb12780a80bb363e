"""docs/api.txt is a promise: a release may add to it, and breaks nothing that it lists."""

import os

from tests.support import config
from tests.support.guide import ROOT
from tests.support.public_api import listing

PROMISED = ROOT / "docs" / "api.txt"
ROUTES = ("/metrics", "/configz", "/healthz", "/livez", "/readyz")


def test_the_public_api_is_the_promised_one(kuberth_run):
    """After an addition, run this once with UPDATE_API=1."""
    daemon = kuberth_run(
        "--config-map=default/absent",
        f"--descheduling-policy={ROOT / 'examples/descheduling/policy.yaml'}",
        profiles=[config.profile("Coscheduling")],
    )
    assert [route for route in ROUTES if daemon.get(route)[0] != 200] == []
    actual = listing(daemon.get("/metrics")[1], ROUTES)
    if os.environ.get("UPDATE_API"):
        PROMISED.write_text(actual)
    assert actual == PROMISED.read_text(), "if the difference only adds to the API, run this with UPDATE_API=1"
