"""Applications as a matrix of values, each read by the rules of its field.

Ordinary values are converted in machine code. Any other is handed to `InputField.read`, once for
each distinct value, so an awkward row costs only itself.
"""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from scorestream.errors import InvalidApplication
from scorestream.pmml.inputs import InputField
from scorestream.pmml.step_functions import Indexes
from scorestream.pmml.values import NUMERIC, Column, Strings, to_value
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

    def blank(self, size: int) -> Features:
        """Return features for a caller to fill and then `settle`."""
        return Features(len(self.fields), size, Strings(self._strings))

    def read(self, records: Sequence[Record], keys: Collection[str] | None = None) -> Features:
        """Read decoded JSON objects. `keys` is the union of their names, if it is at hand."""
        records = list[Record](records)
        features = self.blank(len(records))
        findings = np.empty(len(records), np.uint8)
        place = features.values.ctypes.data, 8 * features.stride, findings.ctypes.data
        found = self.ordinary.gather(records, *place)
        if found & NOT_A_DICT:
            records = list[Record](map(dict, records))
            found = self.ordinary.gather(records, *place)
        if found & MAY_HAVE_ALIAS:
            rows = np.flatnonzero(findings & MAY_HAVE_ALIAS).tolist()
            if self._rename(records, rows, keys, features):
                found = self.ordinary.gather(records, *place)
        if found & NO_OWN_FIELD:
            problem = "the application has none of the model's fields"
            for row in np.flatnonzero(findings & NO_OWN_FIELD).tolist():
                features.errors.setdefault(row, InvalidApplication("no_features", None, problem))
        if found & HAS_UNKNOWN:
            self._parse_numbers(records, features)
        for line, unread in self.settle(features):
            name = self.fields[line].name
            received = [records[row].get(name) for row in unread.tolist()]
            self.put(features, line, unread, *_distinct(received))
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

    def _parse_numbers(self, records: list[Record], features: Features) -> None:
        """Numbers that come as text are many and all different, so `put` would be slow."""
        unknown = features.values == UNKNOWN
        for line in np.flatnonzero(unknown.any(axis=1)).tolist():
            item = self.fields[line]
            if item.type in NUMERIC:
                rows = np.flatnonzero(unknown[line]).tolist()
                texts = [records[row].get(item.name) for row in rows]
                numbers = [to_value(t, "double") if type(t) is str else None for t in texts]
                features.values[line, rows] = [UNKNOWN if n is None else n for n in numbers]


def _distinct(values: list[object]) -> tuple[list[object], Indexes]:
    # By type too, as true equals 1. Whatever cannot be hashed is only ever equal to itself.
    keys = [(type(v), v) if isinstance(v, str | int | float | None) else id(v) for v in values]
    distinct = dict(zip(keys, values, strict=True))
    positions = {key: position for position, key in enumerate(distinct)}
    return list(distinct.values()), np.fromiter(map(positions.__getitem__, keys), np.intp)
