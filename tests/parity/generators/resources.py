"""Random containers, and the other things that add up to a pod's request."""

from kuberth.objects import parse_quantity
from tests.parity.generators.nodes import IMAGES
from tests.parity.profiles import FPGA, GPU

_USUAL = {
    "cpu": ["0", "1m", "100m", "0.25", "333m", "500m", "1", "1500u", "12e-1"],
    "memory": ["0", "1", "1500m", "64Mi", "129e6", "500M", "0.7Gi", "1Gi", "1234567Ki"],
}
_LARGE = {"cpu": ["2", "3500m", "6", "7", "15"], "memory": ["3Gi", "7.5G", "14Gi", "30e9", "60Ti"]}
_UNUSUAL = {
    "ephemeral-storage": ["1Gi", "9.5G", "60G"],
    GPU: ["0", "1", "2"],
    FPGA: ["1", "2"],
    "hugepages-2Mi": ["62Mi"],
}
_IMAGES = [*IMAGES, "app", "registry.example:5000/model", "db:16", "unknown"]


def container(dice):
    return {
        "name": f"c{dice.serial()}",
        "image": dice.choice(_IMAGES),
        "resources": {"requests": dice.labels(_USUAL, 0.75)},
    }


def _containers(pod):
    return pod["spec"]["containers"] + pod["spec"].get("initContainers", [])


def init_containers(dice, pod):
    """Some are sidecars."""
    made = dice.several(container, 1, 3)
    pod["spec"]["initContainers"] = [each | dice.labels({"restartPolicy": ["Always"]}, 0.5) for each in made]


def large_requests(dice, pod):
    dice.choice(_containers(pod))["resources"]["requests"] |= dice.labels(_LARGE, 0.7)


def unusual_resources(dice, pod):
    resources = dice.choice(_containers(pod))["resources"]
    resources["limits"] = dice.labels(_UNUSUAL, 0.4)
    resources["requests"].setdefault("cpu", "10m")  # huge pages are refused on their own


def overhead(dice, pod):
    pod["spec"]["overhead"] = dice.labels(_USUAL, 0.8)


def pod_level_resources(dice, pod):
    containers = _containers(pod)
    requests = {}
    for name in dice.some(_USUAL, 1, 2):
        least = sum(parse_quantity(each["resources"]["requests"].get(name, 0)) for each in containers)
        requests[name] = f"{int((least + parse_quantity(dice.choice(_USUAL[name]))) * 1000) + len(containers)}m"
    pod["spec"]["resources"] = {"requests": requests}


def host_port(dice, pod):
    options = {"protocol": ["TCP", "UDP"], "hostIP": ["0.0.0.0", "127.0.0.1", "127.0.0.2", "::"]}
    port = {"containerPort": 80, "hostPort": dice.choice([80, 80, 443])}
    dice.choice(_containers(pod))["ports"] = [port | dice.labels(options, 0.4)]


def host_port_of(pod):
    return next((port["hostPort"] for each in _containers(pod) for port in each.get("ports", [])), None)


def resizing_status(dice, pod):
    """The status of a pod whose containers hold something other than what they ask for."""

    def statuses(containers):
        return [
            {"name": each["name"], "image": each["image"], "allocatedResources": dice.labels(_USUAL, 0.6)}
            | ({"resources": {"requests": dice.labels(_USUAL, 0.8)}} if dice.chance(0.8) else {})
            for each in containers
        ]

    pending = {"type": "PodResizePending", "status": "True", "reason": dice.choice(["Infeasible", "Deferred"])}
    return {
        "containerStatuses": statuses(pod["spec"]["containers"]),
        "initContainerStatuses": statuses(pod["spec"].get("initContainers", [])),
        "conditions": dice.some([pending], 0, 1),
    }
