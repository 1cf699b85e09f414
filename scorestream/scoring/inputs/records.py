"""Applications as a matrix of values, each read by the rules of its field.

Ordinary values are converted in machine code. Any other is handed to `InputField.read`, once for
each distinct value, so an awkward row costs only itself.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from scorestream.errors import InvalidApplication
from scorestream.pmml.inputs import InputField
from scorestream.pmml.step_functions import Indexes
from scorestream.pmml.values import NUMERIC, Column, Strings, to_value
from scorestream.scoring.inputs.feature_rows import ABSENT, FeatureRows, Row
from scorestream.scoring.inputs.names import FieldNames, Record
from scorestream.scoring.inputs.ordinary import (
    HAS_UNKNOWN,
    MAY_HAVE_ALIAS,
    NO_OWN_FIELD,
    NOT_A_DICT,
    UNKNOWN,
    UNREAD,
    OrdinaryValues,
)

__all__ = ["FeatureReader", "Features", "FieldNames", "Record"]

_Received = Callable[[int, list[int]], list[object]]
"""Gives what was sent for the field of a line, in these rows."""


class Features:
    """A line per field and a column per application. It starts unfilled."""

    def __init__(self, lines: int, rows: int, strings: Strings) -> None:
        # Lines that lie a power of two apart would all compete for the same part of the cache.
        self.stride = rows if rows % 16 else rows + 8
        self.values: Column = np.empty((lines, self.stride))[:, :rows]
        self.states: NDArray[np.uint8] = np.empty((lines, self.stride), np.uint8)[:, :rows]
        self.strings = strings
        self.errors: dict[int, InvalidApplication] = {}

    def without_rows(self, rows: Collection[int]) -> "Features":
        """Return the values and states of the other rows."""
        kept = np.delete(np.arange(self.values.shape[1]), list(rows))
        features = Features(len(self.values), len(kept), self.strings)
        features.values[:] = self.values[:, kept]
        features.states[:] = self.states[:, kept]
        return features


class FeatureReader:
    """Reads the given fields. Lines are in the same order."""

    def __init__(
        self, fields: Sequence[InputField], strings: Strings, own: Collection[str]
    ) -> None:
        """An application that has none of the fields in `own`, if there are any, is an error."""
        self.fields = fields
        self.names = FieldNames(item.name for item in fields)
        self.ordinary = OrdinaryValues(fields, strings, frozenset(own))
        self._strings = strings
        self._last_positions: tuple[tuple[str, ...], Indexes] = (), np.empty(0, np.intp)

    def blank(self, size: int) -> Features:
        """Return features for a caller to fill and then `settle`."""
        return Features(len(self.fields), size, Strings(self._strings))

    def read(self, records: Sequence[Record], keys: Collection[str] | None = None) -> Features:
        """Read decoded JSON objects. `keys` is the union of their names, if it is at hand."""
        features = self.blank(len(records))
        findings = np.empty(len(records), np.uint8)
        place = features.values.ctypes.data, 8 * features.stride, findings.ctypes.data
        received: _Received
        if isinstance(records, FeatureRows) and (positions := self._positions(records.names)).size:
            found = self.ordinary.gather_rows(records.rows, positions, *place)
            received = partial(_from_rows, records.rows, positions)
        else:
            records = list[Record](records)
            found = self.ordinary.gather(records, *place)
            if found & NOT_A_DICT:
                records = list[Record](map(dict, records))
                found = self.ordinary.gather(records, *place)
            if found & MAY_HAVE_ALIAS:
                rows = np.flatnonzero(findings & MAY_HAVE_ALIAS).tolist()
                if self._rename(records, rows, keys, features):
                    found = self.ordinary.gather(records, *place)
            received = partial(self._from_dicts, records)
        if found & NO_OWN_FIELD:
            problem = "the application has none of the model's fields"
            for row in np.flatnonzero(findings & NO_OWN_FIELD).tolist():
                features.errors.setdefault(row, InvalidApplication("no_features", None, problem))
        if found & HAS_UNKNOWN:
            self._parse_numbers(received, features)
        for line, unread in self.settle(features):
            self.put(features, line, unread, *_distinct(received(line, unread.tolist())))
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
        """Treat the ordinary and missing values. Return the lines and rows that need `put`."""
        addresses = features.values.ctypes.data, features.states.ctypes.data
        if not self.ordinary.settle(features.values.shape[1], *addresses, features.stride):
            return []
        unread = features.states == UNREAD
        lines = np.flatnonzero(unread.any(axis=1)).tolist()
        return [(line, np.flatnonzero(unread[line])) for line in lines]

    def put(
        self, features: Features, line: int, rows: Indexes, distinct: list[object], at: Indexes
    ) -> None:
        """Read each distinct value by the field's full rules. `at` says which each row has."""
        readings = list(map(self.fields[line].read, distinct))
        values = [features.strings.code(reading.value) for reading in readings]
        features.values[line, rows] = np.array(values)[at]
        features.states[line, rows] = np.array([reading.state for reading in readings])[at]
        if any(reading.error for reading in readings):
            for row, position in zip(rows.tolist(), at.tolist(), strict=True):
                if error := readings[position].error:
                    features.errors.setdefault(row, error)

    def codes(self, line: int, distinct: list[object]) -> Column:
        """Return the values of a field that is not numeric, leaving the unusual for `settle`."""
        codes = {None: np.nan, **self.ordinary.codes[line]}
        return np.array(
            [
                codes.get(v, UNKNOWN) if isinstance(v, str | int | None) else UNKNOWN
                for v in distinct
            ]
        )

    def _positions(self, names: tuple[str, ...]) -> Indexes:
        """Return where each field is among these names, or nothing if two mean the same field."""
        known_names, positions = self._last_positions
        if names != known_names:
            meant = {self.names.meaning(name) or name: at for at, name in enumerate(names)}
            fields = self.fields if len(meant) == len(names) else ()
            positions = np.array([meant.get(item.name, -1) for item in fields], np.intp)
            self._last_positions = names, positions
        return positions

    def _from_dicts(self, records: list[Record], line: int, rows: list[int]) -> list[object]:
        name = self.fields[line].name
        return [records[row].get(name) for row in rows]

    def _rename(
        self,
        records: list[Record],
        rows: list[int],
        keys: Collection[str] | None,
        features: Features,
    ) -> bool:
        """Put the fields of these rows under their exact names. Return whether any changed."""
        if keys is None:
            keys = set[str]().union(*map(records.__getitem__, rows))
        aliases = self.names.aliases(keys)
        for row in rows if aliases else ():
            try:
                records[row] = self.names.renamed(records[row], aliases)
            except InvalidApplication as error:
                features.errors[row] = error.with_traceback(None)
        return bool(aliases)

    def _parse_numbers(self, received: _Received, features: Features) -> None:
        """Numbers that come as text are many and all different, so `put` would be slow."""
        unknown = features.values == UNKNOWN
        for line in np.flatnonzero(unknown.any(axis=1)).tolist():
            if self.fields[line].type in NUMERIC:
                rows = np.flatnonzero(unknown[line]).tolist()
                texts = received(line, rows)
                numbers = [to_value(t, "double") if type(t) is str else None for t in texts]
                features.values[line, rows] = [UNKNOWN if n is None else n for n in numbers]


def _from_rows(table: list[Row], positions: Indexes, line: int, rows: list[int]) -> list[object]:
    position = int(positions[line])
    values = [table[row][position] if position >= 0 else None for row in rows]
    return [None if value is ABSENT else value for value in values]


def _distinct(values: list[object]) -> tuple[list[object], Indexes]:
    # By type too, as true equals 1. Whatever cannot be hashed is only ever equal to itself.
    keys = [(type(v), v) if isinstance(v, str | int | float | None) else id(v) for v in values]
    distinct = dict(zip(keys, values, strict=True))
    positions = {key: position for position, key in enumerate(distinct)}
    return list(distinct.values()), np.fromiter(map(positions.__getitem__, keys), np.intp)
