import re
import stat

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from scorestream_registry.database.connection import VERSION_TABLE
from scorestream_registry.database.schema import metadata
from tests.support import run
from tests.support.estate import Estate


@pytest.fixture
def estate(tmp_path, database):
    return Estate(tmp_path, database)


def is_compared(item, name, kind, _reflected, _counterpart):
    """Partitions are made as they are needed, each with its own indexes."""
    if kind == "index":
        declared = metadata.tables.get(item.table.name)
        return declared is None or not declared.info.get("partitioned")
    return not (kind == "table" and re.fullmatch(r"decisions_\d+", name))


def test_the_migrations_make_the_tables_that_the_code_expects(estate):
    with estate.transaction() as connection:
        options = {"version_table": VERSION_TABLE, "include_object": is_compared}
        context = MigrationContext.configure(connection, opts=options)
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
