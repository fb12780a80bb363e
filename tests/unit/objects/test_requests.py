import msgspec
import pytest

from kuberth.objects import Pod, pod_requests


def asking(cpu, **fields):
    return {"name": "c", "resources": {"requests": {"cpu": cpu}}, **fields}


def requests(spec, status=None, **options):
    return pod_requests(msgspec.convert({"spec": spec, "status": status or {}}, Pod), **options)


SIDECAR = asking(2, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({}, 1000),
        ({"initContainers": [asking(3), asking(2)]}, 3000),
        ({"initContainers": [SIDECAR, asking(4)]}, 6000),
        ({"initContainers": [asking(4), SIDECAR]}, 4000),
        ({"initContainers": [SIDECAR], "overhead": {"cpu": "10m"}}, 3010),
        ({"resources": {"requests": {"cpu": 5, "a.io/gpu": 1}}, "overhead": {"cpu": 1}}, 6000),
    ],
)
def test_sum(spec, millicores):
    assert requests({"containers": [asking(1)], **spec}) == {"cpu": millicores}


def test_scoring_defaults_fill_gaps_but_not_zeros():
    assert requests({"containers": [asking(0), {}]}, non_zero=True) == {"cpu": 100, "memory": 400 * 2**20}


@pytest.mark.parametrize(
    ("wanted", "reason", "millicores"), [(1, "", 3000), (4, "Deferred", 4000), (4, "Infeasible", 3000)]
)
def test_a_resizing_container_holds_the_larger_amount(wanted, reason, millicores):
    status = {
        "containerStatuses": [asking(2, allocatedResources={"cpu": 3})],
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }
    assert requests({"containers": [asking(wanted)]}, status) == {"cpu": millicores}
