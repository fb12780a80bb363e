"""The fixtures that installing Kuberth gives to pytest.

Every pytest run in the environment loads this module, so it imports the rest only when a test asks for a fixture.
It is outside `kuberth.testing` because importing that package imports the engine.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from kuberth.sandbox.control_plane import ControlPlane
    from kuberth.testing import Cluster


@pytest.fixture(scope="session")
def _kuberth_control_plane() -> Iterator["ControlPlane"]:
    from kuberth.sandbox.control_plane import ControlPlane

    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def kuberth_cluster(
    _kuberth_control_plane: "ControlPlane", tmp_path_factory: pytest.TempPathFactory
) -> Iterator["Cluster"]:
    """A `kuberth.testing.Cluster`: a real API server on loopback, with no nodes or pods."""
    from kuberth.testing import Cluster

    with Cluster(_kuberth_control_plane, tmp_path_factory.mktemp("kuberth")) as cluster:
        yield cluster
