"""Gaps, overlaps and unreachable attributes, found by trying a value from every interval."""

import math
import sys
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from scorestream.pmml.dates import TEMPORAL, to_iso
from scorestream.pmml.expressions import Expression, Field, InputReference
from scorestream.pmml.inputs import InputField
from scorestream.pmml.models.base import Predictor
from scorestream.pmml.models.scorecard import CardCharacteristic, Scorecard
from scorestream.pmml.models.segmentation import Segmentation
from scorestream.pmml.predicates import Always, Predicate, Test
from scorestream.pmml.step_functions import probes
from scorestream.pmml.values import NUMERIC, Mask, Strings, show
from scorestream.scoring.checks.findings import Finding, Severity
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.reasons.wording import truncated_list

# Predicates times combinations of values, past which a characteristic is not examined.
_MAX_TRIALS = 50_000_000
_UNLISTED = "\0"

Conditions = Sequence[tuple[Predicate, bool]]
"""What the segments that lead to a model say is true, and what they say is not."""


class Case(NamedTuple):
    """Values that no predicate tells apart: one of them, and words for where they start and end."""

    value: float
    start: str
    end: str | None = None


class Trial:
    """Which predicates hold for each combination of the values that their fields can take."""

    def __init__(
        self, predicates: Sequence[Predicate], conditions: Conditions, strings: Strings
    ) -> None:
        own = {test.operand: None for predicate in predicates for test in predicate.tests()}
        conditions = [c for c in conditions if all(t.operand in own for t in c[0].tests())]
        literals: dict[Expression, set[float]] = {operand: set() for operand in own}
        for predicate in (*predicates, *(condition for condition, _ in conditions)):
            for test in predicate.tests():
                literals[test.operand].update(test.values)
        self._cases = {o: _cases(o, values, Strings(strings)) for o, values in literals.items()}
        self._shape = [len(cases) for cases in self._cases.values()]
        size = self.size = math.prod(self._shape)
        self.made = 0 < size * len(predicates) <= _MAX_TRIALS and len(own) < 32
        if not self.made:
            return
        grids = np.meshgrid(*([c.value for c in cs] for cs in self._cases.values()), indexing="ij")
        columns = {operand: grid.ravel() for operand, grid in zip(own, grids, strict=True)}
        self.possible = np.ones(size, bool)
        for condition, holds in conditions:
            self.possible &= (condition.truth(columns, size) == 1) == holds
        self.holds = np.array([p.truth(columns, size) == 1 for p in predicates]) & self.possible
        self.gaps = self.possible & ~self.holds.any(axis=0)

    @property
    def gap_severity(self) -> Severity:
        """A hole between two ranges is a slip. Missing or extreme values may be left on purpose."""
        if len(self._cases) != 1:
            return "warning"
        in_range = np.array([case.end is not None for case in next(iter(self._cases.values()))])
        matched = np.flatnonzero(in_range & self.holds.any(axis=0))
        between = slice(matched[0], matched[-1]) if len(matched) else slice(0)
        return "defect" if self.gaps[between].any() else "warning"

    def describe(self, chosen: Mask) -> str:
        """Return the chosen values in words, or for several fields one example."""
        names = [o.name if isinstance(o, Field) else "" for o in self._cases]
        if len(names) != 1:
            at = np.unravel_index(chosen.argmax(), self._shape or [1])
            example = (
                _words([cases[i]]) for cases, i in zip(self._cases.values(), at, strict=False)
            )
            return " with ".join(map(" ".join, zip(names, example, strict=True))) or "anyone"
        pairs = zip(chosen.tolist(), *self._cases.values(), strict=True)
        runs = groupby(pairs, lambda pair: pair[0] and (pair[1].end is not None or pair[1].start))
        intervals = [_words([case for _, case in run]) for key, run in runs if key]
        return f"{names[0]} {truncated_list(intervals)}"


def check_coverage(engine: CompiledModel) -> Iterator[Finding]:
    """Yield what would leave applicants unscored, or scored by an unintended attribute."""
    names = {factor.characteristic: factor.name for factor in engine.factors}
    strings = engine.document.names.strings
    for model, conditions in _models(engine.document.model, []):
        if isinstance(model, Segmentation):
            trial = Trial([segment.predicate for segment in model.segments], conditions, strings)
            if trial.made and trial.gaps.any():
                message = f"a gap: no segment takes {trial.describe(trial.gaps)}"
                fix = "Such an application is an error; end with a segment whose predicate is True"
                yield Finding(trial.gap_severity, "gap", model.place, message, fix)
        for item in model.characteristics if isinstance(model, Scorecard) else ():
            trial = Trial(
                [attribute.predicate for attribute in item.attributes], conditions, strings
            )
            yield from _attributes(item, names.get(item) or item.name or "Characteristic", trial)


def _models(model: Predictor, conditions: Conditions) -> Iterator[tuple[Predictor, Conditions]]:
    yield model, conditions
    if isinstance(model, Segmentation):
        for segment in model.segments:
            yield from _models(segment.model, [*conditions, (segment.predicate, True)])
            if model.method == "selectFirst":
                conditions = [*conditions, (segment.predicate, False)]


