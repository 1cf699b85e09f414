"""The monitor beside a worker, what tallies cost that worker, and a pack over ten million.

The monitor keeps up if its delay stays at a second or so and it uses well under one core.
"""

import argparse
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec
from sqlalchemy import Engine, text

from benchmarks import workload
from benchmarks.peers import Contender
from benchmarks.stream_measure import Running, running
from benchmarks.stream_rig import SCORESTREAM, Rig, Run, fresh_rig
from scorestream.scoring import load
from scorestream_registry.audit.tallies import BatchTally, tally_rows
from scorestream_registry.audit.tally_totals import roll_tallies
from scorestream_registry.database.bulk import insert_rows
from scorestream_registry.database.connection import connect, writing
from scorestream_worker.kafka.publisher import Publisher
from scorestream_worker.settings import Cluster

WORKER = Contender("worker", lambda *_: [*SCORESTREAM, "worker"], 1, None)
MONITOR = Contender("monitor", lambda *_: [*SCORESTREAM, "monitor", "--metrics-port", "0"], 1, None)
_WARM_UP = 10_000
_PACK_SECONDS = 10
_OLDEST_TALLY = "SELECT extract(epoch FROM clock_timestamp() - min(decided_at)) FROM tallies"
_OUTCOMES = """
    INSERT INTO loan_outcomes
    SELECT lpad(n::text, 36, '0'), :model, 2, :start + :span * (n::float / :loans), score,
        1 / (1 + 20 * 2 ^ ((score - 600) / 50)), random() < 1 / (1 + 20 * 2 ^ ((score - 600) / 50)),
        now(), NULL, NULL
    FROM (SELECT n, round(450 + 150 * (random() + random())) AS score
        FROM generate_series(0, :loans - 1) AS n) AS loans
"""


class Observed:
    """A worker and a monitor at work, from when this is made."""

    def __init__(self, run: Run, engine: Engine, worker: Running, monitor: Running) -> None:
        self.run, self._engine, self._processes = run, engine, (worker, monitor)
        self._before = self._readings()
        self._longest_delay = 0.0

    def _scalar(self, query: str) -> float:
        with self._engine.connect() as connection:
            return float(connection.scalar(text(query)) or 0)

    def _readings(self) -> list[float]:
        cpu = [sum(each.process.cpu_times()[:2]) for each in self._processes]
        batches = self._scalar("SELECT count(*) FROM seals")
        return [time.perf_counter(), self.run.answered(), batches, *cpu]

    def send_backlog(self, events: list[bytes]) -> None:
        """Hold the worker back meanwhile, so that the producer does not set its pace."""
        self._processes[0].process.suspend()
        self.run.rig.send(self.run.feed.topic, events)
        self._before = self._readings()
        self._processes[0].process.resume()

    def look(self) -> float:
        delay = self._scalar(_OLDEST_TALLY)
        self._longest_delay = max(self._longest_delay, delay)
        return delay

    def finish(self, name: str, total: int) -> None:
        for _ in self._processes[0].watch(total):
            self.look()
        changes = (now - then for now, then in zip(self._readings(), self._before, strict=True))
        seconds, events, batches, worker_cpu, monitor_cpu = changes
        while delay := self.look():
            if delay > 60:
                raise RuntimeError("the monitor stopped counting")
            time.sleep(0.05)
        counted = self._scalar("SELECT (tally::json ->> 'volume')::int FROM running_totals")
        if counted != total:
            raise RuntimeError(f"the monitor counted {counted:.0f} of {total} decisions")
        share = (
            _tally_seconds(self.run, self._engine, round(events / batches)) * batches / worker_cpu
        )
        print(
            f"{name}: {events / seconds:,.0f} events/s in batches of {events / batches:,.0f};"
            f" the monitor was at most {self._longest_delay:.2f} s behind"
            f" and used {monitor_cpu / seconds:.0%} of a core;"
            f" tallies took {share:.1%} of the worker's CPU time"
        )
        print(f"ratio worker_cpu_vs_monitor_{name} {worker_cpu / monitor_cpu:.1f}")
        print(f"ratio tally_share_of_worker_{name} {share:.3f}")


