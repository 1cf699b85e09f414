"""Many applications' features as tuples of values, with the names held once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, overload

import msgspec

from scorestream.scoring.inputs.names import Record

Row = tuple[object, ...]


class _Absent(msgspec.Struct, frozen=True):
    """Its JSON is `{}`."""


ABSENT = _Absent()
"""In a row, stands for a feature that was not sent. One that was sent as null is None."""


def as_record(names: Iterable[str], row: Row) -> dict[str, Any]:
    """Return the features of a row that were sent, by name."""
    return {name: value for name, value in zip(names, row, strict=True) if value is not ABSENT}


@dataclass(frozen=True)
class FeatureRows(Sequence[Record]):
    """Records that are quicker to make, score and store than a dict for each application."""

    names: tuple[str, ...]
    rows: list[Row]

    @classmethod
    def if_alike(cls, records: Sequence[Record]) -> "FeatureRows | None":
        """Return the records as rows, in order of name, if they all have the same names."""
        if len(records[0]) < 2 or len(set(map(len, records))) > 1:
            return None
        names = tuple(sorted(records[0]))
        try:
            return cls(names, list(map(itemgetter(*names), records)))
        except KeyError:
            return None

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> "FeatureRows": ...
    def __getitem__(self, index: int | slice) -> "Record | FeatureRows":
        if isinstance(index, slice):
            return FeatureRows(self.names, self.rows[index])
        return as_record(self.names, self.rows[index])

    def sent_names(self) -> set[str]:
        """Return the names for which some row has a value."""
        sent = set(as_record(self.names, self.rows[0]))
        for position, name in enumerate(self.names):
            if name not in sent and any(row[position] is not ABSENT for row in self.rows):
                sent.add(name)
        return sent

    def under(self, names: tuple[str, ...]) -> list[Row]:
        """Return the rows as they would be under two or more other names."""
        if names == self.names:
            return self.rows
        positions = {name: position for position, name in enumerate(self.names)}
        rows = self.rows
        if not positions.keys() >= set(names):
            rows = [(*row, ABSENT) for row in rows]
        return list(map(itemgetter(*(positions.get(name, -1) for name in names)), rows))
