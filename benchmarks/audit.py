"""The audit log's commands on a table that the real worker has filled.

The worker is timed on the empty table and on the full one. Then each command is run as a user
runs it, under the auditor's login. Those that read every decision are timed on the first
round, which is a million in the large run. Times include start-up, which swamps a small table,
so only the large run ends with ratios.

Example:
  python -m benchmarks.audit --large
"""

import argparse
import json
import os
import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import cycle, islice

import psutil
import psycopg

from benchmarks import workload
from benchmarks.console_pages import Timing, add_staff_work, look_ups, newest_decline, page_timings
from benchmarks.peers import OURS
from benchmarks.sizing import SIZES
from benchmarks.stream_measure import throughput
from benchmarks.stream_rig import SCORESTREAM, Run, fresh_rig
from scorestream_cli.common.output import print_table
from scorestream_registry import connect
from scorestream_registry.audit.rows.partitions import PartitionKeeper

# The number of events in each round. The first and the last are the ones that are compared.
_ROUNDS = {
    "quick": [100_000, 100_000],
    "default": [200_000, 200_000],
    "large": [1_000_000, 8_000_000, 1_000_000],
}
_DISTINCT_APPLICANTS = 50_000


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_mb: float
    output: str


def events(count: int, seed: int) -> Iterator[bytes]:
    """The workload's applicants over and over, each time under new random ids."""
    rng = random.Random(seed)
    rests = [event[event.index(b'"model"') :] for event in workload.events(_DISTINCT_APPLICANTS)]
    for rest in islice(cycle(rests), count):
        ids = rng.randbytes(54).hex().encode()
        yield (
            b'{"event_id":"%b","application_id":"%b","applicant_id":"%b",%b'
            % (ids[:36], ids[36:72], ids[72:], rest)
        )


