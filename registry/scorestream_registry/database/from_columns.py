"""Encoding many rows at once, from their columns, as `copy_format` encodes one."""

from collections.abc import Mapping
from functools import cache

from scorestream.joining import Column, Form, join_rows
from scorestream_registry.database.bulk import EncodedRows
from scorestream_registry.database.copy_format import Kind, RowFormat

_FORMS = {
    Kind.KEY: Form.TEXT_FIELD,
    Kind.TIME: Form.BIG_INTEGER_FIELD,
    Kind.BIG_INTEGER: Form.BIG_INTEGER_FIELD,
    Kind.INTEGER: Form.INTEGER_FIELD,
    Kind.DOUBLE: Form.DOUBLE_FIELD,
    Kind.BOOLEAN: Form.BOOLEAN_FIELD,
    Kind.DATE: Form.INTEGER_FIELD,
    Kind.TEXT: Form.TEXT_FIELD,
    Kind.BYTES: Form.TEXT_FIELD,
}


def from_columns(row_format: RowFormat, count: int, columns: Mapping[str, Column]) -> EncodedRows:
    """A column that is not given is null. A key is its 16 bytes, and a time or date its number."""
    fields = zip(_forms(row_format), map(columns.get, row_format.names), strict=True)
    return EncodedRows(row_format, join_rows(count, [(Form.TEXT, row_format.start), *fields]))


@cache
def _forms(row_format: RowFormat) -> list[Form]:
    return [_FORMS[kind] for kind in row_format.kinds]
