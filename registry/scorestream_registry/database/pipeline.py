"""Sending many statements to PostgreSQL before waiting for any answer.

This speaks to libpq directly. It sets nothing on the session, and prepares statements only where
the driver has found no pooler, so it works through one in transaction mode.
"""

import itertools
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

from scorestream_registry.database.bulk import EncodedRows
from scorestream_registry.database.connection import schema_prefix
from scorestream_registry.database.copy_format import COPY_END, COPY_START, RowFormat, split_row
from scorestream_registry.database.errors import translate

# Up to this many rows, an INSERT in the pipeline is quicker than a COPY, which needs a round trip.
_MOST_ROWS_TO_INSERT = 24
_COPY_PIECE_BYTES = 128 * 1024


Prepared = dict[bytes, bytes]
"""The names of a session's prepared statements, by their SQL."""

_statement_numbers = itertools.count()


class Statement(NamedTuple):
    sql: bytes
    parameters: Sequence[bytes | None] = ()
    format: Format = Format.TEXT


class StatementResult(NamedTuple):
    values: list[bytes | None]
    """As text."""
    sent_at_ns: int
    """When the query was sent, by `time.monotonic_ns`."""


# The server's default isolation may be another.
_BEGIN = Statement(b"BEGIN ISOLATION LEVEL READ COMMITTED")
_COMMIT = Statement(b"COMMIT")


def insert_all(connection: Connection, inserts: Sequence[EncodedRows]) -> None:
    """Insert rows, table after table, in the connection's transaction."""
    with _libpq(connection) as server:
        _send(server, schema_prefix(connection), None, [], inserts, [])


def call_and_insert(
    connection: Connection, call: Statement, inserts: Sequence[EncodedRows]
) -> StatementResult:
    """Run a query that gives one row, insert rows and commit, all or nothing.

    The connection must not be in a transaction.
    """
    prepared = _prepared_statements(connection)
    schema = schema_prefix(connection)
    with _libpq(connection) as server:
        sent_at_ns = time.monotonic_ns()
        try:
            results = _send(server, schema, prepared, [_BEGIN, call], inserts, [_COMMIT])
        except psycopg.Error as error:
            if server.transaction_status == TransactionStatus.INERROR:
                server.exec_(b"ROLLBACK")
            # The driver drops every prepared statement when it rolls back.
            if prepared and isinstance(error, psycopg.errors.InvalidSqlStatementName):
                prepared.clear()
            raise
    row = next(result for result in results if result.status == ExecStatus.TUPLES_OK)
    return StatementResult([row.get_value(0, column) for column in range(row.nfields)], sent_at_ns)


def _prepared_statements(connection: Connection) -> Prepared | None:
    """Those of this session, or None if it cannot keep any."""
    driver = connection.connection.driver_connection
    if driver is None or driver.prepare_threshold is None:
        return None
    prepared: Prepared = connection.info.setdefault("pipeline statements", {})
    return prepared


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
    prepared: Prepared | None,
    before: list[Statement],
    inserts: Sequence[EncodedRows],
    after: list[Statement],
) -> list[PGresult]:
    """Keep the order of the tables: writers that take their locks in one order cannot deadlock."""
    large = [n for n, rows in enumerate(inserts) if len(rows.encoded) > _MOST_ROWS_TO_INSERT]
    first_copied = large[0] if large else len(inserts)
    statements = before + [_insert(schema, rows) for rows in inserts[:first_copied]]
    if not large:
        return _pipeline(server, prepared, statements + after)
    results = _pipeline(server, prepared, statements) if statements else []
    _copy(server, schema, inserts[first_copied:], after)
    return results


def _insert(schema: str, rows: EncodedRows) -> Statement:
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


def _pipeline(
    server: PGconn, prepared: Prepared | None, statements: Sequence[Statement]
) -> list[PGresult]:
    server.enter_pipeline_mode()
    being_prepared: dict[int, tuple[bytes, bytes]] = {}
    sent = 0
    for sql, parameters, parameter_format in statements:
        formats = [parameter_format] * len(parameters)
        if prepared is None:
            server.send_query_params(sql, parameters, None, formats)
        else:
            if (name := prepared.get(sql)) is None:
                name = b"scorestream_%d" % next(_statement_numbers)
                being_prepared[sent] = sql, name
                server.send_prepare(name, sql)
                sent += 1
            server.send_query_prepared(name, parameters, formats)
        sent += 1
    server.pipeline_sync()
    _flush(server)
    # Each statement's result is followed by None, and the last of all is that of the sync.
    results = [result for _ in range(2 * sent + 1) if (result := _next_result(server))]
    for position, (sql, name) in being_prepared.items():
        is_ready = position < len(results) and results[position].status == ExecStatus.COMMAND_OK
        if is_ready and prepared is not None:
            prepared[sql] = name
    if not results or results[-1].status != ExecStatus.PIPELINE_SYNC:
        _raise_first_error(results)
        raise psycopg.OperationalError("the server closed the connection")
    server.exit_pipeline_mode()
    _raise_first_error(results)
    return results


def _copy(
    server: PGconn, schema: str, inserts: Sequence[EncodedRows], after: list[Statement]
) -> None:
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
