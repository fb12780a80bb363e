"""PARITY_DECISIONS sets the length of the run, and PARITY_SEED the seed of its first cluster."""

import os
from collections import Counter
from itertools import count

import pytest

from tests.parity import coverage, generators, reproducer
from tests.parity.exceptions import exception_for, is_mismatch
from tests.parity.generators.dice import Dice

DECISIONS = int(os.environ.get("PARITY_DECISIONS", "1000"))
FIRST_SEED = int(os.environ.get("PARITY_SEED", "0"))
PROBES_A_CLUSTER = 100


def test_both_schedulers_decide_alike(bench):
    equal, excepted, exercised = 0, Counter(), Counter()
    seeds = count(FIRST_SEED)
    while equal < DECISIONS:
        seed = next(seeds)
        for probe in generators.probes(Dice(seed), bench.world, PROBES_A_CLUSTER):
            comparison = bench.compare(probe)
            if is_mismatch(comparison):
                pytest.fail(f"# PARITY_SEED={seed}\n{reproducer.report(bench, comparison)}", pytrace=False)
            if comparison.differences:
                excepted[exception_for(comparison).__name__] += 1
            else:
                equal += 1
            exercised.update(coverage.exercised(comparison))
        print(f"seed {seed}: {equal} decisions equal so far")

    print(f"\n{equal} decisions were equal, and {excepted.total()} were named exceptions: {dict(excepted)}")
    print("\n".join(f"{times:7} {what}" for what, times in exercised.most_common()))
    assert coverage.REQUIRED - exercised.keys() == set()
    assert excepted.total() < equal / 20
