"""The indexed search for volumes against a plain one, while nodes and volumes come and go."""

from random import Random

import pytest

from kuberth.sandbox.manifests import node
from tests.support.storage import HOSTNAME, ZONE, claim, pod_with, storage_class, term, volume
from tests.unit.volumes.support import feasible

NAMES = [f"n{number}" for number in range(24)]
CLAIMS = {"a": (1, None), "b": (2, "fast"), "c": (3, None)}
"""Size and tier, smallest first."""


def fits(labels, volumes):
    def reaches(expression):
        return (labels.get(expression["key"]) in expression["values"]) == (expression["operator"] == "In")

    left = sorted((size, tier) for size, tier, terms in volumes if any(reaches(*t["matchExpressions"]) for t in terms))
    for size, tier in CLAIMS.values():
        if (match := next((each for each in left if each[0] >= size and tier in (None, each[1])), None)) is None:
            return False
        left.remove(match)
    return True


@pytest.mark.parametrize("seed", range(2))
def test_the_index_agrees_with_a_search_of_each_node(offline, seed):
    dice, sim, nodes, volumes, outcomes = Random(seed), offline(), {}, {}, set()
    sim.add(storage_class())
    for name, (size, tier) in CLAIMS.items():
        sim.add(claim(name, size=f"{size}k", selector=tier and {"matchLabels": {"tier": tier}}))

    def some_term():
        by_zone = term(ZONE, dice.choice("xyz"), operator=dice.choice(["In", "In", "NotIn"]))
        return by_zone if dice.random() < 0.2 else term(HOSTNAME, *dice.sample(NAMES, 3))

    for step in range(200):
        name, zone = dice.choice(NAMES), dice.choice("xyz")
        if name in nodes and dice.random() < 0.2:
            del nodes[name]
            sim.delete("Node", name)
        else:
            sim.patch("Node", name, node(name, zone=zone)) if name in nodes else sim.add(node(name, zone=zone))
            nodes[name] = {HOSTNAME: name, ZONE: zone}
        if volumes.pop(name := dice.choice(NAMES), None):
            sim.delete("PersistentVolume", name)
        else:
            size, tier = dice.randint(0, 4) + step / 1000, dice.choice(["fast", "slow"])
            volumes[name] = size, tier, [some_term() for _ in range(dice.randint(1, 2))]
            sim.add(volume(name, size=f"{size:.3f}k", labels={"tier": tier}, terms=volumes[name][2]))
        expected = {name for name, labels in nodes.items() if fits(labels, volumes.values())}
        assert feasible(sim, pod_with("p", "c", "a", "b")) == expected
        outcomes.add(0 < len(expected) < len(nodes))
    assert True in outcomes
