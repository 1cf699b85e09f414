"""One table of the reasons of a version's cards and rules, and one ranking of them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Protocol

from scorestream.scoring.policy.verdicts import Cause
from scorestream.scoring.reasons.wording import ReasonTable
from scorestream.scoring.results import Scores

Ranked = tuple[int, float]
"""An entry of the table, and the points that it cost: NaN for a rule."""


class Wordings(Protocol):
    """A table of reasons with their wording in each language."""

    @property
    def entries(self) -> tuple[tuple[str, str | None], ...]:
        """Each entry's code and default wording."""

    def text(self, entry: int, language: str | None = None) -> str | None:
        """Return an entry's wording in the language, or else in the default."""

    def translation(self, entry: int, language: str) -> str | None:
        """Return an entry's wording in the language, or None if it has none."""


class CombinedReasons:
    """The own card's entries under their own numbers, then the rules', then the other cards'.

    A code of another card that is already in use with other wording gets the card's name in
    front, as in `fraud.RC1`, so that neither reason hides the other.
    """

    def __init__(self, own: Wordings, rules: ReasonTable, others: Mapping[str, Wordings]) -> None:
        self._entries = list(own.entries)
        self._origins = [(own, entry) for entry in range(len(own.entries))]
        self._rules = rules
        self._rule_entries = self._add(rules, rules.entries)
        # For each card, the number here of each of its own entries.
        self._card_entries = [list(range(len(own.entries)))]
        for name, table in others.items():
            self._card_entries.append(self._add(table, self._renamed(name, table)))
        self.entries = tuple(self._entries)
        self._codes = [code for code, _ in self.entries]

    def text(self, entry: int, language: str | None = None) -> str | None:
        """Return an entry's wording in the language, or else in the default."""
        table, own_entry = self._origins[entry]
        return table.text(own_entry, language)

    def translation(self, entry: int, language: str) -> str | None:
        """Return an entry's wording in the language, or None if it has none."""
        table, own_entry = self._origins[entry]
        return table.translation(own_entry, language)

    def of_causes(self, causes: Iterable[Cause]) -> dict[str, Ranked]:
        """Return the reasons for the policy's causes by code. The first of a code stands."""
        reasons: dict[str, Ranked] = {}
        for code, unknown in causes:
            entry = self._rules.index[code]
            if unknown:
                entry = self._rules.if_missing[entry]
            reasons.setdefault(code, (self._rule_entries[entry], math.nan))
        return reasons

    def rankings(
        self, card: int, scores: Scores, rows: Sequence[int]
    ) -> Callable[[int], list[Ranked]]:
        """Return a function that gives a card's own reasons for a position in `rows`."""
        if scores.reasons is None or scores.reason_points is None:
            return lambda _: []
        numbers = self._card_entries[card]
        entries = scores.reasons.take(rows, axis=0).tolist()
        points = scores.reason_points.take(rows, axis=0).tolist()
        return lambda place: [
            (numbers[entry], cost)
            for entry, cost in zip(entries[place], points[place], strict=True)
            if entry >= 0
        ]

    def merge(
        self, causes: dict[str, Ranked], rankings: Sequence[Sequence[Ranked]], most: int
    ) -> list[Ranked]:
        """Return one application's reasons: the causes, then each card's in turn.

        Cards take turns because their points are on different scales. Rules are always given,
        even beyond `most`, and so is the first reason of each card if there are several.
        """
        merged = dict(causes)
        ranked: Iterable[Ranked | None] = rankings[0] if rankings else ()
        if len(rankings) > 1:
            ranked = chain.from_iterable(zip_longest(*rankings))
            owed = [
                reason
                for ranking in rankings
                for place, reason in enumerate(ranking)
                if place == 0 or math.isnan(reason[1])
            ]
            for reason in sorted(owed, key=lambda reason: not math.isnan(reason[1])):
                merged.setdefault(self._codes[reason[0]], reason)
        for each in ranked:
            if each and (len(merged) < most or math.isnan(each[1])):
                merged.setdefault(self._codes[each[0]], each)
        return list(merged.values())

    def _add(self, table: Wordings, entries: Sequence[tuple[str, str | None]]) -> list[int]:
        numbers = {entry: number for number, entry in reversed(list(enumerate(self._entries)))}
        for own_entry, entry in enumerate(entries):
            if entry not in numbers:
                numbers[entry] = len(self._entries)
                self._entries.append(entry)
                self._origins.append((table, own_entry))
        return [numbers[entry] for entry in entries]

    def _renamed(self, card: str, table: Wordings) -> list[tuple[str, str | None]]:
        # A code's first entry is its ordinary one.
        in_use = dict(reversed(self._entries))
        own = dict(reversed(table.entries))
        return [
            (code if in_use.get(code, own[code]) == own[code] else f"{card}.{code}", text)
            for code, text in table.entries
        ]
