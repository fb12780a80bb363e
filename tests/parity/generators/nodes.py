"""Random nodes, and changes to them."""

from tests.parity.profiles import FPGA, GPU, HOSTNAME, ZONE

NAMES = [f"node-{n}" for n in range(14)]
LABELS = {
    ZONE: ["a", "b", "c", ""],
    "rack": ["r1", "r2", "r3", "r4", ""],
    "disk": ["ssd", "nvme", "hdd"],
    "generation": ["1", "3", "04", "10", "new"],
}
TAINTS = {"dedicated": ["batch", ""], "spot": ["true"], "flaky": ["disk", "net"]}
IMAGES = {
    "app:latest": 310_000_000,
    "app:v2": 20_000_000,
    "registry.example:5000/model:latest": 7_654_321_987,
    "docker.io/library/db:16": 900_000_001,
    "tool@sha256:" + "a" * 64: 1_500_000_000,
}
"""An image has one size. Where nodes disagree, upstream believes whichever it happened to see first."""


def node(dice, name):
    labels = dice.labels(LABELS, 0.85)
    if dice.chance(0.92):
        labels[HOSTNAME] = name if dice.chance(0.9) else "twin"
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": _spec(dice),
        "status": {"allocatable": _allocatable(dice)},
    }


def images(dice):
    return [{"names": [name], "sizeBytes": IMAGES[name]} for name in dice.some(IMAGES, 0, 3)]


def _spec(dice):
    taints = [
        {"key": key, "value": value, "effect": dice.choice(["NoSchedule", "NoExecute", *["PreferNoSchedule"] * 4])}
        for key, value in dice.labels(TAINTS, 0.17).items()
    ]
    return {"taints": taints, "unschedulable": dice.chance(0.07)}


def _allocatable(dice):
    usual = {
        "cpu": ["2", "3920m", "4", "7.5", "8", "16", "1e1", "0"],
        "memory": ["4Gi", "7901234Ki", "8G", "16Gi", "12.5Gi", "33e9", "17179869183", "100Ti"],
        "pods": ["3", "6", "110", "110", "110"],
    }
    extra = {"ephemeral-storage": ["10Gi", "95e9"], GPU: ["0", "2", "8"], FPGA: ["3"], "hugepages-2Mi": ["1Gi", "64Mi"]}
    return dice.labels(usual, 0.99) | dice.labels(extra, 0.65)


def relabel(dice, world):
    world.patch(dice.choice(world.all("Node")), dice.relabelling(LABELS))


def retaint(dice, world):
    world.patch(dice.choice(world.all("Node")), {"spec": _spec(dice)})


def resize(dice, world):
    chosen = dice.choice(world.all("Node"))
    allocatable = dict.fromkeys(chosen["status"]["allocatable"]) | _allocatable(dice)
    world.patch(chosen, {"status": {"allocatable": allocatable}})


def come_or_go(dice, world):
    """A node's pods outlive it, and count again if it comes back."""
    name = dice.choice(NAMES)
    existing = world.objects.get(("Node", "", name))
    if existing is None:
        world.add(node(dice, name))
    elif len(world.all("Node")) > 2 and not existing["status"].get("images"):
        world.delete(existing)


def pull_images(dice, world):
    world.patch(dice.choice(world.all("Node")), {"status": {"images": images(dice)}})
