"""What a scheduler made of one pod, in a form that both can be reduced to."""

from dataclasses import dataclass, field, fields


@dataclass(frozen=True)
class Decision:
    feasible: frozenset[str] = frozenset()
    scores: dict[tuple[str, str], int] = field(default_factory=dict)
    """Weighted, by node and plugin. Empty unless several nodes are feasible."""
    rejection: str = ""
    """The failure message, up to where PostFilter's part begins."""
    post_filter: str = ""
    nominated: str = ""
    victims: frozenset[str] = frozenset()
    """Each as `namespace/name`."""

    @classmethod
    def failure(cls, message, nominated, victims):
        rejection, _, post_filter = message.partition(". ")
        return cls(
            rejection=rejection.removesuffix("."),
            post_filter=post_filter,
            nominated=nominated,
            victims=frozenset(victims),
        )

    def differences(self, other):
        """`{field: (this one's, the other's)}`, with only the scores that differ."""
        pairs = {each.name: (getattr(self, each.name), getattr(other, each.name)) for each in fields(self)}
        # A plugin that skips a pod adds 0.
        scored = sorted(self.scores.keys() | other.scores.keys())
        unequal = [key for key in scored if self.scores.get(key, 0) != other.scores.get(key, 0)]
        pairs["scores"] = tuple({key: each.scores.get(key, 0) for key in unequal} for each in (self, other))
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
