"""Decisions over HTTP: `scorestream serve` beside a service of Jetty, JPMML and pooled JDBC.

Each starts on a new database, the JVM's with the table of our first release, and records a decision
durably before it answers. wrk warms them up, with new events on every connection. Then events come
on a schedule. Then wrk times each variant in turn, round after round, so that a machine whose speed
drifts favours none. Every 200 must be on record, a repeat must get its first answer, and the
servers must answer alike. It needs wrk (on Debian: apt-get install wrk).

Example:
  python -m benchmarks.http --only jvm --pool 16 32 64 --latency-seconds 0
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPConnection
from math import ceil
from pathlib import Path
from statistics import median

import msgspec
import psutil
import psycopg

from benchmarks import workload
from benchmarks.http_load import Flood, flood, on_schedule, post
from benchmarks.peers import write_plan
from benchmarks.peers_jvm import java_command
from benchmarks.stream_answers import Decision
from benchmarks.stream_measure import Latency, cpu_seconds, started
from benchmarks.stream_rig import SCORESTREAM, Rig, Table, fresh_rig
from ops.local.postgres import Database
from ops.local.process import HOST, free_ports
from scorestream_cli.common.output import print_table

LIVE_RATE = 200
_LEAD_IN_SECONDS = 1
_SETTLE_SECONDS = 3
_START_SECONDS = 120
_OUR_WARM_UP_SECONDS = 2
_FILL_THE_BUFFERS = """
CREATE TABLE filling (page text);
ALTER TABLE filling ALTER page SET STORAGE PLAIN;
INSERT INTO filling SELECT repeat('x', 8000)
FROM generate_series(1, (SELECT setting::integer FROM pg_settings WHERE name = 'shared_buffers'));
DROP TABLE filling;
CHECKPOINT;
"""
_QUICK = {"warm_up": 3, "seconds": 3, "rounds": 1, "latency_seconds": 1}


@dataclass
class Server:
    """A running server, and the event_id of every 200 that it has given."""

    name: str
    port: int
    process: psutil.Popen
    database: Database
    answered: set[str] = field(default_factory=set)


@dataclass
class Variant:
    """A server with its parallelism: our processes, or the JVM's database connections."""

    server: Server
    parallelism: int
    rates: list[float] = field(default_factory=list)
    requests: int = 0
    cpu_seconds: Counter[str] = field(default_factory=Counter)

    @property
    def label(self) -> str:
        return f"{self.server.name} x{self.parallelism}"


@contextmanager
def running(rig: Rig, name: str, parallelism: int, publish: bool = True) -> Iterator[Server]:
    """Yield a server that answers. Afterwards, insist that its answers are on record."""
    [port] = free_ports([0])
    log = rig.home / f"{name}-{parallelism}.log"
    with rig.database(Table.OWN if name == "ours" else Table.RELEASED) as database:
        if name == "ours":
            command = [*SCORESTREAM, "serve", f"--port={port}", f"--processes={parallelism}"]
        else:
            plan = write_plan(rig, database, port=port, parallelism=parallelism)
            command = [*java_command("HttpService"), plan]
        settings = {
            "SCORESTREAM_DATABASE_URL": database.url_for("worker"),
            "SCORESTREAM_SERVE_PUBLISH": str(publish).lower(),
        }
        with started(command, settings, log) as process:
            _check_repeat(port, process, log)
            server = Server(name, port, process, database)
            yield server
        _check_recorded(database, server.answered)


def load(rig: Rig, variant: Variant, connections: int, seconds: int) -> Flood:
    server = variant.server
    if server.name == "jvm":
        _choose_pool(server.port, variant.parallelism)
    done = flood(server.port, connections, seconds, rig.home)
    server.answered.update(done.event_ids)
    return done


def time_round(rig: Rig, variant: Variant, connections: int, seconds: int) -> None:
    """The lead-in wakes a server that has been idle, and has the JVM open its connections."""
    load(rig, variant, connections, _LEAD_IN_SECONDS)
    cpu_since = _cpu_meter(rig, variant.server.process)
    done = load(rig, variant, connections, seconds)
    variant.cpu_seconds.update(cpu_since())
    variant.requests += len(done.event_ids)
    variant.rates.append(len(done.event_ids) / done.seconds)


def time_latency(server: Server, seconds: int) -> tuple[Latency | None, list[Decision]]:
    """Return the latency of events that come on a schedule, and their decisions."""
    counted = LIVE_RATE * seconds
    events = list(workload.events(LIVE_RATE * _LEAD_IN_SECONDS + counted, seed=2))
    delays, answers = on_schedule(server.port, events, LIVE_RATE)
    decisions = [msgspec.json.decode(answer, type=Decision) for answer in answers]
    server.answered.update(decision.event_id for decision in decisions)
    return Latency.of(delays[-counted:]) if counted else None, decisions


def _warm_the_database(rig: Rig) -> None:
    """A new server also pays for first touching its buffers, and for making its WAL files."""
    rig.postgres.execute(_FILL_THE_BUFFERS)


def _settle(rig: Rig) -> None:
    """Let the database and the JVM's compiler finish what the floods have left them to do."""
    rig.postgres.execute("CHECKPOINT")
    time.sleep(_SETTLE_SECONDS)


