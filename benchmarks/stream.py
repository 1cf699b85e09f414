"""Kafka to PostgreSQL to Kafka: our worker beside the floor and the JVM and Python peers.

Each contender, in turns, works through the same backlog with a new group, database and output
topic on the same new servers. It is timed from outside, once it has warmed up on a fifth as many
events again. The Python peer has a shorter backlog of the same events.

Example:
  python -m benchmarks.stream --only ours --events 200000 --rounds 1 --latency-seconds 0
"""

import argparse
import sys
from dataclasses import replace
from statistics import median

from benchmarks import workload
from benchmarks.peers import CONTENDERS, FLOOR, OURS, PYTHON, Contender
from benchmarks.stream_answers import Answers, answers, check_complete, check_equal
from benchmarks.stream_measure import Latency, Throughput, latency, running, throughput
from benchmarks.stream_rig import Feed, Rig, fresh_rig
from scorestream_cli.common.output import print_table

LIVE_RATE = 1000
# As shares of --events: (the warm-up, what is timed). A JVM needs most of that warm-up.
_SHARES, _PYTHON_SHARES = (0.2, 1.0), (0.1, 0.15)
_QUICK = {"events": 100_000, "rounds": 1, "latency_seconds": 2}
# Ten million events show whether memory stays flat, and what indexes larger than memory cost.
_LARGE = {"events": 10_000_000, "rounds": 1, "only": ["ours", "floor"]}


class Race:
    """Runs contenders, and holds every peer to the answers that ours gave for the same feed."""

    def __init__(self, rig: Rig, events: int) -> None:
        self._rig, self._events = rig, events
        self._feeds: dict[int, Feed] = {}
        self._our_answers: dict[Feed, Answers] = {}

    def time(self, contender: Contender, compare: bool) -> Throughput:
        warm_up, events = self._sizes(contender)
        if events not in self._feeds:
            self._feeds[events] = self._rig.feed(workload.events(warm_up + events))
        feed = self._feeds[events]
        with self._rig.run(feed) as run:
            result = throughput(run, contender, warm_up)
            check_complete(run, contender.name)
            given = answers(run) if compare and contender.name != FLOOR.name else None
        if given and contender.name == OURS.name:
            self._our_answers[feed] = given
        elif given:
            check_equal(contender.name, given, self._reference(feed))
        return result

    def latency(self, contender: Contender, seconds: float) -> Latency:
        """One process or thread is enough for this rate, and a second only competes for a core."""
        alone = replace(contender, parallelism=1)
        with self._rig.run(self._rig.feed()) as run:
            return latency(run, alone, self._sizes(contender)[0], LIVE_RATE, seconds)

    def _sizes(self, contender: Contender) -> list[int]:
        shares = _PYTHON_SHARES if contender.name == PYTHON.name else _SHARES
        return [round(share * self._events) for share in shares]

    def _reference(self, feed: Feed) -> Answers:
        if feed not in self._our_answers:
            with self._rig.run(feed) as run:
                with running(run, OURS) as processes:
                    processes.wait_for(feed.count)
                self._our_answers[feed] = answers(run)
        return self._our_answers[feed]


def report(results: dict[str, list[Throughput]], latencies: dict[str, Latency]) -> None:
    rates = {name: median(each.rate for each in trials) for name, trials in results.items()}
    rows = []
    for name, trials in results.items():
        spread = (round(pick(each.rate for each in trials)) for pick in (min, max))
        cpu = (
            round(median(each.cpu_microseconds[part] for each in trials), 1)
            for part in ("worker", "database", "broker")
        )
        rows.append([name, round(rates[name]), *spread, *cpu])
    columns = ["events/s", "slowest", "fastest", "worker", "database", "broker"]
    print_table(["", *columns], rows, "Median throughput, and CPU microseconds per event")
    rows = [
        [
            name,
            round(max(max(each.memory_mb) for each in trials)),
            round(max(each.memory_growth_mb for each in trials)),
        ]
        for name, trials in results.items()
    ]
    title = "Memory of the largest process, and its growth from the first third to the last"
    print_table(["", "peak MB", "growth MB"], rows, title)
    if latencies:
        rows = [[name, round(it.p50_ms, 1), round(it.p99_ms, 1)] for name, it in latencies.items()]
        title = f"Latency from the scheduled send time, at {LIVE_RATE:,} events a second"
        print_table(["", "p50 ms", "p99 ms"], rows, title)
    if ours := rates.pop(OURS.name, None):
        for name, rate in rates.items():
            print(f"ratio stream_vs_{name} {ours / rate:.2f}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    add("--events", type=int, default=1_000_000, help="timed events in each run")
    add("--rounds", type=int, default=3)
    add("--latency-seconds", type=float, default=20, help="0 leaves latency out")
    add("--parallelism", type=int, nargs="+", help="try these numbers of processes or threads")
    add("--batch-size", type=int, nargs="+", help="try these batch sizes")
    add("--quick", action="store_true", help="few events: too few for a JVM to warm up")
    add("--large", action="store_true", help="ten million events, for ours and the floor")
    sizes = parser.parse_args()
    parser.set_defaults(**(_QUICK if sizes.quick else _LARGE if sizes.large else {}))
    return parser.parse_args()


def line_up(arguments: argparse.Namespace) -> dict[str, Contender]:
    """Return the chosen contenders by label, each in every variant that is to be tried."""
    variants = {}
    for contender in map(CONTENDERS.get, arguments.only):
        for parallelism in arguments.parallelism or [contender.parallelism]:
            for batch_size in arguments.batch_size or [contender.batch_size]:
                variant = replace(contender, parallelism=parallelism, batch_size=batch_size)
                suffix = "" if variant == contender else f"_{parallelism}x{batch_size or ''}"
                variants[contender.name + suffix] = variant
    return variants


def main() -> None:
    arguments = parse_arguments()
    contenders = line_up(arguments)
    compare = OURS.name in arguments.only and not set(arguments.only) <= {OURS.name, FLOOR.name}
    results: dict[str, list[Throughput]] = {label: [] for label in contenders}
    with fresh_rig() as rig:
        race = Race(rig, arguments.events)
        if arguments.rounds > 1:
            # Not counted: the first run on a new broker also pays for compiling the broker's code.
            race.time(next(iter(contenders.values())), compare=False)
        for number in range(arguments.rounds):
            # Every other round runs backwards, so that no contender always follows the same one.
            for label in list(contenders)[:: -1 if number % 2 else 1]:
                result = race.time(contenders[label], compare and number == 0)
                results[label].append(result)
                print(f"round {number + 1}: {label} {result.rate:,.0f} a second", file=sys.stderr)
        latencies = {
            label: race.latency(contender, arguments.latency_seconds)
            for label, contender in contenders.items()
            if arguments.latency_seconds and contender.name != FLOOR.name
        }
    if compare:
        print("Each peer published the same decisions as ours, and sampled rows are the same.\n")
    report(results, latencies)


if __name__ == "__main__":
    main()
