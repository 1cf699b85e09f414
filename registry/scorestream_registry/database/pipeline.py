"""Sending many statements to PostgreSQL before waiting for any answer.

This speaks to libpq directly. It names no prepared statement and sets nothing on the session, so
it works through a pooler in transaction mode.
"""

import select
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import psycopg
from psycopg.pq import ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGconn, PGresult
from sqlalchemy import Connection

from scorestream_registry.database.bulk import Rows
from scorestream_registry.database.connection import schema_prefix
from scorestream_registry.database.copy_format import COPY_END, COPY_START, RowFormat, split_row
from scorestream_registry.database.errors import translate

# Up to this many rows, an INSERT in the pipeline is quicker than a COPY, which needs a round trip.
_MOST_ROWS_TO_INSERT = 24
_COPY_PIECE_BYTES = 128 * 1024


class Statement(NamedTuple):
    sql: bytes
    parameters: Sequence[bytes | None] = ()
    format: Format = Format.TEXT


class Answer(NamedTuple):
    values: list[bytes | None]
    """As text."""
    sent_at_ns: int
    """When the query was sent, by `time.monotonic_ns`."""


# The server's default isolation may be another.
_BEGIN = Statement(b"BEGIN ISOLATION LEVEL READ COMMITTED")
_COMMIT = Statement(b"COMMIT")


def insert_all(connection: Connection, inserts: Sequence[Rows]) -> None:
    """Insert rows, table after table, in the connection's transaction."""
    with _libpq(connection) as server:
        _send(server, schema_prefix(connection), [], inserts, [])


def call_and_insert(connection: Connection, call: Statement, inserts: Sequence[Rows]) -> Answer:
    """Run a query that gives one row, insert rows and commit, all or nothing.

    The connection must not be in a transaction.
    """
    with _libpq(connection) as server:
        try:
            sent_at_ns = time.monotonic_ns()
            results = _send(server, schema_prefix(connection), [_BEGIN, call], inserts, [_COMMIT])
        finally:
            if server.transaction_status == TransactionStatus.INERROR:
                server.exec_(b"ROLLBACK")
    row = results[1]
    return Answer([row.get_value(0, column) for column in range(row.nfields)], sent_at_ns)


@contextmanager
def _libpq(connection: Connection) -> Iterator[PGconn]:
    """A connection that is left halfway through an exchange is thrown away."""
    driver = connection.connection.driver_connection
    assert isinstance(driver, psycopg.Connection)
    server = driver.pgconn
    try:
        yield server
    except BaseException as error:
        is_busy = server.transaction_status in (TransactionStatus.ACTIVE, TransactionStatus.UNKNOWN)
        if is_busy or server.pipeline_status:
            connection.invalidate()
        if ours := translate(error, "INSERT"):
            raise ours from None
        raise


def _send(
    server: PGconn,
    schema: str,
    before: list[Statement],
    inserts: Sequence[Rows],
    after: list[Statement],
) -> list[PGresult]:
    """Keep the order of the tables: writers that take their locks in one order cannot deadlock."""
    large = [n for n, rows in enumerate(inserts) if len(rows.encoded) > _MOST_ROWS_TO_INSERT]
    first_copied = large[0] if large else len(inserts)
    statements = before + [_insert(schema, rows) for rows in inserts[:first_copied]]
    if not large:
        return _pipeline(server, statements + after)
    results = _pipeline(server, statements) if statements else []
    _copy(server, schema, inserts[first_copied:], after)
    return results


def _insert(schema: str, rows: Rows) -> Statement:
    fields = [field for row in rows.encoded for field in split_row(row)]
    return Statement(_insert_sql(schema, rows.format, len(rows.encoded)), fields, Format.BINARY)


@lru_cache(maxsize=512)
def _insert_sql(schema: str, row_format: RowFormat, count: int) -> bytes:
    width = len(row_format.names)
    rows = (
        ", ".join(f"${row * width + column + 1}" for column in range(width)) for row in range(count)
    )
    return f"INSERT INTO {_target(schema, row_format)} VALUES ({'), ('.join(rows)})".encode()


def _target(schema: str, row_format: RowFormat) -> str:
    names = ", ".join(f'"{name}"' for name in row_format.names)
    return f"{schema}{row_format.table.name} ({names})"


def _pipeline(server: PGconn, statements: Sequence[Statement]) -> list[PGresult]:
    server.enter_pipeline_mode()
    for sql, parameters, parameter_format in statements:
        server.send_query_params(sql, parameters, None, [parameter_format] * len(parameters))
    server.pipeline_sync()
    _flush(server)
    results = []
    # Each statement's result is followed by None, and the last of all is that of the sync.
    for _ in range(2 * len(statements) + 1):
        if result := _next_result(server):
            results.append(result)
    if not results or results[-1].status != ExecStatus.PIPELINE_SYNC:
        _raise_first_error(results)
        raise psycopg.OperationalError("the server closed the connection")
    server.exit_pipeline_mode()
    _raise_first_error(results)
    return results


def _copy(server: PGconn, schema: str, inserts: Sequence[Rows], after: list[Statement]) -> None:
    copies = [
        f"COPY {_target(schema, rows.format)} FROM STDIN (FORMAT binary)".encode()
        for rows in inserts
    ]
    server.send_query(b"; ".join(copies + [statement.sql for statement in after]))
    _flush(server)
    waiting = iter(inserts)
    results = []
    while result := _next_result(server):
        if result.status == ExecStatus.COPY_IN:
            _put(server, b"".join([COPY_START, *next(waiting).encoded, COPY_END]))
        else:
            results.append(result)
    _raise_first_error(results)


def _put(server: PGconn, data: bytes) -> None:
    view = memoryview(data)
    for start in range(0, len(data), _COPY_PIECE_BYTES):
        while not server.put_copy_data(view[start : start + _COPY_PIECE_BYTES]):
            _flush(server)
        _flush(server)
    while not server.put_copy_end():
        _flush(server)
    _flush(server)


def _flush(server: PGconn) -> None:
    """Read meanwhile: a server whose answers are not taken stops reading."""
    while server.flush():
        _wait(server, select.POLLIN | select.POLLOUT)
        server.consume_input()


def _next_result(server: PGconn) -> PGresult | None:
    while server.is_busy():
        _wait(server, select.POLLIN)
        server.consume_input()
    return server.get_result()


def _wait(server: PGconn, events: int) -> None:
    poll = select.poll()
    poll.register(server.socket, events)
    poll.poll()


def _raise_first_error(results: Sequence[PGresult]) -> None:
    for result in results:
        if result.status == ExecStatus.FATAL_ERROR:
            error = psycopg.errors.error_from_result(result)
            # libpq's own errors, such as a lost connection, have no SQLSTATE.
            raise error if error.sqlstate else psycopg.OperationalError(str(error))
