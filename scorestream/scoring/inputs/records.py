"""Applications as columns of values, each read by the rules of its field.

Ordinary values are converted in bulk. Any other is handed to `InputField.read`, once for each
distinct value, so an awkward row costs only itself.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, count, repeat
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from scorestream.errors import InvalidApplication
from scorestream.pmml.inputs import InputField, Reading
from scorestream.pmml.step_functions import Indexes
from scorestream.pmml.values import NUMERIC, Column, Strings, by_folded, fold, singles, to_value

Record = Mapping[str, Any]

# Records are read in blocks of about this many values. A block stays in the processor's cache,
# and one that has an absent key or a number as text slows no other.
_BLOCK_VALUES = 5000
_UNKNOWN = np.inf
_NUMBERS = list[float | None]


@dataclass
class Features:
    """A line per field and a column per application."""

    values: Column
    states: NDArray[np.uint8]
    strings: Strings
    errors: dict[int, InvalidApplication] = field(default_factory=dict)


class FieldNames:
    """Which of some fields a feature's name means."""

    def __init__(self, names: Iterable[str]) -> None:
        self.exact = frozenset(names)
        self._spellings = by_folded(self.exact)

    def meaning(self, name: object) -> str | None:
        """Return the field of this name, or the only one apart from letter case and space."""
        if not isinstance(name, str):
            return None
        return name if name in self.exact else self._spellings.get(fold(name))

    def aliases(self, names: Iterable[str]) -> dict[str, str]:
        """Return the field for each name that means one without being its exact name."""
        others = set(names) - self.exact
        return {name: meant for name in others if (meant := self.meaning(name)) is not None}

    def renamed(self, record: Record, aliases: Mapping[str, str] | None = None) -> Record:
        """Return the record with its fields under their exact names. An exact name wins."""
        aliases = self.aliases(record) if aliases is None else aliases
        found: dict[str, Any] = {}
        for alias in filter(aliases.__contains__, record):
            if (name := aliases[alias]) not in record:
                value = record[alias]
                if (first := found.setdefault(name, value)) is not value and first != value:
                    problem = f"{name} is given twice, in different letter case or spacing"
                    raise InvalidApplication("ambiguous_field", name, problem)
        return {**record, **found} if found else record


