"""The values worth proposing for each input: the nearest one in each of its bins.

Bins are told apart by scoring. Between two numbers that fare differently lies an edge, and
narrowing the gap finds it, even if it comes from a derived field or a formula.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from scorestream.pmml.inputs import VALID
from scorestream.pmml.values import NUMERIC, fold, to_value
from scorestream.scoring.approval.trials import Trials
from scorestream.scoring.description import Input
from scorestream.scoring.results import Value

# Far from any edge that the version names, numbers are tried at these distances, in units.
_DISTANCES = [4**power for power in range(16)]
_SPLITS = 16
_MOST_DECIMALS = 9
# A category of one of these names means that the value is missing.
_UNKNOWN_WORDS = {"", "missing", "unknown", "na", "n/a", "nan", "null", "special"}

Signature = bytes | None
"""All the bins and conditions that a value leads to. None if it is invalid or taken as missing."""


class Choice(NamedTuple):
    """A value for an input, and how many bins it lies from the applicant's own."""

    value: Value
    steps: int


class ChangeableField(NamedTuple):
    """An input that may be changed."""

    input: Input
    type: str
    current: Value | None
    """None if it is missing."""
    special_codes: Collection[float]
    is_joined: bool
    """Whether some of its edges may matter only once another input changes too."""


class NumberLine:
    """The round numbers that may be proposed for a field, each a whole count of its unit."""

    def __init__(self, field: ChangeableField) -> None:
        self._field = field
        cuts = [cut for cut in field.input.cuts if abs(cut) < 1e15]
        self._cuts = [cut for cut in cuts if cut not in field.special_codes]
        self._decimals = 0 if field.type == "integer" else _decimals(field.current, self._cuts)
        current = field.current
        is_quantity = isinstance(current, int | float) and current not in field.special_codes
        middle = self._cuts[len(self._cuts) // 2] if self._cuts else 0.0
        self.start = float(current) if is_quantity and current is not None else middle
        """The applicant's value, or a middling one if there is none."""

    def first_values(self) -> list[float]:
        """Return the numbers on both sides of each known edge, and a few far from all of them."""
        origin = self._count(self.start)
        counts = [0, origin, *(origin + sign * far for far in _DISTANCES for sign in (-1, 1))]
        counts += [self._count(cut) + step for cut in self._cuts for step in (-1, 0, 1)]
        values = {self.start, *self._cuts, *map(self._value, counts)}
        if self._field.type == "integer":
            values = {value for value in values if value.is_integer()}
        # Below zero lie codes, and no quantities, unless the applicant or an edge is there.
        lowest = min([0.0, self.start, *self._cuts])
        return sorted(value for value in values if value >= 0 or lowest < 0)

    def round_ones(self, values: list[float]) -> list[float]:
        """Return those of some numbers that are round, or all of them if none is."""
        return [value for value in values if value == self._value(self._count(value))] or values

    def between(self, one: float, other: float) -> list[float]:
        """Return a few evenly spaced numbers strictly between two, starting from the first."""
        first = self._count(one)
        span = self._count(other) - first
        counts = dict.fromkeys(first + span * part // _SPLITS for part in range(_SPLITS + 1))
        low, high = sorted((one, other))
        return [value for value in map(self._value, counts) if low < value < high]

    def _count(self, value: float) -> int:
        return round(min(max(value, -1e18), 1e18) * 10.0**self._decimals)

    def _value(self, count: int) -> float:
        return float(count / 10**self._decimals)


def find_choices(trials: Trials, fields: Sequence[ChangeableField]) -> dict[str, list[Choice]]:
    """Return the choices for each field, the nearest first."""
    lines = {field.input.name: NumberLine(field) for field in fields if field.type in NUMERIC}
    pending: dict[str, Sequence[Value]] = {
        field.input.name: _categories(field) for field in fields if field.type not in NUMERIC
    }
    pending |= {name: line.first_values() for name, line in lines.items()}
    seen: dict[str, dict[Value, Signature]] = {name: {} for name in pending}
    while pending:
        _try_values(trials, pending, seen)
        gaps = {name: _gaps(lines[name], seen[name]) for name in pending if name in lines}
        pending = {name: values for name, values in gaps.items() if values}
    return {
        field.input.name: _numbers(field, lines[field.input.name], seen[field.input.name])
        if field.type in NUMERIC
        else _others(field, seen[field.input.name])
        for field in fields
    }


def _try_values(
    trials: Trials, values: dict[str, Sequence[Value]], seen: dict[str, dict[Value, Signature]]
) -> None:
    changes = [(name, value) for name, its_values in values.items() for value in its_values]
    found = trials.run([{name: value} for name, value in changes])
    positions = {name: position for position, name in enumerate(trials.record)}
    states = found.states[[positions[name] for name, _ in changes], range(len(changes))]
    usable = (found.scored & (states == VALID)).tolist()
    facts = np.concatenate([found.bins, found.broken]).T.copy()
    for (name, value), is_usable, row in zip(changes, usable, facts, strict=True):
        seen[name][value] = row.tobytes() if is_usable else None


def _gaps(line: NumberLine, seen: dict[Value, Signature]) -> list[float]:
    """Return the numbers to try next, between each two neighbours that fare differently."""
    neighbours = pairwise(sorted(map(float, seen)))
    return [value for a, b in neighbours if seen[a] != seen[b] for value in line.between(a, b)]


def _numbers(
    field: ChangeableField, line: NumberLine, seen: dict[Value, Signature]
) -> list[Choice]:
    values = sorted(
        value
        for value in map(float, seen)
        if seen[value] is not None and value not in field.special_codes
    )
    runs = [line.round_ones(list(run)) for _, run in groupby(values, seen.__getitem__)]
    home = next((at for at, run in enumerate(runs) if run[-1] >= line.start), len(runs) - 1)
    choices = []
    for at, run in enumerate(runs):
        # A bin that holds a single negative number is a code such as -8.
        if len(run) == 1 and run[0] < 0 <= line.start:
            continue
        steps = max(1, abs(at - home))
        for part in _split_at(run, field.input.cuts if field.is_joined else ()):
            choices.append(Choice(min(part, key=lambda value: abs(value - line.start)), steps))
            # With another input changed too, a formula may hold only at a bin's far end.
            if field.is_joined:
                choices += [Choice(part[0], steps + 1), Choice(part[-1], steps + 1)]
    nearest: dict[Value, Choice] = {}
    for choice in sorted(choices, key=lambda c: (c.steps, abs(float(c.value) - line.start))):
        if choice.value != field.current:
            nearest.setdefault(choice.value, choice)
    return list(nearest.values())


def _split_at(values: list[float], cuts: Sequence[float]) -> Iterable[list[float]]:
    """Return sorted values in groups that lie at the same cut, or between the same two."""
    groups = groupby(values, lambda value: bisect_left(cuts, value) + bisect_right(cuts, value))
    return (list(group) for _, group in groups)


def _categories(field: ChangeableField) -> list[Value]:
    if field.type == "boolean":
        return [False, True]
    known = [text for text in field.input.categories if fold(text) not in _UNKNOWN_WORDS]
    # The last stands for all that the version does not list.
    return list(dict.fromkeys([*known, "other" if known else "provided"]))


def _others(field: ChangeableField, seen: dict[Value, Signature]) -> list[Choice]:
    choices = []
    listed = {seen[text] for text in field.input.categories if text in seen}
    for value, signature in seen.items():
        is_made_up = isinstance(value, str) and value not in field.input.categories
        is_current = fold(str(value)) == fold(str(field.current)) and field.current is not None
        if signature is not None and not is_current and not (is_made_up and signature in listed):
            choices.append(Choice(value, 1))
    return choices


def _decimals(current: Value | None, cuts: Sequence[float]) -> int:
    """Return the decimal places in which a field seems to be written, enough to part its cuts."""
    number = to_value(current, "double")
    own = _places(number) if isinstance(number, float) else 0
    narrowest = min((high - low for low, high in pairwise(cuts)), default=math.inf)
    # Cuts such as 0.5 and 2.5 lie between whole numbers.
    if (
        own == 0
        and narrowest >= 1
        and max(cuts, default=0) > 1
        and all(cut % 1 in (0, 0.5) for cut in cuts)
    ):
        return 0
    needed = 0 if narrowest >= 1 else math.ceil(-math.log10(narrowest / 2))
    written = max([own, *map(_places, cuts)])
    return min(_MOST_DECIMALS, max(needed, min(written, 2 if abs(float(number or 1)) >= 1 else 4)))


def _places(number: float) -> int:
    return next((n for n in range(_MOST_DECIMALS) if round(number, n) == number), _MOST_DECIMALS)
