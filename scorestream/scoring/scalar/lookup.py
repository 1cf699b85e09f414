"""Adding up one application's points, in a function written for the card.

Comparisons with constants run several times as fast as a loop over tables. The source holds only
numbers: names and categories are looked up in its globals, so a model's text never becomes code.
"""

import math
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from scorestream.pmml.inputs import MISSING, InputField
from scorestream.pmml.step_functions import Steps, probes
from scorestream.pmml.values import Strings
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.inputs.records import Record
from scorestream.scoring.results import Result

Cell = tuple[float, int]
"""Points, and a number that orders the cell among those that give a reason; 0 if it gives none."""
RowFunction = Callable[[Record], Result | None]

_EXACT = 2.0**53
# CPython compares integers of up to 30 bits without a call.
_SMALL_INT = 2**30 - 1
# Past these, writing the comparisons out would cost more time than it is likely to save.
_MOST_WRITTEN_EDGES = 32
_MOST_WRITTEN_STEPS = 400
_MOST_NAMES = 10_000
UNSETTLED: Cell = (math.nan, 0)


class Step:
    """Finds the cell for one feature."""

    def __init__(
        self, field: InputField, strings: Strings, steps: Steps, cell: Callable[[int, bool], Cell]
    ) -> None:
        self.field, self._strings, self._steps, self._cell = field, strings, steps, cell
        low, high = max(field.plain.low, -_EXACT), min(field.plain.high, _EXACT)
        limits = [low, math.nextafter(high, math.inf), *probes(field.special)[1:-1].tolist()]
        self.edges = sorted({*steps.edges, *limits}) if field.type in ("double", "integer") else []
        self._cells: list[Cell | None] = [None]
        for start in self.edges:
            plain = low <= start <= high and start not in field.special
            found = steps.results[bisect_right(steps.edges, start)]
            self._cells.append(cell(found, False) if plain else None)
        self.known = {text: self._read(text) for text in field.categories}
        self.missing = self._read(None)
        self._truths = self._read(False), self._read(True)

    def at(self, number: float) -> Cell | None:
        """Return the cell of a number, unless the field does not take it as it is."""
        return self._cells[bisect_right(self.edges, number)]

    def find(self, value: Any) -> Cell:
        """Return the cell of any value."""
        kind = type(value)
        if kind is int or (kind is float and self.field.type == "double"):
            return self.at(value) or self._read(value)
        if kind is str and value in self.known:
            return self.known[value]
        if kind is bool:
            return self._truths[bool(value)]
        return self.missing if value is None else self._read(value)

    def _read(self, received: Any) -> Cell:
        value, state, _, error = self.field.read(received)
        if error:
            return UNSETTLED
        if value is None:
            return self._cell(self._steps.missing, True)
        position = bisect_right(self._steps.edges, Strings(self._strings).code(value))
        return self._cell(self._steps.results[position], state == MISSING)


class Completer:
    """Gives an application that lacks a key every field, under its exact name."""

    def __init__(self, engine: CompiledModel) -> None:
        self._names = engine.reader.names
        self._own = {field.name for field in engine.document.inputs}
        self._blank = dict.fromkeys(engine.lines)
        self._exact_or_foreign = set(engine.lines)

    def score(self, function: RowFunction, features: Record) -> Result | None:
        if not self._exact_or_foreign.issuperset(features):
            if aliases := self._names.aliases(features):
                features = self._names.renamed(features, aliases)
            elif len(self._exact_or_foreign) < _MOST_NAMES:
                self._exact_or_foreign.update(features)
        if self._own.isdisjoint(features):
            return None
        return function({**self._blank, **features})


def undecided(features: Record) -> None:
    """Leave every application to the batch path."""


def write_function(
    initial: float,
    steps: Sequence[Step | Callable[[Record], Cell]],
    decide: Callable[[float, list[int]], Result | None],
    completer: Completer,
) -> RowFunction:
    """Return a function that hands `decide` an application's total and its cells' ranks.

    An application that lacks a key goes to the completer.
    """
    names: dict[str, Any] = {"decide": decide, "incomplete": completer.score}
    names |= {"inf": math.inf, "nan": math.nan}
    body = []
    for n, step in enumerate(steps):
        if not isinstance(step, Step):
            names[f"compute{n}"] = step
            body += _looking_up(f"compute{n}(features)")
            continue
        names[f"name{n}"] = sys.intern(step.field.name)
        names |= {f"find{n}": step.find, f"known{n}": step.known}
        body += [f"value = features[name{n}]", *_step_lines(n, step)]
    source = [
        "def score(features):",
        f" total, found = {float(initial)!r}, []",
        " try:",
        *_indented(body, 2),
        " except KeyError: return incomplete(score, features)",
        " return decide(total, found)",
    ]
    exec(compile("\n".join(source), "<scorecard>", "exec"), names)
    function: RowFunction = names["score"]
    return function


def _step_lines(n: int, step: Step) -> Iterator[str]:
    cases: dict[str, list[str]] = {}
    otherwise = _looking_up(f"find{n}(value)")
    if n < _MOST_WRITTEN_STEPS and 0 < len(step.edges) <= _MOST_WRITTEN_EDGES:
        whole = {math.ceil(edge) for edge in step.edges if abs(edge) < _SMALL_INT}
        kinds: dict[str, Sequence[float]] = {"int": sorted({-_SMALL_INT, *whole, _SMALL_INT})}
        if step.field.type == "double":
            kinds["float"] = [float(edge) for edge in step.edges]
        for kind, edges in kinds.items():
            # NaN is below no edge, so it ends up in the last stretch.
            cells = [None, *map(step.at, edges[:-1]), None]
            leaves = [_adding(cell) if cell else otherwise for cell in cells]
            cases[f"type(value) is {kind}"] = _search(edges, leaves)
        cases["value is None"] = _adding(step.missing)
    elif step.known:
        cases[f"type(value) is str and value in known{n}"] = _looking_up(f"known{n}[value]")
    for position, (condition, lines) in enumerate([*cases.items(), ("True", otherwise)]):
        yield f"{'elif' if position else 'if'} {condition}:"
        yield from _indented(lines)


def _search(edges: Sequence[float], leaves: Sequence[list[str]]) -> list[str]:
    """Return a binary search that runs the leaf of the stretch in which `value` lies."""
    if not edges:
        return leaves[0]
    middle = len(edges) // 2
    below = _search(edges[:middle], leaves[: middle + 1])
    above = _search(edges[middle + 1 :], leaves[middle + 1 :])
    return [f"if value < {edges[middle]!r}:", *_indented(below), "else:", *_indented(above)]


def _looking_up(cell: str) -> list[str]:
    return [f"points, rank = {cell}", "total += points", "if rank: found.append(rank)"]


def _adding(cell: Cell) -> list[str]:
    points, rank = cell
    return [f"total += {float(points)!r}", *([f"found.append({int(rank)})"] if rank else [])]


def _indented(lines: list[str], depth: int = 1) -> list[str]:
    return [" " * depth + line for line in lines]