class FeatureReader:
    """Reads the given fields. Lines are in the same order."""

    def __init__(
        self, fields: Sequence[InputField], strings: Strings, own: Collection[str]
    ) -> None:
        self.fields, self._strings, self._own = fields, strings, frozenset(own)
        self.names = FieldNames(item.name for item in fields)
        self._numeric = [line for line, item in enumerate(fields) if item.type in NUMERIC]
        self._codes = {
            line: self._ordinary_values(item)
            for line, item in enumerate(fields)
            if item.type not in NUMERIC
        }
        self._names = [[fields[line].name for line in of] for of in (self._numeric, self._codes)]
        self._block = max(32, _BLOCK_VALUES // max(1, len(fields)))
        limits = [item.plain if item.type in NUMERIC else (-1, 2**53) for item in fields]
        self._low, self._high = np.array(limits, float).reshape(-1, 2).T[:, :, None]
        self._singles = [line for line, item in enumerate(fields) if item.type == "float"]
        self._integers = [line for line, item in enumerate(fields) if item.type == "integer"]
        self._special = [
            (line, fields[line].special) for line in self._numeric if fields[line].special
        ]
        absent = [(line, item.read(None)) for line, item in enumerate(fields)]
        self._if_missing = [(line, r) for line, r in absent if r.error or r.value is not None]
        for _, reading in self._if_missing:
            strings.code(reading.value)

    def blank(self, size: int) -> Features:
        """Return features for a caller to fill and then `settle`."""
        shape = len(self.fields), size
        return Features(np.empty(shape), np.zeros(shape, np.uint8), Strings(self._strings))

    def read(self, records: Sequence[Record], keys: Collection[str] | None = None) -> Features:
        """Read decoded JSON objects. `keys` is the union of their names, if it is at hand."""
        features, records = self.blank(len(records)), list(records)
        names = self._as_spelt(records[0] if records else {})
        aliases = None if keys is None else self.names.aliases(keys)
        for start in range(0, len(records), self._block):
            rows = slice(start, start + self._block)
            try:
                numbers, coded = (_all(records[rows], group) for group in names)
            except KeyError:
                block = records[rows] = self._renamed(
                    records[rows], aliases, start, features.errors
                )
                numbers, coded = (_any(block, group) for group in names)
            if numbers:
                features.values[self._numeric, rows] = _floats(numbers).reshape(-1, len(names[0])).T
            for offset, (line, codes) in enumerate(self._codes.items()):
                features.values[line, rows] = _coded(coded[offset :: len(self._codes)], codes)
        for line, unusual in self.settle(features):
            name = self.fields[line].name
            received = [records[row].get(name) for row in unusual.tolist()]
            self.put(features, line, unusual, *_distinct(received))
        return features

    def same_inputs(self, a: Record, b: Record) -> bool:
        """Whether two applications give the same value to each of the fields."""
        if a == b and all(type(value) is type(b[name]) for name, value in a.items()):
            return True
        try:
            a = self.names.renamed(a)
            b = self.names.renamed(b)
        except InvalidApplication:
            return False
        return all(
            item.identity(a.get(item.name)) == item.identity(b.get(item.name))
            for item in self.fields
        )

    def settle(self, features: Features) -> list[tuple[int, Indexes]]:
        """Treat the missing values. Return the lines and rows of those that need `put`."""
        values = features.values
        if self._singles:
            values[self._singles] = singles(values[self._singles])
        unusual = (values < self._low) | (values > self._high)
        if self._integers:
            whole = values[self._integers]
            unusual[self._integers] |= np.floor(whole) < whole
        for line, special in self._special:
            unusual[line] |= np.isin(values[line], special)
        missing = np.isnan(values, out=features.states.view(np.bool_))
        for line, reading in self._if_missing:
            if missing[line].any():
                rows = np.flatnonzero(missing[line])
                self._store(features, line, rows, [reading], np.zeros(len(rows), np.intp))
        lines = np.flatnonzero(unusual.any(axis=1)).tolist()
        return [(line, np.flatnonzero(unusual[line])) for line in lines]

    def put(
        self, features: Features, line: int, rows: Indexes, distinct: list[Any], positions: Indexes
    ) -> None:
        """Read each distinct value by the field's full rules, and give it to its rows."""
        self._store(features, line, rows, list(map(self.fields[line].read, distinct)), positions)

    def codes(self, line: int, distinct: list[Any]) -> Column:
        """Return the values of a string or boolean field, leaving the unusual for `settle`."""
        return _coded(distinct, self._codes[line])

    def _store(
        self, features: Features, line: int, rows: Indexes, readings: list[Reading], at: Indexes
    ) -> None:
        values = [features.strings.code(reading.value) for reading in readings]
        features.values[line, rows] = np.array(values)[at]
        features.states[line, rows] = np.array([reading.state for reading in readings])[at]
        if any(reading.error for reading in readings):
            for row, position in zip(rows.tolist(), at.tolist(), strict=True):
                if error := readings[position].error:
                    features.errors.setdefault(row, error)

    def _ordinary_values(self, item: InputField) -> dict[Any, float]:
        candidates = (
            list(item.categories) if item.type == "string" else [True, False, "true", "false"]
        )
        readings = {value: item.read(value) for value in candidates}
        codes = {v: self._strings.code(r.value) for v, r in readings.items() if not r.state}
        return {None: np.nan, **codes}

    def _as_spelt(self, record: Record) -> list[list[str]]:
        """The numeric and the other fields' names, as the very strings that the record has.

        A JSON decoder reuses its keys, and a lookup by the same object skips the comparison.
        """
        keys = dict(zip(record, record, strict=True))
        return [list(map(keys.get, group, group)) for group in self._names]

    def _renamed(
        self,
        block: list[Record],
        aliases: Mapping[str, str] | None,
        start: int,
        errors: dict[int, InvalidApplication],
    ) -> list[Record]:
        if aliases is None:
            aliases = self.names.aliases(set[str]().union(*block))
        for row, record in enumerate(block if aliases else ()):
            try:
                block[row] = self.names.renamed(record, aliases)
            except InvalidApplication as error:
                errors[start + row] = error.with_traceback(None)
        if self._own:
            problem = "the application has none of the model's fields"
            for row in compress(count(start), map(self._own.isdisjoint, block)):
                errors.setdefault(row, InvalidApplication("no_features", None, problem))
        return block


def _all(records: Sequence[Record], names: list[str]) -> list[Any]:
    if len(names) < 2:
        return [record[name] for name in names for record in records]
    values: list[Any] = []
    for row in map(itemgetter(*names), records):
        values += row
    return values


def _any(records: Sequence[Record], names: list[str]) -> list[Any]:
    values: list[Any] = []
    for record in records:
        values += map(record.get, names)
    return values


def _floats(values: list[Any]) -> Column:
    """Return numbers as they are, null as NaN, and anything else as a value out of any range."""
    try:
        return np.fromiter(msgspec.convert(values, _NUMBERS), np.float64, len(values))
    except msgspec.ValidationError:
        numbers = [v if v is None or type(v) is float else _float(v) for v in values]
        return np.fromiter(numbers, np.float64, len(values))


def _float(value: Any) -> Any:
    if type(value) is int and abs(value) < 2**63:
        return value
    number = to_value(value, "double")
    return _UNKNOWN if number is None else number


def _coded(values: list[Any], codes: dict[Any, float]) -> Column:
    try:
        return np.fromiter(map(codes.get, values, repeat(_UNKNOWN)), np.float64, len(values))
    except TypeError:
        return np.array(
            [codes.get(v, _UNKNOWN) if isinstance(v, str) else _UNKNOWN for v in values]
        )


def _distinct(values: list[Any]) -> tuple[list[Any], Indexes]:
    # By type too, as true equals 1. Whatever cannot be hashed is only ever equal to itself.
    keys = [(type(v), v) if isinstance(v, str | int | float | None) else id(v) for v in values]
    distinct = dict(zip(keys, values, strict=True))
    positions = {key: position for position, key in enumerate(distinct)}
    return list(distinct.values()), np.fromiter(map(positions.__getitem__, keys), np.intp)
