"""The best ways to gain points from inputs that each add to the score on their own."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scorestream.scoring.results import Value


class Plan(NamedTuple):
    """Changes to some inputs."""

    changes: tuple[tuple[str, Value], ...] = ()
    steps: int = 0
    """The bins moved, in all."""
    gain: float = 0.0
    filled: int = 0
    """How many of the inputs were missing."""

    def joined(self, other: "Plan") -> "Plan":
        """Return both sets of changes together."""
        return Plan(
            self.changes + other.changes,
            self.steps + other.steps,
            self.gain + other.gain,
            self.filled + other.filled,
        )

    @property
    def size(self) -> tuple[int, int]:
        """A smaller plan changes fewer inputs, or else moves by fewer bins."""
        return len(self.changes), self.steps


def strongest(options: Iterable[Sequence[Plan]]) -> list[Plan]:
    """Return the plan with the most gain for each number of inputs changed and filled in.

    `options` has the plans for each input. One of them is empty if the input may stay as it is.
    """
    best = [Plan()]
    for plans in options:
        its_best = _strongest_of(plans)
        best = _strongest_of(old.joined(new) for old in best for new in its_best)
    return best


def front(options: Iterable[Sequence[Plan]], count: int) -> list[Plan]:
    """Return the plans that change `count` inputs, and that no nearer plan beats on gain."""
    best = [Plan()]
    for plans in options:
        its_front = _undominated(plans)
        best = _undominated(
            old.joined(new)
            for old in best
            for new in its_front
            if len(old.changes) + len(new.changes) <= count
        )
    return [plan for plan in best if len(plan.changes) == count]


def _strongest_of(plans: Iterable[Plan]) -> list[Plan]:
    best: dict[tuple[int, int], Plan] = {}
    for plan in plans:
        key = len(plan.changes), plan.filled
        if key not in best or plan.gain > best[key].gain:
            best[key] = plan
    return list(best.values())


def _undominated(plans: Iterable[Plan]) -> list[Plan]:
    kept = []
    most: dict[tuple[int, int], float] = {}
    for plan in sorted(plans, key=lambda plan: (plan.steps, -plan.gain)):
        key = len(plan.changes), plan.filled
        if key not in most or plan.gain > most[key]:
            most[key] = plan.gain
            kept.append(plan)
    return kept
