import pytest

from tests.parity.bench import start_bench


@pytest.fixture(scope="package")
def bench():
    with start_bench() as started:
        yield started
