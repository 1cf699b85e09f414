"""The encoding that rows are loaded and hashed in."""

from datetime import UTC, date, datetime
from uuid import UUID

import numpy as np
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from scorestream.joining import Choices
from scorestream_registry.database.copy_format import (
    COPY_END,
    COPY_START,
    row_format,
    to_plain,
)
from scorestream_registry.database.from_columns import from_columns
from scorestream_registry.database.schema import metadata
from scorestream_registry.database.schema.columns import Time
from scorestream_registry.seals.fields import FIELDS_BY_FORMAT, SEALED_FIELDS
from tests.support.estate import Estate

KINDS = sa.Uuid, Time, sa.BigInteger, sa.Integer, sa.Double, sa.Boolean, sa.Date, sa.Text
TABLE = sa.Table(
    "sample",
    sa.MetaData(),
    *(sa.Column(f"c{number}", kind) for number, kind in enumerate([*KINDS, sa.LargeBinary])),
)
FORMAT = row_format(TABLE)

VALUES = (
    st.uuids(),
    st.datetimes(timezones=st.just(UTC)),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(-(2**31), 2**31 - 1),
    st.floats(allow_nan=False),
    st.booleans(),
    st.dates(),
    st.text('aé"𝄞') | st.just("long" * 2000),
    st.binary(),
)
ROWS = st.lists(st.tuples(*VALUES), max_size=4) | st.lists(
    st.tuples(*(st.none() | each for each in VALUES)), max_size=4
)


def encode(count, columns):
    return from_columns(FORMAT, count, columns).encoded


def test_rows_are_encoded_as_postgresql_itself_copies_them(tmp_path, postgres_database):
    moment = datetime(1999, 12, 31, 23, 59, 59, 999_999, UTC)
    rows = [
        (UUID(int=7), moment, -(2**40), -3, -0.1, True, date(2027, 1, 31), "naïve", b"\0\xff"),
        (None,) * 9,
        (UUID(int=0), datetime.now(UTC), 0, 0, 0.0, False, date(1970, 1, 1), "", b""),
    ]
    with Estate(tmp_path, postgres_database).transaction() as connection:
        TABLE.create(connection)
        connection.execute(TABLE.insert().values(rows))
        cursor = connection.connection.driver_connection.cursor()
        with cursor.copy("COPY sample TO STDOUT (FORMAT binary)") as copy:
            theirs = b"".join(copy)
    assert b"".join([COPY_START, *map(FORMAT.encode_one, rows), COPY_END]) == theirs


@settings(derandomize=True, max_examples=60, deadline=None)
@given(ROWS, st.sampled_from([1, 10]))
def test_columns_are_encoded_as_their_rows_are(rows, copies):
    rows = rows * copies
    columns = {name: [to_plain(row[n]) for row in rows] for n, name in enumerate(FORMAT.names)}
    assert encode(len(rows), columns) == list(map(FORMAT.encode_one, rows))


@pytest.mark.parametrize("pairs", [1, 10])
def test_every_form_of_a_column_is_encoded_alike(pairs):
    keys = [bytes(16), b"\xff" * 15 + b"\0"] * pairs
    plain = {"c0": keys, "c2": [5, 5] * pairs, "c4": [None, 0.5] * pairs, "c7": [None, "a"] * pairs}
    quick = {
        "c0": keys,
        "c2": 5,
        "c4": np.array([np.nan, 0.5] * pairs),
        "c7": Choices(("a", None), np.array([-1, 0] * pairs)),
    }
    assert encode(2 * pairs, quick) == encode(2 * pairs, plain)


def test_every_column_of_a_sealed_table_is_sealed():
    for table in metadata.tables.values():
        if "leaf" in table.c or any(key.column.table.name == "seals" for key in table.foreign_keys):
            assert set(SEALED_FIELDS[table.name]) == set(table.c.keys()) - {"leaf", "erased_by"}


def test_a_format_only_appends_fields():
    for table, fields in FIELDS_BY_FORMAT[1].items():
        assert FIELDS_BY_FORMAT[2][table][: len(fields)] == fields
