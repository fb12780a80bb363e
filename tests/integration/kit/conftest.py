import pytest


@pytest.fixture(scope="session")
def _kuberth_control_plane(plane):
    """`kuberth_cluster` shares the suite's. The guide's test starts one as an author's would."""
    return plane
