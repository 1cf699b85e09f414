"""Sending many statements to PostgreSQL before waiting for any answer.

This speaks to libpq directly. It sets nothing on the session, and prepares statements only where
the driver has found no pooler, so it works through one in transaction mode.
"""

import itertools
import select
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import psycopg
from psycopg.pq import ConnStatus, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGconn, PGresult
from sqlalchemy import Connection

from scorestream_registry.database.bulk import EncodedRows
from scorestream_registry.database.connection import schema_prefix
from scorestream_registry.database.copy_format import COPY_END, COPY_START
from scorestream_registry.database.errors import translate
from scorestream_registry.database.inserts import Statement, copy_sql, insert_statement, needs_copy

_COPY_PIECE_BYTES = 128 * 1024
_CLOSED = "the server closed the connection"

Prepared = dict[bytes, bytes]
"""The names of a session's prepared statements, by their SQL."""

_statement_numbers = itertools.count()


class StatementResult(NamedTuple):
    values: list[bytes | None]
    """As text."""
    sent_at_ns: int
    """When the query was sent, by `time.monotonic_ns`."""


class _Sent(NamedTuple):
    """What awaits an answer."""

    commands: int
    being_prepared: dict[int, tuple[bytes, bytes]]
    """By their place among the commands, the SQL and name of each statement that is prepared."""


_OPEN = (TransactionStatus.INTRANS, TransactionStatus.INERROR)
_BUSY = (TransactionStatus.ACTIVE, TransactionStatus.UNKNOWN)

# The server's default isolation may be another.
_BEGIN = Statement(b"BEGIN ISOLATION LEVEL READ COMMITTED")
_COMMIT = Statement(b"COMMIT")


def insert_all(connection: Connection, inserts: Sequence[EncodedRows]) -> None:
    """Insert rows, table after table, in the connection's transaction."""
    Pipeline(connection, prepares=False).insert(inserts)


