import stat
from datetime import UTC, date, datetime
from uuid import UUID

import pyarrow as pa
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from scorestream_registry.database.bulk import to_arrow
from scorestream_registry.database.connection import VERSION_TABLE
from scorestream_registry.database.copy_format import COPY_END, COPY_START, contents, encode_rows
from scorestream_registry.database.schema import metadata
from scorestream_registry.database.schema.columns import Time
from tests.support import run
from tests.support.estate import Estate


@pytest.fixture
def estate(tmp_path, database):
    return Estate(tmp_path, database)


def test_the_migrations_make_the_tables_that_the_code_expects(estate):
    with estate.transaction() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_upgrading_twice_changes_nothing(estate):
    secret = estate.sql("SELECT secret FROM installation")
    assert "already" in estate.run("db", "upgrade").stderr
    assert estate.sql("SELECT secret FROM installation") == secret


@pytest.mark.parametrize(
    ("revision", "fix"), [("0000", "db upgrade"), ("9999", "upgrade scorestream")]
)
def test_another_schema_is_refused_with_the_fix(estate, revision, fix):
    estate.sql("UPDATE schema_compatibility SET oldest_revision = :revision", revision=revision)
    estate.sql("UPDATE scorestream_version SET version_num = :revision", revision=revision)
    assert fix in estate.run("model", "list", status=2).stderr


def test_only_an_upgrade_creates_the_default_database_and_for_its_owner_alone(tmp_path):
    assert "db upgrade" in run("model", "list", cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())
    run("db", "upgrade", cwd=tmp_path)
    assert stat.S_IMODE((tmp_path / "scorestream.db").stat().st_mode) == 0o600


def test_rows_are_encoded_as_postgresql_itself_copies_them(tmp_path, postgres_database):
    kinds = sa.Uuid, Time, sa.BigInteger, sa.Integer, sa.Double, sa.Boolean, sa.Date, sa.Text
    columns = [sa.Column(f"c{n}", kind) for n, kind in enumerate([*kinds, sa.LargeBinary])]
    table = sa.Table("sample", sa.MetaData(), *columns)
    moment = datetime(1999, 12, 31, 23, 59, 59, 999_999, UTC)
    rows = [
        (UUID(int=7), moment, -(2**40), -3, -0.1, True, date(2027, 1, 31), "naïve", b"\0\xff"),
        (None,) * 9,
        (UUID(int=0), datetime.now(UTC), 0, 0, 0.0, False, date(1970, 1, 1), "", b""),
    ]
    with Estate(tmp_path, postgres_database).transaction() as connection:
        table.create(connection)
        connection.execute(table.insert().values(rows))
        cursor = connection.connection.driver_connection.cursor()
        with cursor.copy("COPY sample TO STDOUT (FORMAT binary)") as copy:
            theirs = b"".join(copy)
    batch = to_arrow(columns, rows)
    assert COPY_START + contents(encode_rows(batch)) + COPY_END == theirs
    assert encode_rows(batch.slice(1)).to_pylist() == encode_rows(batch).to_pylist()[1:]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.binary(), pa.binary(2)])
def test_bytes_are_encoded_alike_however_arrow_holds_them(kind):
    rows = pa.record_batch({"c": pa.array([b"ab", None], kind)})
    assert encode_rows(rows).to_pylist() == [b"\0\1\0\0\0\2ab", b"\0\1\xff\xff\xff\xff"]
