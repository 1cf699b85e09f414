"""Reading rows back, and hashing them as they were hashed when they were sealed."""

import struct
from collections.abc import Iterator, Mapping
from hashlib import sha256
from itertools import chain
from typing import Any

from sqlalchemy import ColumnElement, Connection, LargeBinary, Select, Table, func, literal, select

from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.copy_format import (
    COPY_END,
    COPY_START,
    row_format,
    without_null_tail,
)
from scorestream_registry.database.errors import translate
from scorestream_registry.database.schema.audit import dead_letter_records
from scorestream_registry.seals.fields import FIELDS_BY_FORMAT, FORMAT, sealed_format

# An erasable row starts with its key, seal and time, each after its length.
KEY_BYTES = slice(6, 22)
SEAL_AND_TIME_BYTES = slice(22, 46)
SEAL_AND_TIME = struct.Struct("!4xq4xq")

# A dead letter of format 1 kept its message whole, whatever the size.
_LARGEST_PAYLOAD_TO_READ = 4 * 1024 * 1024


def stored_rows(
    connection: Connection, table: Table, *where: ColumnElement[bool]
) -> Iterator[bytes]:
    """Stream the sealed fields of each of these rows, encoded in today's format."""
    sealed = sealed_format(table)
    query = select(*sealed.columns).where(*where)
    if is_postgresql(connection):
        return _copy_out(connection, query)
    return map(sealed.encode_one, connection.execute(query))


def leaf_of(row: bytes, table: Table, seal_format: int) -> bytes:
    """The leaf of a stored row under a seal of that format.

    A value in a field that the format did not have makes it another leaf.
    """
    if seal_format != FORMAT:
        fields = FIELDS_BY_FORMAT.get(seal_format, {}).get(table.name)
        row = without_null_tail(row, len(fields)) if fields else row
    return sha256(row).digest()


def stored_leaves(
    connection: Connection, table: Table, formats: Mapping[int, int], *where: ColumnElement[bool]
) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Stream each erasable row's key, the bytes of its seal and time, and its leaf.

    `formats` has the format of each seal, by id, whose format is not today's.
    """
    if table is dead_letter_records and is_postgresql(connection):
        is_huge = _is_huge_dead_letter()
        yield from _huge_dead_letters(connection, is_huge, *where)
        where = (*where, is_huge.is_not(True))
    rows = stored_rows(connection, table, *where)
    if not formats:
        yield from (
            (row[KEY_BYTES], row[SEAL_AND_TIME_BYTES], sha256(row).digest()) for row in rows
        )
        return
    for row in rows:
        place = row[SEAL_AND_TIME_BYTES]
        seal_format = formats.get(SEAL_AND_TIME.unpack(place)[0], FORMAT)
        yield row[KEY_BYTES], place, leaf_of(row, table, seal_format)


def _is_huge_dead_letter() -> ColumnElement[bool]:
    first, latest = (FIELDS_BY_FORMAT[each][dead_letter_records.name] for each in (1, FORMAT))
    condition = func.octet_length(dead_letter_records.c.payload) > _LARGEST_PAYLOAD_TO_READ
    for name in latest[len(first) :]:
        condition &= dead_letter_records.c[name].is_(None)
    return condition


def _huge_dead_letters(
    connection: Connection, *where: ColumnElement[bool]
) -> Iterator[tuple[bytes, bytes, bytes]]:
    """The server hashes these. In format 1 the payload is the last field."""
    letter = dead_letter_records.c
    first_format = row_format(dead_letter_records, FIELDS_BY_FORMAT[1][dead_letter_records.name])
    query = select(*first_format.columns[:-1], func.octet_length(letter.payload)).where(*where)
    for *values, length in connection.execute(query).all():
        start = first_format.encode_one([*values, b""])[:-4] + struct.pack("!i", length)
        whole = literal(start, LargeBinary).concat(letter.payload)
        digest = select(func.sha256(whole, type_=LargeBinary)).where(letter.key == values[0])
        yield start[KEY_BYTES], start[SEAL_AND_TIME_BYTES], connection.execute(digest).scalar_one()


def _copy_out(connection: Connection, query: Select[Any]) -> Iterator[bytes]:
    """The server sends each row as a message of its own, in the encoding that seals use."""
    # The driver is slow to import, and SQLite does not need it.
    import psycopg

    compiled = query.compile(connection, compile_kwargs={"render_postcompile": True})
    driver: Any = connection.connection.driver_connection
    try:
        with (
            driver.cursor() as cursor,
            cursor.copy(f"COPY ({compiled}) TO STDOUT (FORMAT binary)", compiled.params) as copy,
        ):
            messages = map(bytes, copy)
            first = next(messages).removeprefix(COPY_START)
            yield from filter(COPY_END.__ne__, chain([first], messages))
    except psycopg.Error as error:
        raise translate(error) or error from None