def _choose_pool(port: int, size: int) -> None:
    with closing(HTTPConnection(HOST, port, timeout=30)) as connection:
        connection.request("PUT", "/", str(size))
        if connection.getresponse().status != HTTPStatus.OK:
            raise RuntimeError("the JVM did not change its pool")


def _check_repeat(port: int, server: psutil.Popen, log: Path) -> None:
    """Wait until the server answers, and insist that a repeat gets the same answer."""
    [event] = workload.events(1, seed=1)
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            with closing(HTTPConnection(HOST, port, timeout=30)) as connection:
                if post(connection, event) != post(connection, event):
                    raise RuntimeError("a repeat got another answer")
                return
        except ConnectionError:
            time.sleep(0.2)
    raise RuntimeError(f"the server gave no decision:\n{log.read_text()[-4000:]}")


def _cpu_meter(rig: Rig, server: psutil.Process) -> Callable[[], dict[str, float]]:
    """Return a function that gives the CPU seconds of each part since now."""
    database = psutil.Process(rig.postgres.process.pids()[0])

    def read() -> dict[str, float]:
        ended_children = psutil.Process().cpu_times()
        return {
            "server": cpu_seconds(server),
            "database": cpu_seconds(database),
            "wrk": ended_children.children_user + ended_children.children_system,
        }

    before = read()
    return lambda: {part: seconds - before[part] for part, seconds in read().items()}


def _check_recorded(database: Database, answered: set[str]) -> None:
    with psycopg.connect(database.url) as connection:
        recorded = [
            event_id for (event_id,) in connection.execute("SELECT event_id FROM decisions")
        ]
    if lost := answered.difference(recorded):
        raise RuntimeError(f"{len(lost)} answers are not on record")
    if len(set(recorded)) < len(recorded):
        raise RuntimeError("an event was recorded twice")


def report(variants: list[Variant], latencies: dict[str, Latency], connections: int) -> None:
    rows = [
        [
            variant.label,
            *(round(pick(variant.rates)) for pick in (median, min, max)),
            *(round(1e6 * cpu / variant.requests, 1) for cpu in variant.cpu_seconds.values()),
        ]
        for variant in variants
    ]
    columns = ["", "requests/s", "slowest", "fastest", "server", "database", "wrk"]
    print_table(columns, rows, f"{connections} connections, and CPU microseconds per request")
    if latencies:
        rows = [[name, round(it.p50_ms, 1), round(it.p99_ms, 1)] for name, it in latencies.items()]
        title = f"Latency from when each was due, at {LIVE_RATE} requests a second"
        print_table(["", "p50 ms", "p99 ms"], rows, title)
    best: dict[str, float] = {}
    for variant in variants:
        name = variant.server.name
        best[name] = max(best.get(name, 0), median(variant.rates))
    if len(best) > 1:
        print(f"ratio http_vs_jvm {best['ours'] / best['jvm']:.2f}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=["ours", "jvm"], default=["ours", "jvm"])
    add("--connections", type=int, default=64)
    add("--warm-up", type=int, default=36, help="seconds for the JVM, which needs this many")
    add("--seconds", type=int, default=2, help="timed in each round")
    add("--rounds", type=int, default=7)
    add("--latency-seconds", type=int, default=10, help="0 leaves latency out")
    add("--processes", type=int, nargs="+", default=[1, 2], help="ours; the best counts")
    add(
        "--pool",
        type=int,
        nargs="+",
        default=[8, 24, 64],
        help="the JVM's connections; the best counts",
    )
    add(
        "--publish",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="whether ours also fills its outbox for Kafka, which the JVM never does",
    )
    add("--quick", action="store_true", help="too short for a JVM to warm up")
    parser.set_defaults(**(_QUICK if parser.parse_args().quick else {}))
    return parser.parse_args()


def start_variants(
    rig: Rig, servers: ExitStack, arguments: argparse.Namespace
) -> Iterator[Variant]:
    """Yield each variant once it is warm. The JVM's share one process."""
    for processes in arguments.processes if "ours" in arguments.only else ():
        ours = servers.enter_context(running(rig, "ours", processes, arguments.publish))
        variant = Variant(ours, processes)
        load(rig, variant, arguments.connections, _OUR_WARM_UP_SECONDS)
        yield variant
    if "jvm" in arguments.only:
        jvm = servers.enter_context(running(rig, "jvm", arguments.pool[0]))
        for size in arguments.pool:
            variant = Variant(jvm, size)
            load(rig, variant, arguments.connections, ceil(arguments.warm_up / len(arguments.pool)))
            yield variant


def main() -> None:
    arguments = parse_arguments()
    latencies = {}
    answers = set()
    with fresh_rig() as rig, ExitStack() as servers:
        if not arguments.quick:
            _warm_the_database(rig)
        variants = list(start_variants(rig, servers, arguments))
        # A lone request needs one process and one connection, so any variant would do.
        for name in arguments.only:
            server = next(each.server for each in variants if each.server.name == name)
            _settle(rig)
            latency, decisions = time_latency(server, arguments.latency_seconds)
            answers.add(tuple(decisions))
            if latency:
                latencies[name] = latency
        for _ in range(arguments.rounds):
            for variant in variants:
                time_round(rig, variant, arguments.connections, arguments.seconds)
    report(variants, latencies, arguments.connections)
    if len(answers) > 1:
        sys.exit("The servers gave different decisions.")
    print("Every 200 is on record, and the decisions of the scheduled events agree.")


if __name__ == "__main__":
    main()
