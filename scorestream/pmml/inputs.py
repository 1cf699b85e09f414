"""An input field: what its DataField calls valid, and what its MiningField does about the rest."""

import math
import re
import sys
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scorestream.errors import InvalidApplication
from scorestream.pmml import xml
from scorestream.pmml.dates import TEMPORAL
from scorestream.pmml.values import NUMERIC, TYPES, Value, by_folded, fold, to_literal, to_value
from scorestream.pmml.xml import Children, Element, refuse

VALID, MISSING, INVALID = range(3)

_CLOSURES = ("openOpen", "openClosed", "closedOpen", "closedClosed")
_WANTED = {
    **dict.fromkeys(TEMPORAL, "a date such as 2031-12-31, or a time such as 2031-12-31T23:59:00"),
    "date": "a date with the year first, such as 2031-12-31",
    "time": "a time such as 23:59:00",
    "timeSeconds": "a time such as 23:59:00, or a number of seconds",
    "string": "text",
    "integer": "a whole number",
    "boolean": "true or false",
}
_WHOLE_WITH_POINT = re.compile(r"\s*(-?[0-9]+)\.0+\s*")


class Interval(NamedTuple):
    """The least and the greatest number within an interval."""

    low: float
    high: float


class Reading(NamedTuple):
    """What a field made of a feature. A value of None is missing."""

    value: Value | None
    state: int = VALID
    note: str | None = None
    error: InvalidApplication | None = None


@dataclass(frozen=True)
class Treatment:
    """A MiningField's handling of missing, invalid and outlying values."""

    invalid: str = "returnInvalid"
    invalid_replacement: Value | None = None
    missing_replacement: Value | None = None
    required: bool = False
    outliers: str = "asIs"
    usual: Interval = Interval(-math.inf, math.inf)  # noqa: RUF009


