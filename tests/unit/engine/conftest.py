import pytest
from structlog.testing import capture_logs


@pytest.fixture(autouse=True)
def logs():
    """What the engine logged. Left to itself, structlog takes most of a second to draw a traceback."""
    with capture_logs() as entries:
        yield entries