class Pipeline:
    """A connection on which statements are sent together. It raises our errors, not the driver's.

    A transaction of its own is `begin`, perhaps `send_now` and `send_ahead`, and then `commit` or
    `roll_back`.
    """

    def __init__(self, connection: Connection, *, prepares: bool = True) -> None:
        driver = connection.connection.driver_connection
        assert isinstance(driver, psycopg.Connection)
        self.schema = schema_prefix(connection)
        self._connection = connection
        self._server = driver.pgconn
        self._prepared: Prepared | None = None
        if prepares and driver.prepare_threshold is not None:
            self._prepared = connection.info.setdefault("pipeline statements", {})
        self._unsent: list[Statement] = []
        self._unanswered: deque[_Sent] = deque()
        self._results: list[PGresult] = []
        self._began_at_ns = 0

    def insert(self, inserts: Sequence[EncodedRows]) -> None:
        """Insert rows in a transaction that the connection itself has open."""
        try:
            self._insert([], inserts, [])
        except BaseException as error:
            raise self._failure(error) from None

    def begin(self, query: Statement) -> None:
        """Begin a transaction with a query that gives one row. It is sent with the rows."""
        self._unsent = [_BEGIN, query]
        self._results = []

    def send_now(self) -> None:
        """Send the opening query ahead of the rows, and leave the server to work on it."""
        try:
            self._send(self._take_unsent())
        except BaseException as error:
            raise self._failure(error) from None

    def send_ahead(self, rows: EncodedRows) -> None:
        """After `send_now`, leave the server to insert a few rows. `commit` says if it could."""
        try:
            self._send([insert_statement(self.schema, rows)])
        except BaseException as error:
            raise self._failure(error) from None

    def commit(
        self, inserts: Sequence[EncodedRows], checks: Sequence[Statement] = ()
    ) -> StatementResult:
        """Run the checks, insert and commit, all or nothing. Return the opening query's row."""
        try:
            self._insert([*self._take_unsent(), *checks], inserts, [_COMMIT])
        except BaseException as error:
            raise self._failure(error) from None
        row = self._results[1]
        values = [row.get_value(0, column) for column in range(row.nfields)]
        return StatementResult(values, self._began_at_ns)

    def roll_back(self) -> None:
        """Give the transaction up, at any stage. A connection that cannot is thrown away."""
        if self._connection.invalidated:
            return
        try:
            self._collect_answers()
        except psycopg.Error as error:
            self._failure(error)
        if not self._connection.invalidated and self._server.transaction_status in _OPEN:
            self._server.exec_(b"ROLLBACK")

    def close(self) -> None:
        """Give the connection back to its engine."""
        self.roll_back()
        self._connection.close()

    def _take_unsent(self) -> list[Statement]:
        unsent = self._unsent
        self._unsent = []
        if unsent:
            self._began_at_ns = time.monotonic_ns()
        return unsent

    def _send(self, statements: Sequence[Statement]) -> None:
        if not self._results:
            # No row may follow an opening that failed: it could be outside any transaction.
            self._collect_answers()
        self._unanswered.append(_send(self._server, self._prepared, statements))

    def _collect_answers(self) -> None:
        """Wait for all that has been sent, and raise the first error."""
        if not self._unanswered:
            return
        results = []
        while self._unanswered:
            results += _receive(self._server, self._prepared, self._unanswered.popleft())
        self._server.exit_pipeline_mode()
        _raise_first_error(results)
        self._results += results

    def _insert(
        self, before: list[Statement], inserts: Sequence[EncodedRows], after: list[Statement]
    ) -> None:
        """Keep the tables' order: writers that take their locks in one order cannot deadlock."""
        large = [n for n, rows in enumerate(inserts) if needs_copy(rows)]
        first_copied = large[0] if large else len(inserts)
        statements = before + [
            insert_statement(self.schema, each) for each in inserts[:first_copied]
        ]
        if not large:
            statements += after
        if statements:
            self._send(statements)
        self._collect_answers()
        if large:
            _copy(self._server, self.schema, inserts[first_copied:], after)

    def _failure(self, error: BaseException) -> BaseException:
        """Return what to raise. A connection that is left within an exchange is thrown away."""
        is_libpq_error = isinstance(error, psycopg.OperationalError) and not error.sqlstate
        if is_libpq_error and self._server.status == ConnStatus.BAD:
            # libpq may only say that it has left pipeline mode.
            error = psycopg.OperationalError(_CLOSED)
        if self._server.transaction_status in _BUSY or self._server.pipeline_status:
            self._connection.invalidate()
        # The driver drops every prepared statement when it rolls back.
        if self._prepared and isinstance(error, psycopg.errors.InvalidSqlStatementName):
            self._prepared.clear()
        return translate(error, "INSERT") or error


def _send(server: PGconn, prepared: Prepared | None, statements: Sequence[Statement]) -> _Sent:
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
    return _Sent(sent, being_prepared)


def _receive(server: PGconn, prepared: Prepared | None, sent: _Sent) -> list[PGresult]:
    """Wait for the results of the statements that were sent together, errors among them."""
    # Each statement's result is followed by None, and the last of all is that of the sync.
    results = [result for _ in range(2 * sent.commands + 1) if (result := _next_result(server))]
    for position, (sql, name) in sent.being_prepared.items():
        is_ready = position < len(results) and results[position].status == ExecStatus.COMMAND_OK
        if is_ready and prepared is not None:
            prepared[sql] = name
    if not results or results[-1].status != ExecStatus.PIPELINE_SYNC:
        _raise_first_error(results)
        raise psycopg.OperationalError(_CLOSED)
    return [
        result
        for position, result in enumerate(results)
        if position not in sent.being_prepared or result.status == ExecStatus.FATAL_ERROR
    ]


def _copy(
    server: PGconn, schema: str, inserts: Sequence[EncodedRows], after: list[Statement]
) -> None:
    copies = [copy_sql(schema, rows.format) for rows in inserts]
    server.send_query(b"; ".join(copies + [statement.sql for statement in after]))
    _flush(server)
    waiting = iter(inserts)
    results = []
    while result := _next_result(server):
        if result.status == ExecStatus.COPY_IN:
            _put(server, next(waiting))
        else:
            results.append(result)
    _raise_first_error(results)


def _put(server: PGconn, rows: EncodedRows) -> None:
    pieces = [COPY_START, *rows.encoded, COPY_END]
    for piece in pieces if rows.is_joined else [b"".join(pieces)]:
        view = memoryview(piece)
        for start in range(0, len(piece), _COPY_PIECE_BYTES):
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