@dataclass(eq=False)
class InputField:
    """Turns a feature, as received, into a value of the field's type."""

    name: str
    type: str
    ordinal: bool = False
    valid: dict[Value, None] = field(default_factory=dict)
    """In declared order."""
    invalid: set[Value] = field(default_factory=set)
    missing: set[Value] = field(default_factory=set)
    intervals: list[Interval] = field(default_factory=list)
    treatment: Treatment = Treatment()
    mentioned: dict[str, None] = field(default_factory=dict)
    """The strings with which the model compares the field. Complete once the file is read."""
    cuts: set[float] = field(default_factory=set)
    """The numbers with which the model compares the field. Complete once the file is read."""
    tidies: bool = True
    """Whether blank text is missing, "1.0" and "1" are one code, and a 32-bit float is its
    shortest decimal. Versions that were approved without these rules go on without them."""

    def read(self, received: object) -> Reading:
        """Apply every rule for one value. All faster paths defer to this."""
        if _is_null(received):
            return self._missing(MISSING, None)
        received, note = self._respelt(received)
        if self._is_blank(received):
            return self._missing(MISSING, "blank, so treated as missing")
        value = to_value(received, self.type)
        if value in self.missing or (isinstance(received, str) and received in self.missing):
            return self._missing(MISSING, "the model declares this value missing")
        if value is None or not self._is_valid(value):
            return self._invalid(value)
        if self.type in TEMPORAL:
            return self._usual(value, note)
        if isinstance(received, str) != (self.type == "string") and self.type != "boolean":
            note = note or ("read as text" if self.type == "string" else "read as a number")
        elif self.type == "boolean" and not isinstance(received, bool):
            note = "read as true or false"
        return self._usual(value, note)

    def identity(self, received: object) -> object:
        """Return something equal for two spellings of one value, before any treatment."""
        received, _ = self._respelt(received)
        if _is_null(received) or self._is_blank(received):
            return None
        value = to_value(received, "double" if self.type in NUMERIC else self.type)
        return (type(received), received) if value is None else value

    @cached_property
    def categories(self) -> dict[str, None]:
        """Every string that means something to this field."""
        declared = [*self.valid, *sorted(self.invalid | self.missing, key=str)]
        return {value: None for value in declared if isinstance(value, str)} | self.mentioned

    @cached_property
    def plain(self) -> Interval:
        """Numbers in here are taken as they are, unless they are among `special`."""
        if self.valid and not self.intervals:
            return Interval(math.inf, -math.inf)
        largest = 3.4e38 if self.type == "float" else sys.float_info.max
        ranges = [Interval(-largest, largest), self.treatment.usual, *self.intervals[:1]]
        return Interval(max(low for low, _ in ranges), min(high for _, high in ranges))

    @cached_property
    def special(self) -> list[float]:
        """The numbers that are declared missing or invalid."""
        return sorted(value for value in self.missing | self.invalid if isinstance(value, float))

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return by_folded(self.categories)

    @cached_property
    def _whole_numbers(self) -> dict[str, str]:
        """The categories that are written like 1.0, by their whole number."""
        matches = filter(None, map(_WHOLE_WITH_POINT.fullmatch, self.categories))
        return {match[1]: match[0] for match in matches}

    def _respelt(self, received: object) -> tuple[object, str | None]:
        """Return a value as the model would spell it, with a note if that differs."""
        if isinstance(received, str) and received in self.categories:
            return received, None
        if isinstance(received, str) and fold(received) in self._spellings:
            return self._spellings[fold(received)], "matched apart from letter case and space"
        if isinstance(received, float) and repr(received) in self.categories:
            return repr(received), None
        if self.type == "string" and isinstance(received, bool | np.bool_):
            # A spreadsheet has TRUE, and pandas True.
            text = "true" if received else "false"
            return self._spellings.get(text, text), "read as text"
        if self.tidies and self.type == "string" and (code := self._as_code(received)):
            return code, "matched as the same number"
        if self.tidies and self.type != "float" and isinstance(received, np.float32):
            return float(str(received)), None
        return received, None

    def _as_code(self, received: object) -> str | None:
        """Return the category that differs from a whole number only by a point and zeros."""
        text = to_value(received, "string")
        if not isinstance(text, str) or text in self.categories:
            return None
        whole = match[1] if (match := _WHOLE_WITH_POINT.fullmatch(text)) else text.strip()
        return whole if whole in self.categories else self._whole_numbers.get(whole)

    def _is_blank(self, received: object) -> bool:
        if not isinstance(received, str) or received.strip():
            return False
        return self.type != "string" or (self.tidies and received not in self.categories)

    def _is_valid(self, value: Value) -> bool:
        if value in self.invalid:
            return False
        if value in self.valid or not (self.valid or self.intervals):
            return True
        return isinstance(value, float) and any(a <= value <= b for a, b in self.intervals)

    def _usual(self, value: Value, note: str | None) -> Reading:
        low, high = self.treatment.usual
        if isinstance(value, str) or low <= value <= high:
            return Reading(value, VALID, note)
        if self.treatment.outliers == "asMissingValues":
            return self._missing(MISSING, "an outlier, so treated as missing")
        return Reading(min(max(value, low), high), VALID, "an outlier, so moved to the limit")

    def _missing(self, state: int, note: str | None) -> Reading:
        if self.treatment.required:
            error = InvalidApplication("missing_value", self.name, f"{self.name} is required")
            return Reading(None, state, note, error)
        if self.treatment.missing_replacement is not None:
            note = f"{note or 'missing'}; the model's replacement was used"
        return Reading(self.treatment.missing_replacement, state, note)

    def _invalid(self, value: Value | None) -> Reading:
        treatment = self.treatment
        if treatment.invalid == "asMissing":
            return self._missing(INVALID, "invalid, so treated as missing")
        if treatment.invalid == "asValue":
            note = "invalid; the model's replacement was used"
            return Reading(treatment.invalid_replacement, INVALID, note)
        if treatment.invalid == "asIs" and value is not None:
            return Reading(value, INVALID, "outside the model's valid values, and used as it is")
        if value is None:
            problem = f"must be {_WANTED.get(self.type, 'a number')}"
        elif self.intervals:
            problem = "is outside the range that the model accepts"
        else:
            problem = "is not one of the values that the model accepts"
        error = InvalidApplication("invalid_value", self.name, f"{self.name} {problem}")
        return Reading(None, INVALID, None, error)


