"""Kafka to PostgreSQL to Kafka: our worker beside the floor and the JVM and Python peers.

Each contender, in turns, works through the same backlog with a new group, database and output
topic on the same new servers. It is timed from outside, once it has warmed up. The Python peer has
a shorter backlog of the same events. `jvm` and `python` write to the table of our first release,
and the others to our own. `policy` is our worker with ten rules, an offer and a second card.
`bare` only inserts a row and sends the message on: it shows what latency the clients alone have.

Example:
  python -m benchmarks.stream --only ours --events 200000 --rounds 1 --latency-seconds 0
"""

import argparse
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from statistics import median

from benchmarks import workload
from benchmarks.peers import BARE, CONTENDERS, JVM, JVM_COPY, OURS, POLICY, PYTHON, Contender
from benchmarks.peers_own_table import seconds_to_finish_indexes
from benchmarks.stream_answers import Answers, answers, check_complete, check_equal
from benchmarks.stream_latency import Entrant, latencies
from benchmarks.stream_measure import Latency, Throughput, running, throughput
from benchmarks.stream_rig import RUNS_TO_WARM_THE_BROKER, Feed, Rig, Run, Table, fresh_rig
from scorestream_cli.common.output import print_table

LIVE_RATE = 1000
# The Python peer is slow enough to need only these shares of the warm-up and of the timed events.
_PYTHON_WARM_UP_SHARE = 0.5
_PYTHON_EVENTS_SHARE = 0.15
_COMPARED = {OURS.name, JVM.name, JVM_COPY.name, PYTHON.name}
_QUICK = {
    "events": 100_000,
    "warm_up": 20_000,
    "rounds": 1,
    "latency_seconds": 2,
    "lead_in_seconds": 2,
}
# Ten million events show whether rate, latency and memory stay flat as the table grows.
_LARGE = {"events": 10_000_000, "rounds": 1, "only": [OURS.name, JVM.name], "compare": False}


@dataclass
class Standing:
    """What was measured of one contender."""

    trials: list[Throughput] = field(default_factory=list)
    indexed_rates: list[float] = field(default_factory=list)
    """Each trial's rate, had the clock run on until every partition had its indexes."""
    latency: Latency | None = None

    @property
    def rate(self) -> float:
        return median(each.rate for each in self.trials)


class Race:
    """Runs contenders, and holds every peer to the answers that ours gave for the same feed."""

    def __init__(self, rig: Rig, arguments: argparse.Namespace) -> None:
        self._rig = rig
        self._arguments = arguments
        self._feeds: dict[int, Feed] = {}
        self._our_answers: dict[Feed, Answers] = {}

    def time(self, contender: Contender, standing: Standing, compare: bool) -> None:
        """Add a trial. With --large, the latency is measured on the table that it has filled."""
        warm_up, events = self._sizes(contender)
        if events not in self._feeds:
            self._feeds[events] = self._rig.feed(workload.events(warm_up + events))
        feed = self._feeds[events]
        model = self._rig.policy_model if contender.has_policy else None
        with self._rig.run(feed, contender.table, model) as run:
            result = throughput(run, contender, warm_up)
            check_complete(run, contender.name)
            seconds = events / result.rate
            if contender.table is Table.OWN:
                seconds += seconds_to_finish_indexes(run.database)
            standing.trials.append(result)
            standing.indexed_rates.append(events / seconds)
            is_compared = compare and contender.name in _COMPARED
            given = answers(run, contender.table) if is_compared else None
            if self._arguments.large and self._has_latency(contender):
                with self._rig.run_on(run.database, self._rig.feed()) as sequel:
                    [standing.latency] = self._latencies([(sequel, contender)])
        if given and contender.name == OURS.name:
            self._our_answers[feed] = given
        elif given:
            check_equal(contender.name, given, self._reference(feed))

    def time_latency(
        self, contenders: dict[str, Contender], standings: dict[str, Standing]
    ) -> dict[str, Latency]:
        """Return the latencies, timing side by side those that have none, on new databases."""
        known = {label: each.latency for label, each in standings.items() if each.latency}
        wanted = {
            label: contender
            for label, contender in contenders.items()
            if label not in known and self._has_latency(contender)
        }
        with ExitStack() as stack:
            runs = [
                (stack.enter_context(self._rig.run(self._rig.feed(), each.table)), each)
                for each in wanted.values()
            ]
            return known | dict(zip(wanted, self._latencies(runs), strict=True))

    def _has_latency(self, contender: Contender) -> bool:
        return self._arguments.latency_seconds > 0 and contender.name in self._arguments.latency_of

    def _latencies(self, runs: list[tuple[Run, Contender]]) -> list[Latency]:
        """One process or thread is enough for this rate, and a second only competes for a core."""
        entrants = [
            Entrant(run, replace(contender, parallelism=1), self._sizes(contender)[0])
            for run, contender in runs
        ]
        arguments = self._arguments
        return latencies(entrants, LIVE_RATE, arguments.lead_in_seconds, arguments.latency_seconds)

    def _sizes(self, contender: Contender) -> tuple[int, int]:
        """Return the number of events to warm up on, and the number to time."""
        warm_up = self._arguments.warm_up
        events = self._arguments.events
        if contender.name == PYTHON.name:
            return round(_PYTHON_WARM_UP_SHARE * warm_up), round(_PYTHON_EVENTS_SHARE * events)
        return warm_up, events

    def _reference(self, feed: Feed) -> Answers:
        if feed not in self._our_answers:
            with self._rig.run(feed) as run:
                with running(run, OURS) as processes:
                    processes.wait_for(feed.count)
                self._our_answers[feed] = answers(run, OURS.table)
        return self._our_answers[feed]


