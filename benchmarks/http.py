"""Decisions over HTTP: `scorestream serve` beside a service of Jetty, JPMML and pooled JDBC.

Each starts on a new database, the JVM's with the table of our first release, and records a decision
durably before it answers. wrk warms it up and then times it, with new events on every connection.
Then events come on a schedule. Every 200 must be on record, a repeat must get its first answer,
and the two servers must answer alike. It needs wrk (on Debian: apt-get install wrk).

Example:
  python -m benchmarks.http --only jvm --pool 16 32 64 --latency-seconds 0
"""

import argparse
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection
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
_START_SECONDS = 120
_SETTLING_SECONDS = 2
_QUICK = {"warm_up": 3, "seconds": 3, "rounds": 1, "latency_seconds": 1}


@dataclass(frozen=True)
class Service:
    """A server under test. `parallelism` is our processes, or the JVM's database connections."""

    name: str
    parallelism: int

    @property
    def table(self) -> Table:
        return Table.OWN if self.name == "ours" else Table.RELEASED

    def command(self, rig: Rig, database: Database, port: int) -> list[str]:
        if self.name == "ours":
            return [*SCORESTREAM, "serve", f"--port={port}", f"--processes={self.parallelism}"]
        plan = write_plan(rig, database, port=port, parallelism=self.parallelism)
        return [*java_command("HttpService"), plan]


@dataclass(frozen=True)
class Served:
    """`cpu_microseconds` is per request, by part. `decisions` answer the scheduled events."""

    rates: list[float]
    cpu_microseconds: dict[str, float]
    latency: Latency | None
    decisions: list[Decision]


def measure(
    rig: Rig, services: list[Service], arguments: argparse.Namespace
) -> dict[Service, Served]:
    """Start the first service, and time it. Any others are the same JVM with a larger pool."""
    first = services[0]
    [port] = free_ports([0])
    log = rig.home / f"{first.name}.log"
    answered: set[str] = set()

    def load(seconds: int) -> Flood:
        done = flood(port, arguments.connections, seconds, rig.home)
        answered.update(done.event_ids)
        return done

    with rig.database(first.table) as database:
        settings = {
            "SCORESTREAM_DATABASE_URL": database.url_for("worker"),
            "SCORESTREAM_SERVE_PUBLISH": str(arguments.publish).lower(),
        }
        with started(first.command(rig, database, port), settings, log) as server:
            _check_repeat(port, server, log)
            load(_SETTLING_SECONDS if first.name == "ours" else arguments.warm_up)
            timings = {}
            for service in services:
                if service != first:
                    _grow_pool(port, service.parallelism)
                    load(_SETTLING_SECONDS)
                cpu_since = _cpu_meter(rig, server)
                floods = [load(arguments.seconds) for _ in range(arguments.rounds)]
                requests = sum(len(each.event_ids) for each in floods)
                cpu = {part: 1e6 * seconds / requests for part, seconds in cpu_since().items()}
                timings[service] = [len(each.event_ids) / each.seconds for each in floods], cpu
            counted = LIVE_RATE * arguments.latency_seconds
            events = list(workload.events(LIVE_RATE * _LEAD_IN_SECONDS + counted, seed=2))
            delays, answers = on_schedule(port, events, LIVE_RATE)
        decisions = [msgspec.json.decode(answer, type=Decision) for answer in answers]
        _check_recorded(database, answered | {decision.event_id for decision in decisions})
    latency = Latency.of(delays[-counted:]) if counted else None
    return {
        service: Served(rates, cpu, latency if service == services[-1] else None, decisions)
        for service, (rates, cpu) in timings.items()
    }


def _grow_pool(port: int, size: int) -> None:
    with closing(HTTPConnection(HOST, port, timeout=30)) as connection:
        connection.request("PUT", "/", str(size))
        if connection.getresponse().status != HTTPStatus.OK:
            raise RuntimeError("the JVM did not grow its pool")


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


def report(results: dict[Service, Served], connections: int) -> None:
    rows = [
        [
            f"{service.name} x{service.parallelism}",
            *(round(pick(served.rates)) for pick in (median, min, max)),
            *(round(cpu, 1) for cpu in served.cpu_microseconds.values()),
        ]
        for service, served in results.items()
    ]
    columns = ["", "requests/s", "slowest", "fastest", "server", "database", "wrk"]
    print_table(columns, rows, f"{connections} connections, and CPU microseconds per request")
    rows = [
        [f"{service.name} x{service.parallelism}", round(it.p50_ms, 1), round(it.p99_ms, 1)]
        for service, served in results.items()
        if (it := served.latency)
    ]
    if rows:
        title = f"Latency from when each was due, at {LIVE_RATE} requests a second"
        print_table(["", "p50 ms", "p99 ms"], rows, title)
    best: dict[str, float] = {}
    for service, served in results.items():
        best[service.name] = max(best.get(service.name, 0), median(served.rates))
    if len(best) > 1:
        print(f"ratio http_vs_jvm {best['ours'] / best['jvm']:.2f}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=["ours", "jvm"], default=["ours", "jvm"])
    add("--connections", type=int, default=64)
    add("--warm-up", type=int, default=35, help="seconds for the JVM, which needs this many")
    add("--seconds", type=int, default=3, help="timed in each round")
    add("--rounds", type=int, default=3)
    add("--latency-seconds", type=int, default=8, help="0 leaves latency out")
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


def main() -> None:
    arguments = parse_arguments()
    runs = []
    if "ours" in arguments.only:
        runs += [[Service("ours", processes)] for processes in arguments.processes]
    if "jvm" in arguments.only:
        runs.append([Service("jvm", size) for size in sorted(arguments.pool)])
    results: dict[Service, Served] = {}
    with fresh_rig() as rig:
        for services in runs:
            results |= measure(rig, services, arguments)
    report(results, arguments.connections)
    if len({tuple(served.decisions) for served in results.values()}) > 1:
        sys.exit("The servers gave different decisions.")
    print("Every 200 is on record, and the decisions of the scheduled events agree.")


if __name__ == "__main__":
    main()
