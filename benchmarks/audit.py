"""The audit log's commands on a table that the real worker has filled.

The worker is timed on the empty table and on the full one. Then each command is run as a user
runs it, under the auditor's login. Times include start-up, which swamps a small table, so only
the large run ends with ratios.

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
from statistics import median

import psutil
import psycopg

from benchmarks import workload
from benchmarks.console_pages import page_milliseconds
from benchmarks.peers import OURS
from benchmarks.sizing import SIZES
from benchmarks.stream_measure import throughput
from benchmarks.stream_rig import SCORESTREAM, Run, fresh_rig
from scorestream_cli.common.output import print_table

# The number of events in each round. The first and the last are the ones that are compared.
_ROUNDS = {
    "quick": [100_000, 100_000],
    "default": [300_000, 300_000],
    "large": [1_000_000, 4_000_000, 4_000_000, 1_000_000],
}
_DISTINCT_APPLICANTS = 50_000
_EXPLAINED = 5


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


def timed(run: Run, *arguments: str) -> Timed:
    """Run a command, and watch the memory of its largest process."""
    settings = {"SCORESTREAM_DATABASE_URL": run.database.url_for("auditor")}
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


def explain_seconds(run: Run) -> float:
    with psycopg.connect(run.database.url) as connection:
        query = "SELECT application_id FROM decisions ORDER BY key LIMIT %s"
        ids = [id for (id,) in connection.execute(query, [_EXPLAINED])]
    results = [timed(run, "audit", "explain", id) for id in ids]
    assert all(id in result.output for id, result in zip(ids, results, strict=True))
    return median(result.seconds for result in results)


def print_storage(run: Run, decisions: int) -> None:
    with psycopg.connect(run.database.url) as connection:
        sizes = [connection.execute(query).fetchone()[0] for query in SIZES.values()]
    each = [round(size / decisions) for size in sizes]
    print_table(list(SIZES), [each], "Bytes on disk for each decision")


def measure(run: Run, rounds: list[int]) -> dict[str, float]:
    """Print the figures, and return their ratios."""
    total = sum(rounds)
    proofs = "verify", "replay"
    rates = [fill(run, rounds[0], 0)]
    first_round_end = datetime.now(UTC).isoformat()
    rates += [fill(run, count, seed) for seed, count in enumerate(rounds[1:], 1)]
    pages = [[name, *map(round, times)] for name, times in page_milliseconds(run).items()]
    print_table(
        ["", "median ms", "slowest ms"], pages, "The console, as soon as the last is decided"
    )
    results = {name: timed(run, "audit", name, "--json") for name in proofs}
    verified, replayed = (json.loads(results[name].output) for name in proofs)
    assert (verified["intact_by_table"]["decisions"], verified["findings"]) == (total, [])
    assert (replayed["replayed"], replayed["differing"]) == (total, 0)
    speeds = {name: total / results[name].seconds for name in proofs}

    candidate, _ = workload.write_scorecard(run.rig.home / "candidate", seed=1)
    options = "--config", str(candidate.with_suffix(".toml")), "--against", workload.MODEL
    backtest = timed(run, "model", "backtest", str(candidate), *options, "--to", first_round_end)
    assert f"{rounds[0]:,}" in backtest.output
    monitoring = timed(run, "report", "monitoring", workload.MODEL, "--json")

    rows = [
        ["worker, empty table", rounds[0], None, round(rates[0]), None],
        ["worker, full table", rounds[-1], None, round(rates[-1]), None],
        ["audit explain", total, round(explain_seconds(run), 2), None, None],
        *(_row(f"audit {name}", total, results[name], round(speeds[name])) for name in proofs),
        _row("model backtest", rounds[0], backtest),
        _row("report monitoring", total, monitoring),
    ]
    print_table(["", "decisions", "seconds", "a second", "peak MB"], rows)
    print_storage(run, total)
    return {
        "full_vs_empty_table": rates[-1] / rates[0],
        **{f"{name}_vs_worker": speeds[name] / rates[0] for name in proofs},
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