def _attributes(item: CardCharacteristic, name: str, trial: Trial) -> Iterator[Finding]:
    place = f"{name}, line {item.line}"
    if not trial.made:
        if trial.size:
            message = "its gaps and overlaps were not examined, as it tests too many values"
            yield Finding("warning", "not_examined", place, message, "Test it with --expect")
        return
    if trial.gaps.any():
        message = f"a gap: no attribute matches {trial.describe(trial.gaps)}"
        fix = "Such an application is an error, and gets no score; add an attribute for it"
        yield Finding(trial.gap_severity, "gap", place, message, fix)
    taken, banded, overlaps = (np.zeros_like(trial.gaps) for _ in range(3))
    for attribute, label, holds in zip(item.attributes, item.labels, trial.holds, strict=True):
        if (holds & ~taken).any():
            overlaps |= holds & banded & (not _is_catch_all(attribute.predicate))
        elif holds.any() and not _is_catch_all(attribute.predicate):
            message = f"the attribute ({label}) can never match: an earlier one takes its values"
            fix = "Move it before the attribute that covers them"
            yield Finding("defect", "unreachable", f"{name}, line {attribute.line}", message, fix)
        elif not _is_fallback(attribute.predicate):
            message = f"the attribute ({label}) can never match: no valid value meets it"
            fix = "Correct it, or the field's declaration"
            yield Finding("warning", "unreachable", f"{name}, line {attribute.line}", message, fix)
        taken |= holds
        if not _is_special_code(attribute.predicate):
            banded |= holds
    if overlaps.any():
        message = f"attributes overlap for {trial.describe(overlaps)}"
        fix = "The first in the file wins; check that this is meant"
        yield Finding("warning", "overlap", place, message, fix)


def _is_catch_all(predicate: Predicate) -> bool:
    if isinstance(predicate, Always):
        return predicate.holds
    return isinstance(predicate, Test) and predicate.operator == "isNotMissing"


def _is_fallback(predicate: Predicate) -> bool:
    """Exporters write these for every field, needed or not."""
    missing = isinstance(predicate, Test) and predicate.operator == "isMissing"
    return missing or _is_catch_all(predicate)


def _is_special_code(predicate: Predicate) -> bool:
    """Listed numbers are put before the band that holds them on purpose."""
    return (
        isinstance(predicate, Test)
        and predicate.operand.type in NUMERIC
        and predicate.operator in ("equal", "isIn")
    )


def _words(cases: Sequence[Case]) -> str:
    start = cases[0].start
    end = cases[-1].end or ""
    if start.startswith(">=") and start[1:] == end[1:]:
        return start[1:]
    return " and ".join(filter(None, (start, end))) or "of any value"


def _cases(operand: Expression, literals: set[float], strings: Strings) -> list[Case]:
    if isinstance(operand, InputReference):
        return _input_cases(operand.field, literals, strings)
    outcomes = {0.0, 1.0} if operand.type == "boolean" else operand.outcomes()
    if outcomes is not None:
        values = sorted(value for value in outcomes if not math.isnan(value))
        return [Case(value, f"= {strings.plain(value, operand.type)}") for value in values]
    return _intervals(literals, operand.type) if operand.type in NUMERIC else []


def _input_cases(field: InputField, literals: set[float], strings: Strings) -> list[Case]:
    received: list[tuple[object, Case]]
    if field.type in NUMERIC:
        margins = [end for ends in (*field.intervals, field.treatment.usual) for end in ends]
        declared = [*margins, *field.special, *map(float, field.valid)]
        received = [(c.value, c) for c in _intervals({*literals, *declared}, field.type)]
    elif field.type in TEMPORAL:
        margins = [end for ends in field.intervals for end in ends]
        received = [
            (strings.plain(case.value, field.type), case)
            for case in _intervals({*literals, *margins}, field.type)
            if strings.plain(case.value, field.type)
        ]
    elif field.type == "boolean":
        received = [(value, Case(0, f"= {str(value).lower()}")) for value in (False, True)]
    else:
        received = [(text, Case(0, f'= "{text}"')) for text in field.categories]
    received += [(_UNLISTED, Case(0, "of any other value")), (None, Case(0, "when missing"))]
    cases = []
    for value, case in received:
        reading = field.read(value)
        if not reading.error and (reading.value is not None or value is None):
            cases.append(case._replace(value=strings.code(reading.value)))
    return cases


def _intervals(literals: set[float], data_type: str) -> list[Case]:
    """A case for each interval between the literals that holds a value of the type."""
    finite = {value for value in literals if math.isfinite(value)}
    starts = [-sys.float_info.max, *probes(finite)[1:-1].tolist()]

    def edge(at: float, closed: str, open_: str) -> str:
        before = math.nextafter(at, -math.inf)
        symbol, value = (open_, before) if before in finite else (closed, at)
        return f"{symbol} {to_iso(value, data_type) if data_type in TEMPORAL else show(value)}"

    cases = []
    for start, end in zip(starts, [*starts[1:], math.inf], strict=True):
        value = float(math.ceil(start)) if data_type == "integer" else start
        if data_type in TEMPORAL:
            # The calendar has a beginning, so the first interval is tried at its end.
            value = float(math.ceil(start) if start > starts[0] else math.ceil(min(end, 2**31)) - 1)
        if data_type == "float":
            nearest = np.float32(max(start, -3e38))
            value = float(nearest if float(nearest) >= start else np.nextafter(nearest, np.inf))
        if value < end:
            low = "" if start == starts[0] else edge(start, ">=", ">")
            cases.append(Case(value, low, "" if end == math.inf else edge(end, "<", "<=")))
    return cases