def report_throughput(standings: dict[str, Standing], suffix: str) -> None:
    rows = []
    for name, standing in standings.items():
        trials = standing.trials
        spread = (round(pick(each.rate for each in trials)) for pick in (min, max))
        cpu = (
            round(median(each.cpu_microseconds[part] for each in trials), 1)
            for part in ("worker", "database", "broker")
        )
        indexed = round(median(standing.indexed_rates))
        rows.append([name, round(standing.rate), *spread, indexed, *cpu])
    columns = ["events/s", "slowest", "fastest", "all indexed", "worker", "database", "broker"]
    print_table(["", *columns], rows, "Median throughput, and CPU microseconds per event")
    rows = [
        [
            name,
            round(max(max(each.memory_mb) for each in standing.trials)),
            round(max(each.memory_growth_mb for each in standing.trials)),
        ]
        for name, standing in standings.items()
    ]
    title = "Memory of the largest process, and its growth from the first third to the last"
    print_table(["", "peak MB", "growth MB"], rows, title)
    if (ours := standings.get(OURS.name)) is None:
        return
    for name, standing in standings.items():
        if name == POLICY.name:
            print(f"ratio policy_vs_plain{suffix} {standing.rate / ours.rate:.2f}")
        elif name != OURS.name:
            print(f"ratio stream_vs_{name}{suffix} {ours.rate / standing.rate:.2f}")
    if jvm := standings.get(JVM.name):
        print(f"ratio all_indexed_vs_jvm{suffix} {median(ours.indexed_rates) / jvm.rate:.2f}")


def report_latency(timed: dict[str, Latency], suffix: str) -> None:
    rows = [[name, round(it.p50_ms, 1), round(it.p99_ms, 1)] for name, it in timed.items()]
    title = f"Latency from the scheduled send time, at {LIVE_RATE:,} events a second"
    print_table(["", "p50 ms", "p99 ms"], rows, title)
    if OURS.name in timed and JVM.name in timed:
        ratio = timed[JVM.name].p50_ms / timed[OURS.name].p50_ms
        print(f"ratio latency_vs_jvm{suffix} {ratio:.2f}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    add("--events", type=int, default=600_000, help="timed events in each run")
    add("--warm-up", type=int, default=200_000, help="events before those; a JVM needs this many")
    add("--rounds", type=int, default=3, help="0 leaves throughput out")
    add("--no-compare", action="store_false", dest="compare", help="do not compare the answers")
    add(
        "--latency-of",
        nargs="+",
        choices=sorted({*_COMPARED, BARE.name}),
        default=[OURS.name, JVM.name, BARE.name],
    )
    add("--latency-seconds", type=float, default=10, help="0 leaves latency out")
    add(
        "--lead-in-seconds",
        type=float,
        default=40,
        help="before those; a JVM, and the broker, compile their code for small batches meanwhile",
    )
    add("--parallelism", type=int, nargs="+", help="try these numbers of processes or threads")
    add("--batch-size", type=int, nargs="+", help="try these batch sizes")
    add("--quick", action="store_true", help="few events: too few for a JVM to warm up")
    add("--large", action="store_true", help="ten million events, for ours and the JVM")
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


def _uncounted_runs(arguments: argparse.Namespace) -> int:
    """Without them, whoever goes first also pays for a cold broker and untouched memory."""
    if arguments.large:
        return 1
    return RUNS_TO_WARM_THE_BROKER if arguments.rounds > 1 else 0


def main() -> None:
    arguments = parse_arguments()
    contenders = line_up(arguments)
    compare = arguments.compare and {OURS.name} < _COMPARED.intersection(arguments.only)
    standings = {label: Standing() for label in contenders}
    with fresh_rig() as rig:
        race = Race(rig, arguments)
        for _ in range(_uncounted_runs(arguments)):
            race.time(next(iter(contenders.values())), Standing(), compare=False)
        for number in range(arguments.rounds):
            # Every other round runs backwards, so that no contender always follows the same one.
            for label in list(contenders)[:: -1 if number % 2 else 1]:
                race.time(contenders[label], standings[label], compare and number == 0)
                rate = standings[label].trials[-1].rate
                print(f"round {number + 1}: {label} {rate:,.0f} a second", file=sys.stderr)
        live = contenders if arguments.large else contenders | {BARE.name: BARE}
        timed = race.time_latency(live, standings)
    suffix = "_large" if arguments.large else ""
    if arguments.rounds:
        if compare:
            print("Each peer published the same decisions as ours, and sampled rows are equal.\n")
        report_throughput(standings, suffix)
        if arguments.large and OURS.name in standings:
            share = median(each.last_tenth_share for each in standings[OURS.name].trials)
            print(f"ratio last_tenth_vs_first {share:.2f}")
    if timed:
        report_latency(timed, suffix)


if __name__ == "__main__":
    main()
