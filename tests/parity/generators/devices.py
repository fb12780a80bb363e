"""Random devices and claims. Every selector has a verdict on every device, since errors are a known difference."""

from kuberth.sandbox.manifests import node
from tests.support.devices import (
    ATTRIBUTES,
    CAPACITY,
    DRIVER,
    claim,
    device,
    device_class,
    exactly,
    in_zone,
    resource_slice,
    same,
)

_MEMORY = ["8Gi", "8192Mi", "16G", "16Gi", "8e10"]
_VERSIONS = ["1.9.0", "1.10.0", "1.10.0-rc.1", "2.0.0+b7"]
_ZONES = ["east", "west"]


def _config(origin, *requests):
    return {"opaque": {"driver": DRIVER, "parameters": {"from": origin}}} | ({"requests": requests} if requests else {})


def _devices(random, count):
    def attributes():
        numa = {"numa": random.choice([0, 0, 1, "0"])} if random.random() < 0.85 else {}
        return {"model": random.choice("ab"), "firmware": {"version": random.choice(_VERSIONS)}, **numa}

    return [device(f"d{n}", random.choice(_MEMORY), **attributes()) for n in range(count)]


def cluster(random, *, shared_pools):
    names = [f"n{n}" for n in range(8)]
    made = [
        device_class("gpu", f'device.driver == "{DRIVER}"'),
        device_class("model-a", f'{ATTRIBUTES}.?model.orValue("") == "a"', config=[_config("class")]),
        *(node(name, zone=random.choice(_ZONES)) for name in names),
        *(resource_slice(name, _devices(random, random.randint(0, 7)), generation=2) for name in names[1:]),
        resource_slice("outdated", _devices(random, 4), pool="n1", nodeName="n1"),
    ]
    if shared_pools:
        made.append(resource_slice("everywhere", _devices(random, 2), allNodes=True))
        made += [resource_slice(zone, _devices(random, 3), nodeSelector=in_zone(zone)) for zone in _ZONES]
    return made


def _expression(random):
    relation = random.choice(["<", "<=", "==", "!=", ">="])
    simple = [
        f'{ATTRIBUTES}.model == "{random.choice("ab")}"',
        f'{CAPACITY}.memory.compareTo(quantity("{random.choice(_MEMORY)}")) {relation} 0',
        f'{ATTRIBUTES}.firmware.compareTo(semver("{random.choice(_VERSIONS)}")) {relation} 0',
        f"cel.bind(gpu, {ATTRIBUTES}, has(gpu.numa) && gpu.numa == {random.randrange(2)})",
        f'!("numa" in {ATTRIBUTES})',
    ]
    return random.choice([" || ", " || ", " && "]).join(random.sample(simple, random.randint(1, 2)))


def random_claim(random, name, namespace):
    def option(*counts, **fields):
        selectors = [_expression(random) for _ in range(random.choice([0, 0, 1]))]
        of = "absent" if random.random() < 0.02 else random.choice(["gpu", "gpu", "model-a"])
        return exactly(random.choice([1, 1, 1, 2, 3, *counts]), *selectors, of=of, **fields)

    def request():
        if random.random() < 0.3:
            return [option("All"), option()]  # upstream gets "All" wrong in any option but the first
        return option("All", adminAccess=random.random() < 0.2 or None)

    requests = [request() for _ in range(random.choice([1, 1, 2]))]
    first = "r0/s1" if isinstance(requests[0], list) else "r0"
    constraints = [same(random.choice(["numa", "firmware"]), *random.choice([[], [], [first]]))]
    config = [_config("claim", *random.choice([[], ["r0"], [first]]))]
    return claim(name, *requests, namespace=namespace, constraints=constraints * (random.random() < 0.4), config=config)
