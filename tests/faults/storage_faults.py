"""Faults of the database's surroundings, of its partitions and of the outbox.

They are slow or need more of the machine, so only `make faults` strikes them.
"""

import os
import signal
import time
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

import psutil

from ops.local.pgbouncer import PgBouncer
from ops.local.process import NotInstalled
from scorestream_registry.audit.batch import Batch
from scorestream_registry.audit.decider import Decider
from scorestream_registry.audit.origins import HttpOrigin
from scorestream_registry.database.connection import connect
from scorestream_worker.messages.decoding import ApplicationReader
from tests.faults.drill import PATIENCE_SECONDS, events
from tests.support.estate import wait_until


def pooled_postgres_killed(drill):
    """Through PgBouncer, on a database whose default is to confirm a commit before it is safe."""
    server = drill.postgres
    pooler = PgBouncer.launch(drill.home / f"pgbouncer-{time.monotonic_ns()}", server, pool_size=4)
    server.execute(
        "ALTER SYSTEM SET synchronous_commit = off; ALTER SYSTEM SET wal_writer_delay = '10s';"
        "SELECT pg_reload_conf();"
    )
    drill.restart_workers(SCORESTREAM_DATABASE_URL=pooler.url_for(server.database, "worker"))
    drill.send()
    drill.settle()
    # A few small batches, whose log records would still be in memory.
    for _ in range(5):
        drill.traffic.send(drill.traffic.fresh(4))
        drill.settle()
    server.process.kill()
    server.start()
    drill.send()
    drill.settle()
    server.execute("ALTER SYSTEM RESET ALL; SELECT pg_reload_conf();")
    drill.restart_workers()
    pooler.stop()


def clock_stepped_back(drill):
    """Only PostgreSQL's clock moves, by way of libfaketime."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)
    if library is None:
        raise NotInstalled("libfaketime is not installed (on Debian: apt-get install libfaketime)")
    server = drill.postgres
    offset = drill.home / "clock-offset"
    offset.write_text("+0")
    faked = {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    server.stop()
    with patch.dict(os.environ, faked):
        server.start()
    before = drill.send()
    drill.settle()
    offset.write_text("-60")
    clock = "SELECT extract(epoch FROM clock_timestamp())"
    wait_until(lambda: float(server.execute(clock)) < time.time() - 50)
    after = drill.send()
    drill.settle()
    # New processes remember no time, so only the database can keep theirs from running back.
    drill.restart_workers()
    latest = drill.send()
    drill.settle()
    times = [_decided_between(drill, numbers) for numbers in (before, after, latest)]
    assert times[0][1] <= times[1][0], "recorded time ran backwards"
    assert times[1][1] <= times[2][0], "recorded time ran backwards after a restart"
    server.stop()
    server.start()


def _decided_between(drill, numbers):
    query = (
        "SELECT min(decided_at), max(decided_at) FROM audit_log "
        "WHERE event_id::bigint BETWEEN :first AND :last"
    )
    return drill.estate.sql(query, role="auditor", first=numbers[0], last=numbers[-1])[0]


def disk_full(drill):
    """For a drill whose PostgreSQL is on a small disk of its own."""
    assert os.path.ismount(drill.database_disk), "this would fill the machine's own disk"
    drill.send()
    drill.settle()
    ballast = drill.database_disk / "ballast"
    with suppress(OSError), ballast.open("wb", buffering=0) as file:
        while file.write(bytes(1 << 16)):
            pass
    seen = [len(events(worker)) for worker in drill.workers.values()]
    drill.send()
    wait_until(lambda: drill.logged_since(seen, "waiting"), PATIENCE_SECONDS)
    assert drill.lag() > 0
    ballast.unlink()
    # PostgreSQL stops if it cannot write its log, and may not have come up again.
    drill.postgres.process.kill()
    drill.postgres.start()


def killed_while_a_partition_closes(drill):
    """First the worker that would index it, and then the server while another worker does."""
    sql = drill.estate.sql
    is_newest = "number = (SELECT max(number) FROM decision_partitions)"
    is_deferred = f"SELECT NOT is_indexed FROM decision_partitions WHERE {is_newest}"
    unindexed = f"SELECT number FROM decision_partitions WHERE NOT is_indexed AND NOT {is_newest}"

    def look_busy():
        sql(f"UPDATE decision_partitions SET measured_bytes = -1e12 WHERE {is_newest}")

    wait_until(lambda: not sql(unindexed) and (sql(is_deferred)[0][0] or look_busy()))
    drill.send()
    drill.settle()
    drill.stop_workers()
    [(full_bytes,)] = sql("SELECT max(full_bytes) FROM decision_partitions")
    sql(f"UPDATE decision_partitions SET full_bytes = 1 WHERE {is_newest}")
    drill.send()
    assert drill.start_worker(0, "indexing", "SIGKILL").wait(120) == -signal.SIGKILL
    assert sql(unindexed)
    sql("UPDATE decision_partitions SET full_bytes = :bytes", bytes=full_bytes)
    drill.start_workers()
    drill.postgres.process.kill()
    drill.postgres.start()
    wait_until(lambda: not sql(unindexed), PATIENCE_SECONDS)


def killed_while_the_outbox_is_published(drill):
    drill.stop_workers()
    _decide_outside_the_stream(drill, drill.traffic.fresh(5000))
    drill.send()
    for step in ("outbox_claimed", "outbox_published"):
        assert drill.start_worker(0, step, "SIGKILL").wait(120) == -signal.SIGKILL
    # A worker that freezes with the claim must not keep the other from publishing.
    frozen = drill.start_worker(0, "outbox_claimed", "SIGSTOP")
    wait_until(lambda: psutil.Process(frozen.pid).status() == psutil.STATUS_STOPPED, 120)
    drill.start_worker(1)
    drill.settle()
    frozen.send_signal(signal.SIGCONT)


def _decide_outside_the_stream(drill, numbers):
    payloads = list(map(drill.traffic.message, numbers))
    batch = Batch(HttpOrigin("drill", payloads), *ApplicationReader().read(payloads))
    with closing(Decider(connect(drill.estate.url("worker"), worker=True))) as decider:
        drill.traffic.answers += decider.decide(batch).messages
