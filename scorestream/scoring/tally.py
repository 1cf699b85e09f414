"""Counts over a version's frozen bins. They hold no id and no applicant's value."""

import operator

import msgspec

from scorestream.scoring.results import OUTCOMES


class Tally(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Counts that can be added to others of the same version."""

    volume: int
    """Applications that were scored."""
    errors: int
    """Applications that could not be scored. Only `missing` and `invalid` include them."""
    outcomes: list[int]
    """In the order of OUTCOMES."""
    scores: list[int]
    """By the bands between Description.score_edges."""
    score_sum: float
    characteristics: list[list[int]]
    """For each of Model.characteristics, by bin."""
    missing: list[int]
    """For each of Model.inputs."""
    invalid: list[int]
    """For each of Model.inputs, however the model then treated the value."""
    reasons: list[int]
    """For each entry of Model.reason_table."""
    cards: "dict[str, Tally]" = {}
    """For each of Model.cards, its own counts over its own bins."""

    def __post_init__(self) -> None:
        # Tallies that were stored before there were counteroffers have no count of them.
        self.outcomes.extend([0] * (len(OUTCOMES) - len(self.outcomes)))

    def __add__(self, other: "Tally") -> "Tally":
        both = self.cards.keys() & other.cards.keys()
        return Tally(
            self.volume + other.volume,
            self.errors + other.errors,
            _add(self.outcomes, other.outcomes),
            _add(self.scores, other.scores),
            self.score_sum + other.score_sum,
            list(map(_add, self.characteristics, other.characteristics)),
            _add(self.missing, other.missing),
            _add(self.invalid, other.invalid),
            _add(self.reasons, other.reasons),
            self.cards
            | other.cards
            | {name: self.cards[name] + other.cards[name] for name in both},
        )


def _add(these: list[int], those: list[int]) -> list[int]:
    if len(these) != len(those):
        raise ValueError("tallies of different versions cannot be added")
    return list(map(operator.add, these, those))