def fill(run: Run, count: int, seed: int) -> float:
    """Have a new group of workers decide so many events into the run's database, at this rate."""
    rig = run.rig
    topics = {kind: rig.create_topic(kind) for kind in run.topics}
    this = replace(run, feed=rig.feed(events(count, seed)), topics=topics, group=f"round-{seed}")
    rate = throughput(this, OURS, warm_up=count // 10).rate
    for deleted in rig.admin.delete_topics([this.feed.topic, *topics.values()]).values():
        deleted.result()
    return rate


def timed(run: Run, *arguments: str, role: str = "auditor") -> Timed:
    """Run a command, and watch the memory of its largest process."""
    settings = {"SCORESTREAM_DATABASE_URL": run.database.url_for(role)}
    output = run.rig.home / "output"
    peak = 0
    started = time.perf_counter()
    with output.open("w") as stream:
        command = [*SCORESTREAM, *arguments]
        process = subprocess.Popen(
            command, env=os.environ | settings, cwd=run.rig.home, stdout=stream
        )
    watched = psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
            peak = max(peak, *(p.memory_info().rss for p in [watched, *watched.children()]))
            process.wait(0.1)
    if process.returncode not in (0, 1):
        raise RuntimeError(f"{' '.join(arguments)} exited with {process.returncode}")
    return Timed(time.perf_counter() - started, peak / 1e6, output.read_text())


def undo_indexes(run: Run) -> int:
    """Go back to a backlog's worst moment, and return how many decisions then have no indexes.

    That is when two partitions are full. A third would get its indexes from the start.
    """
    fullest = (
        "UPDATE decision_partitions SET is_indexed = false WHERE number IN "
        "(SELECT number FROM decision_partitions ORDER BY measured_bytes DESC LIMIT 2) "
        "RETURNING number"
    )
    decisions = 0
    with psycopg.connect(run.database.url) as owner:
        for (number,) in owner.execute(fullest).fetchall():
            for column in ("application_id", "applicant_id"):
                owner.execute(f"DROP INDEX decisions_{number}_{column}_idx")
            decisions += owner.execute(f"SELECT count(*) FROM decisions_{number}").fetchone()[0]
    return decisions


def end_backlog(run: Run) -> None:
    """Have the last partitions indexed, as workers do after half a quiet minute."""
    engine = connect(run.database.url_for("worker"))
    keeper = PartitionKeeper(engine, print)
    with psycopg.connect(run.database.url, autocommit=True) as owner:
        while owner.execute("SELECT FROM decision_partitions WHERE NOT is_indexed").rowcount:
            owner.execute("UPDATE decision_partitions SET busy_at = now() - interval '1 minute'")
            keeper.tend()
            keeper.close()
            time.sleep(0.5)
        # Autovacuum would do this within a minute.
        owner.execute("ANALYZE referral_queue, notice_queue")
    engine.dispose()


def print_timings(timings: dict[str, Timing], title: str) -> None:
    rows = [[name, *times] for name, times in timings.items()]
    print_table(["", "median ms", "slowest ms"], rows, title)


def print_storage(run: Run, decisions: int) -> None:
    with psycopg.connect(run.database.url) as connection:
        sizes = [connection.execute(query).fetchone()[0] for query in SIZES.values()]
    each = [round(size / decisions) for size in sizes]
    print_table(list(SIZES), [each], "Bytes on disk for each decision")


def measure(run: Run, rounds: list[int]) -> dict[str, float]:
    """Print the figures, and return their ratios."""
    first = rounds[0]
    total = sum(rounds)
    rates = [fill(run, first, 0)]
    first_round = "--to", datetime.now(UTC).isoformat()
    verify = timed(run, "audit", "verify", "--json")
    verified = json.loads(verify.output)
    assert (verified["intact_by_table"]["decisions"], verified["findings"]) == (first, [])
    rates += [fill(run, count, seed) for seed, count in enumerate(rounds[1:], 1)]

    end_backlog(run)
    title = f"Look-ups while {undo_indexes(run):,} decisions have no indexes"
    print_timings(look_ups(run.database), title)
    end_backlog(run)
    print_timings(look_ups(run.database), "Look-ups once all have")
    add_staff_work(run.database, run.rig.home)
    print_timings(page_timings(run.database, run.rig.home), f"The console on {total:,} decisions")

    replay = timed(run, "audit", "replay", *first_round, "--json")
    replayed = json.loads(replay.output)
    assert (replayed["replayed"], replayed["differing"]) == (first, 0)
    candidate, _ = workload.write_scorecard(run.rig.home / "candidate", seed=1)
    options = "--config", str(candidate.with_suffix(".toml")), "--against", f"{workload.MODEL}@1"
    backtest = timed(run, "model", "backtest", str(candidate), *options, *first_round)
    assert f"{first:,}" in backtest.output
    case = newest_decline(run.database)
    explain = timed(run, "audit", "explain", case.application_id)
    assert case.applicant_id in explain.output
    commands = ["status", f"report monitoring {workload.MODEL} --json", "audit search"]

    speeds = {"verify": first / verify.seconds, "replay": first / replay.seconds}
    rows = [
        ["worker, empty table", first, None, round(rates[0]), None],
        ["worker, full table", rounds[-1], None, round(rates[-1]), None],
        _row("audit verify, after the first round", first, verify, round(speeds["verify"])),
        _row("audit replay of the first round", first, replay, round(speeds["replay"])),
        _row("model backtest on the first round", first, backtest),
        _row("audit explain", total, explain),
        *(_row(command, total, timed(run, *command.split())) for command in commands),
    ]
    loans = run.rig.home / "loans.csv"
    loans.write_text(f"application_id,outcome\n{case.application_id},bad\n")
    timed(run, "outcomes", str(loans), role="worker")
    with_vintages = timed(run, "report", "monitoring", workload.MODEL, "--json")
    assert json.loads(with_vintages.output)["vintages"]
    rows.append(_row("report monitoring, with vintages", total, with_vintages))
    print_table(["", "decisions", "seconds", "a second", "peak MB"], rows)
    print_storage(run, total)
    return {
        "full_vs_empty_table": rates[-1] / rates[0],
        **{f"{name}_vs_worker": speed / rates[0] for name, speed in speeds.items()},
    }


def _row(name: str, decisions: int, result: Timed, rate: int | None = None) -> list:
    return [name, decisions, round(result.seconds, 2), rate, round(result.peak_mb)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for flag, help in ("--quick", "fewer decisions"), ("--large", "ten million decisions"):
        parser.add_argument(flag, dest="size", action="store_const", const=flag[2:], help=help)
    size = parser.parse_args().size or "default"
    with fresh_rig() as rig, rig.run(rig.feed()) as run:
        ratios = measure(run, _ROUNDS[size])
    if size == "large":
        for name, ratio in ratios.items():
            print(f"ratio {name} {ratio:.2f}")


if __name__ == "__main__":
    main()
