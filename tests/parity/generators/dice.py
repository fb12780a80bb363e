"""The seeded source of every choice."""

from itertools import count
from random import Random


class Dice(Random):
    def __init__(self, seed):
        super().__init__(seed)
        self._prefix = str(seed).replace("/", "-")
        self._serial = count(1)

    def serial(self):
        return next(self._serial)

    def name(self, stem):
        return f"{stem}-{self._prefix}-{self.serial()}"

    def chance(self, probability):
        return self.random() < probability

    def some(self, items, least, most):
        return self.sample(list(items), min(self.randint(least, most), len(items)))

    def several(self, make, least, most):
        return [make(self) for _ in range(self.randint(least, most))]

    def labels(self, vocabulary, probability):
        return {key: self.choice(values) for key, values in vocabulary.items() if self.chance(probability)}

    def relabelling(self, vocabulary):
        """A patch that sets or removes one label."""
        key = self.choice(list(vocabulary))
        return {"metadata": {"labels": {key: self.choice([*vocabulary[key], None])}}}
