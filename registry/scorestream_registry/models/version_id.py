"""The name and number of a version."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, FromClause, and_


class VersionId(NamedTuple):
    """One version of a model, written `personal-loan@3`."""

    model: str
    version: int

    def __str__(self) -> str:
        return f"{self.model}@{self.version}"

    def matches(self, table: FromClause) -> ColumnElement[bool]:
        """The condition that picks this version's rows of a table."""
        return and_(table.c.model == self.model, table.c.version == self.version)
