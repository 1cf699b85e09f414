"""One application and batches against JPMML-Evaluator in a warm JVM, and the time to `--help`.

Both sides start from applicants in memory, run on one thread, and give four reasons, except that
JPMML has none for trees. Each figure is the CPU time of the fastest pass, and each ratio the worst
of its models.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec

from benchmarks import other_models, workload
from benchmarks.peers_jvm import java_command
from scorestream.scoring import load

BATCH_ROWS = 10_000
SINGLE_ROWS = 1_000


@dataclass(frozen=True)
class Timing:
    """Seconds an application."""

    jpmml: float
    row: float
    batch: float


def fastest(work, seconds, clock=time.process_time):
    best, end = math.inf, clock() + seconds
    while (start := clock()) < end:
        work()
        best = min(best, clock() - start)
    return best


def measure(pmml, config, seconds, characteristics=20, trees=False):
    sample = workload.applicants(2000, seed=2) if trees else None
    model = load(pmml, config, sample)
    batch = workload.applicants(BATCH_ROWS, characteristics, seed=3).to_batches()[0]
    rows = batch[:SINGLE_ROWS].to_pylist()
    lines = pmml.with_name("applicants.jsonl")
    lines.write_bytes(msgspec.json.Encoder().encode_lines(rows))
    arguments = [str(8 * seconds), pmml, lines, "probability(1)" if trees else "score"]
    output = subprocess.check_output([*java_command("Evaluate"), *arguments])
    jpmml, their_sum = map(float, output.split())
    scores = model.score_batch(batch)
    sums = [sum(model.score(row).raw_score for row in rows), scores.raw_score[: len(rows)].sum()]
    if scores.reasons is None or not all(math.isclose(s, their_sum, rel_tol=1e-6) for s in sums):
        sys.exit(f"{pmml.parent.name}: the engines did not do the same work")

    def one_by_one():
        for row in rows:
            model.score(row)

    in_batch = fastest(lambda: model.score_batch(batch), seconds) / len(batch)
    return Timing(jpmml, fastest(one_by_one, seconds) / len(rows), in_batch)


def report(name, timing):
    print(
        f"{name:<20} {timing.jpmml * 1e6:>8.2f} {timing.row * 1e6:>8.2f} {timing.batch * 1e6:>8.2f}"
        f" {timing.jpmml / timing.row:>7.1f}x {timing.jpmml / timing.batch:>7.1f}x",
        flush=True,
    )
    return timing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="too short for the JVM to warm up")
    seconds = 0.3 if parser.parse_args().quick else 1
    print(
        f"{'microseconds a row':<20} {'JPMML':>8} {'one':>8} {'batch':>8} {'one':>8} {'batch':>8}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        cards, others = [], {}
        for size in (5, 20, 200):
            files = workload.write_scorecard(Path(scratch, str(size)), size)
            cards.append(report(f"{size} characteristics", measure(*files, seconds, size)))
        for name in ("expressions", "segments", "trees"):
            files = getattr(other_models, f"write_{name}")(Path(scratch, name))
            others[name] = report(name, measure(*files, seconds, trees=name == "trees"))
    command = [Path(sys.executable).with_name("scorestream"), "--help"]
    help_seconds = fastest(lambda: subprocess.check_output(command), seconds, time.perf_counter)
    print(f"scorestream --help: {help_seconds * 1e3:.0f} ms")
    print(f"ratio row_vs_jpmml {min(card.jpmml / card.row for card in cards):.1f}")
    print(f"ratio batch_vs_jpmml {min(card.jpmml / card.batch for card in cards):.1f}")
    for name, timing in others.items():
        print(f"ratio {name}_batch_vs_jpmml {timing.jpmml / timing.batch:.1f}")


if __name__ == "__main__":
    main()