@contextmanager
def observed(rig: Rig) -> Iterator[Observed]:
    with rig.run(rig.feed(workload.events(_WARM_UP, seed=1))) as bare:
        topics = {kind: rig.create_topic(kind) for kind in ("outcomes", "alerts")}
        run, engine = replace(bare, topics=bare.topics | topics), connect(bare.database.url)
        named = replace(run, group=f"{run.group}-monitor")
        monitor = replace(MONITOR, settings={"SCORESTREAM_MONITOR_GROUP": named.group})
        with running(run, WORKER) as worker, running(named, monitor) as watching:
            worker.wait_for(_WARM_UP)
            while (
                not rig.admin.describe_consumer_groups([named.group])[named.group].result().members
            ):
                time.sleep(0.2)
            time.sleep(3)
            yield Observed(run, engine, worker, watching)
        engine.dispose()


def _tally_seconds(run: Run, engine: Engine, size: int, repeats: int = 200) -> float:
    """Return the CPU time in which a worker counts, stores and announces one batch's tally."""
    model = run.rig.model
    scores = model.score_batch(workload.applicants(size))
    cluster = Cluster({"bootstrap.servers": run.rig.kafka.bootstrap_servers})
    now = datetime.now(UTC)
    with closing(Publisher(cluster)) as publisher, engine.connect() as never_committed:
        never_committed.begin()
        started = time.process_time()
        for seal in range(-repeats, 0):
            tally = BatchTally(seal, workload.MODEL, 1, now, model.tally(scores))
            insert_rows(never_committed, tally_rows([tally]))
            publisher.offer(run.topics["tallies"], workload.MODEL, msgspec.json.encode(tally))
        return (time.process_time() - started) / repeats


def full_speed(rig: Rig, count: int) -> None:
    events = list(workload.events(count, seed=2))
    with observed(rig) as watch:
        watch.send_backlog(events)
        watch.finish("full_speed", _WARM_UP + count)


def tiny_batches(rig: Rig, seconds: int, rate: int = 1_000) -> None:
    events = list(workload.events(seconds * rate, seed=2))
    producer = rig.producer({"linger.ms": 0})
    with observed(rig) as watch:
        started = time.perf_counter()
        for number, event in enumerate(events):
            time.sleep(max(0, started + number / rate - time.perf_counter()))
            producer.produce(watch.run.feed.topic, event)
            if number % 100 == 0:
                watch.look()
        producer.flush()
        watch.finish("tiny_batches", _WARM_UP + len(events))


def pack(rig: Rig, decisions: int, loans: int) -> None:
    """Time the command over a year of tallies and outcomes, and an empty audit log."""
    span, batches = timedelta(days=365), decisions // 1_000
    start = datetime.now(UTC) - span
    model = load(rig.pmml, rig.config, workload.applicants(10_000))
    made = [model.tally(model.score_batch(workload.applicants(1_000, seed=n))) for n in range(50)]
    counted = [
        BatchTally(n, workload.MODEL, 2, start + span * n / (batches - 1), made[n % len(made)])
        for n in range(batches)
    ]
    with rig.run(rig.feed()) as run:
        run.deploy(model)
        engine = connect(run.database.url)
        with writing(engine) as connection:
            insert_rows(connection, tally_rows(counted))
            roll_tallies(connection)
            facts = {"model": workload.MODEL, "start": start, "span": span, "loans": loans}
            connection.execute(text(_OUTCOMES), facts)
            connection.execute(text("ANALYZE loan_outcomes"))
        engine.dispose()
        command = ["report", "monitoring", workload.MODEL, "--json", "-o", rig.home / "pack.html"]
        auditor = os.environ | {"SCORESTREAM_DATABASE_URL": run.database.url_for("auditor")}
        started = time.perf_counter()
        printed = subprocess.check_output([*SCORESTREAM, *command], env=auditor)
        seconds = time.perf_counter() - started
    figures = msgspec.json.decode(printed)
    print(
        f"pack: {figures['decisions']:,} decisions and {figures['versions'][0]['loans']:,}"
        f" outcomes in {seconds:.2f} s"
    )
    print(f"ratio pack_budget_vs_time {_PACK_SECONDS / seconds:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--large", action="store_true", help="an outcome for every decision")
    options = parser.parse_args()
    with fresh_rig() as rig:
        if not options.large:
            full_speed(rig, 50_000 if options.quick else 300_000)
            tiny_batches(rig, 4 if options.quick else 15)
        loans = 10_000_000 if options.large else 100_000 if options.quick else 1_000_000
        pack(rig, 10_000_000, loans)


if __name__ == "__main__":
    main()