def read_input(data_field: Element, mining_field: Element) -> InputField:
    """Return the input that a DataField and the outermost MiningField declare together."""
    # Some exporters of PMML 3 leave the type out.
    usual_type = {"continuous": "double", "categorical": "string", "ordinal": "string"}
    data_type = xml.choice(
        data_field, "dataType", TYPES, usual_type.get(data_field.get("optype", ""), "")
    )
    ordinal = mining_field.get("optype", data_field.get("optype")) == "ordinal"
    result = InputField(xml.text(data_field, "name"), data_type, ordinal)
    result.treatment = read_treatment(mining_field, data_type)
    children = Children(data_field, "Value", "Interval")
    if data_type in NUMERIC or data_type in TEMPORAL:
        for item in children.all("Interval"):
            result.intervals.append(read_interval(item, data_type))
            result.cuts.update(margins(item, data_type))
    for item in children.all("Value"):
        written = xml.text(item, "value")
        kind = xml.choice(item, "property", ("valid", "invalid", "missing"), "valid")
        if kind == "valid":
            result.valid[literal(item, written, data_type)] = None
        else:
            value = to_value(written, data_type)
            values = result.missing if kind == "missing" else result.invalid
            values.add(written if value is None else value)
    return result


def read_treatment(element: Element, data_type: str) -> Treatment:
    """Return what a MiningField says."""
    invalid_methods = ("returnInvalid", "asIs", "asMissing", "asValue")
    invalid = xml.choice(element, "invalidValueTreatment", invalid_methods, "returnInvalid")
    outliers = xml.choice(
        element, "outliers", ("asIs", "asMissingValues", "asExtremeValues"), "asIs"
    )
    usual = Treatment.usual
    if outliers != "asIs" and data_type in NUMERIC:
        usual = _margins(element, "lowValue", "highValue", data_type)
    if invalid == "asValue":
        xml.text(element, "invalidValueReplacement")
    invalid_replacement, missing_replacement = (
        None if written is None else literal(element, written, data_type)
        for written in map(element.get, ("invalidValueReplacement", "missingValueReplacement"))
    )
    required = element.get("missingValueTreatment") == "returnInvalid"
    return Treatment(invalid, invalid_replacement, missing_replacement, required, outliers, usual)


def read_interval(element: Element, data_type: str) -> Interval:
    """Return an Interval element with its open ends closed."""
    closure = xml.choice(element, "closure", _CLOSURES)
    low, high = margins(element, data_type)
    if closure.startswith("open") and math.isfinite(low):
        low = math.nextafter(low, math.inf)
    if closure.endswith("Open") and math.isfinite(high):
        high = math.nextafter(high, -math.inf)
    return Interval(low, high)


def margins(element: Element, data_type: str) -> Interval:
    """Return an Interval element's margins as they are written."""
    return _margins(element, "leftMargin", "rightMargin", data_type)


def literal(element: Element, written: str, data_type: str) -> Value:
    """Return a value written in the file, or refuse it if it is not of this type."""
    value = to_literal(written, data_type)
    if value is None:
        raise refuse(element, f'"{written}" is not of the type {data_type}')
    return value


def _is_null(received: object) -> bool:
    """None, NaN, or the NA or NaT that a row of a pandas frame holds."""
    if isinstance(received, float | np.floating):
        return bool(received != received)
    return received is None or type(received).__name__ in ("NAType", "NaTType")


def _margins(element: Element, left: str, right: str, data_type: str) -> Interval:
    low = (
        literal(element, xml.text(element, left), data_type)
        if left in element.attrib
        else -math.inf
    )
    high = (
        literal(element, xml.text(element, right), data_type)
        if right in element.attrib
        else math.inf
    )
    return Interval(float(low), float(high))
