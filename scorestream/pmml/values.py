"""PMML's data types, and how values of each are held in a column.

Every value is a float64. NaN is missing, a boolean is 1 or 0, a date is a count, and a string is
its code in a `Strings`. So one set of operations serves all types, and three-valued logic too.
"""

import math
import numbers
import re
import struct
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from scorestream.pmml.dates import COUNT_TYPES, TEMPORAL, to_count, to_iso

Column = NDArray[np.float64]
Mask = NDArray[np.bool_]
Value = float | str
Plain = bool | int | float | str | None
"""A value as Python and JSON know it."""

TYPES = ("string", "integer", "float", "double", "boolean", *TEMPORAL)
NUMERIC = frozenset({"integer", "float", "double"})
NUMBER_PATTERN = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"

_NUMBER = re.compile(NUMBER_PATTERN)
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE | re.ASCII)
_BOOLEANS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_SINGLE = struct.Struct("f")


class Strings:
    """Numbers each distinct string. A batch extends a copy of its model's table."""

    def __init__(self, base: "Strings | None" = None) -> None:
        self._base = base
        self._first = len(base._texts) if base else 0
        self._codes: dict[str, float] = {}
        self._texts: list[str] = []

    def code(self, value: Value | None) -> float:
        """Return a value as a column holds it."""
        if not isinstance(value, str):
            return math.nan if value is None else value
        if self._base and value in self._base._codes:
            return self._base._codes[value]
        if value not in self._codes:
            self._codes[value] = float(self._first + len(self._texts))
            self._texts.append(value)
        return self._codes[value]

    def text(self, code: float) -> str:
        """Return the string that has this code."""
        if self._base and code < self._first:
            return self._base.text(code)
        return self._texts[int(code) - self._first]

    def plain(self, value: float, data_type: str) -> Plain:
        """Return a column's value as Python and JSON know it."""
        if not math.isfinite(value):
            return None
        if data_type == "string":
            return self.text(value)
        if data_type == "boolean":
            return bool(value)
        if data_type in TEMPORAL:
            return to_iso(value, data_type)
        return int(value) if data_type == "integer" else float(value)


def fold(text: str) -> str:
    """Return the text apart from letter case, surrounding space and how accents are composed."""
    return unicodedata.normalize("NFC", text.strip().casefold())


def by_folded(texts: Iterable[str]) -> dict[str, str]:
    """Map each folded text to its spelling, leaving out those that have two."""
    spellings: dict[str, set[str]] = {}
    for text in texts:
        spellings.setdefault(fold(text), set()).add(text)
    return {key: found.pop() for key, found in spellings.items() if len(found) == 1}


def single(value: float) -> float:
    """Return the nearest 32-bit float."""
    try:
        return float(_SINGLE.unpack(_SINGLE.pack(value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


def to_value(received: object, data_type: str) -> Value | None:
    """Return what was received as a value of this type, or None if it is not one."""
    if isinstance(received, bool | np.bool_):
        if data_type == "string":
            return "true" if received else "false"
        return float(received) if data_type == "boolean" else None
    if data_type == "string":
        return _to_string(received)
    if data_type == "boolean" and isinstance(received, str) and fold(received) in _BOOLEANS:
        return _BOOLEANS[fold(received)]
    value = _to_number(received)
    if data_type in TEMPORAL:
        is_count = data_type in COUNT_TYPES and value.is_integer()
        return value if is_count else to_count(received, data_type)
    if data_type == "float":
        value = single(value)
    if not math.isfinite(value) or (data_type == "integer" and not value.is_integer()):
        return None
    return None if data_type == "boolean" and value not in (0, 1) else value


def to_literal(text: str, data_type: str) -> Value | None:
    """Return a value written in a model. It may be infinite, or a fraction beside an integer."""
    if data_type in NUMERIC and _INFINITY.fullmatch(text.strip()):
        return float(text)
    if data_type not in NUMERIC:
        return to_value(text, data_type)
    value = _to_number(text)
    if math.isnan(value):
        return None
    return single(value) if data_type == "float" else value


def show(value: Value) -> str:
    """Return a value as a label shows it."""
    return value if isinstance(value, str) else repr(float(value) + 0.0).removesuffix(".0")


def _to_number(received: object) -> float:
    if isinstance(received, str):
        return float(text) if _NUMBER.fullmatch(text := received.strip()) else math.nan
    if not isinstance(received, float | int | Decimal | numbers.Real):
        return math.nan
    try:
        return float(received)
    except (OverflowError, ValueError):
        return math.nan


def _to_string(received: object) -> str | None:
    if isinstance(received, str):
        return received
    value = _to_number(received)
    if not value.is_integer():
        return None
    return str(received if isinstance(received, int | np.integer) else int(value))
