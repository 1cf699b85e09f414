"""Which values of an input have the same result, found by reading one value of each kind.

The values go through the field's own rules, so replacements, valid ranges and declared markers
of missing values all show in the conditions without being interpreted a second time.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np

from scorestream.pmml.inputs import InputField, Reading
from scorestream.pmml.values import NUMERIC
from scorestream.points_tables.card import BinCondition, Range, ValueKind

Result = TypeVar("Result", bound=Hashable)

# XML cannot hold this character, so no model has the category.
_UNKNOWN_TEXT = "\0"


@dataclass(frozen=True)
class Partition(Generic[Result]):
    """Conditions that cover every value of a field between them, each with its result."""

    field: InputField
    kind: ValueKind
    conditions: dict[Result, BinCondition]
    if_missing: Result
    if_blank: Result
    if_malformed: Result
    """For text that is no category, a fraction in place of a whole number, or a non-number."""


def partition(
    field: InputField, result_of: Callable[[Reading], Result], also: Iterable[object] = ()
) -> Partition[Result]:
    """Group a field's values by result. `also` has any values that matter beyond the model's."""

    def result(value: object) -> Result:
        return result_of(field.read(value))

    also = list(also)
    conditions: dict[Result, BinCondition] = defaultdict(BinCondition)
    if field.type in NUMERIC:
        words = [word for word in field.categories if word in field.missing]
        for span, found in _merged(_spans(field, also, result)):
            known = conditions[found]
            if span.low == span.high:
                conditions[found] = replace(known, numbers=(*known.numbers, span.low))
            else:
                conditions[found] = replace(known, ranges=(*known.ranges, span))
    elif field.type == "boolean":
        words = ["true", "false"]
    else:
        words = [*field.categories, *(value for value in also if isinstance(value, str))]
    for word in dict.fromkeys(filter(str.strip, words)):
        known = conditions[result(word)]
        conditions[result(word)] = replace(known, categories=(*known.categories, word))
    if_malformed = result(_UNKNOWN_TEXT)
    if field.type not in NUMERIC:
        conditions[if_malformed] = replace(conditions[if_malformed], any_other=True)
    if_missing = result(None)
    conditions[if_missing] = replace(conditions[if_missing], missing=True)
    return Partition(field, _kind(field), dict(conditions), if_missing, result(""), if_malformed)


def _kind(field: InputField) -> ValueKind:
    if field.type == "integer":
        return "whole number"
    return "number" if field.type in NUMERIC else "text"


def _spans(
    field: InputField, also: list[object], result: Callable[[object], Result]
) -> Iterator[tuple[Range, Result]]:
    """Yield each edge, and what lies between two edges, in rising order."""
    stated = [*field.cuts, *field.special, *field.valid, *field.treatment.usual, *also]
    edges = {float(n) for n in stated if isinstance(n, int | float) and math.isfinite(n)}
    if field.type == "float":
        edges = {float(str(np.float32(edge))) for edge in edges}
    is_whole = field.type == "integer"
    found = result(None)
    for low, high in pairwise([-math.inf, *sorted(edges), math.inf]):
        # A span that holds no value of the field keeps the result of the span before it.
        if math.isfinite(low) and (low.is_integer() or not is_whole):
            found = result(low)
        if math.isfinite(low):
            yield Range(low, low, True, True), found
        if (inner := _value_between(low, high, is_whole)) is not None:
            found = result(inner)
        yield Range(low, high, False, False), found


def _value_between(low: float, high: float, is_whole: bool) -> float | None:
    if math.isinf(low) and math.isinf(high):
        return 0.0
    if math.isinf(low):
        inner = high - max(2.0, abs(high))
    elif math.isinf(high):
        inner = low + max(2.0, abs(low))
    else:
        inner = low / 2 + high / 2
    if is_whole:
        inner = float(math.floor(low) + 1 if math.isfinite(low) else math.floor(inner))
    return inner if low < inner < high else None


def _merged(spans: Iterable[tuple[Range, Result]]) -> list[tuple[Range, Result]]:
    """Join neighbours with one result, also across a single number that has another."""
    merged: list[tuple[Range, Result]] = []
    singles: list[tuple[Range, Result]] = []
    for span, found in spans:
        if len(merged) > 1 and merged[-1][0].low == merged[-1][0].high and merged[-2][1] == found:
            singles.append(merged.pop())
        if merged and merged[-1][1] == found:
            span = replace(merged.pop()[0], high=span.high, includes_high=span.includes_high)
        merged.append((span, found))
    return merged + singles
