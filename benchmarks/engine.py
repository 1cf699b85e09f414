"""One application and batches against JPMML in a warm JVM, and the time to `--help`.

Both sides start from applicants in memory, run on one thread, and give four reasons. JPMML has
none for trees, so those are raced without reasons, and shown with ours as well. Each figure is the
CPU time of the fastest pass, and each ratio the worst of the six models. The ratio against
JPMML-Transpiler is the worst of the models that it compiles.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import msgspec

from benchmarks import other_models, workload
from benchmarks.peers_jvm import java_command
from scorestream.scoring import load

BATCH_ROWS = 10_000
SINGLE_ROWS = 1_000
# The JVM runs until it has not got faster for this many times as long as we run in all.
JVM_PATIENCE = 2.5


@dataclass(frozen=True)
class Timing:
    """Seconds an application."""

    jpmml: float
    transpiled: float | None
    row: float
    batch: float


def fastest(work, seconds, clock=time.process_time):
    best, end = math.inf, clock() + seconds
    while (start := clock()) < end:
        work()
        best = min(best, clock() - start)
    return best


def time_ours(model, batch, seconds):
    """Return the seconds an application, one at a time and in a batch."""
    rows = batch[:SINGLE_ROWS].to_pylist()

    def one_by_one():
        for row in rows:
            model.score(row)

    model.score(rows[0])
    in_batch = fastest(lambda: model.score_batch(batch), seconds) / len(batch)
    return fastest(one_by_one, seconds) / len(rows), in_batch


def evaluate_command():
    """JPMML-Transpiler comes with its makers' Python package, jpmml-evaluator."""
    *command, class_path, name = java_command("Evaluate")
    package = Path(find_spec("jpmml_evaluator").origin).parent
    jars = [str(jar) for jar in sorted(package.glob("*/*.jar")) if "slf4j" not in jar.name]
    return [*command, os.pathsep.join([class_path, *jars]), name]


def time_theirs(pmml, rows, result, mode, seconds, our_sums):
    """Return JPMML's seconds an application, or None if it cannot compile the model."""
    lines = pmml.with_name("applicants.jsonl")
    lines.write_bytes(msgspec.json.Encoder().encode_lines(rows))
    arguments = [str(JVM_PATIENCE * seconds), pmml, lines, result, mode]
    output = subprocess.check_output([*evaluate_command(), *arguments])
    last_line = output.splitlines()[-1]
    if last_line.endswith(b"fails"):
        return None
    each, their_sum = map(float, last_line.split())
    if not all(math.isclose(ours, their_sum, rel_tol=1e-6) for ours in our_sums):
        sys.exit(f"{pmml.parent.name}: the engines did not get the same results")
    return each


def measure(pmml, config, seconds, characteristics=20, trees=False):
    model = load(pmml, config)
    batch = applicants(characteristics)
    rows = batch[:SINGLE_ROWS].to_pylist()
    scores = model.score_batch(batch)
    if not trees and scores.reasons is None:
        sys.exit(f"{pmml.parent.name}: we gave no reasons, and JPMML does")
    sums = [sum(model.score(row).raw_score for row in rows), scores.raw_score[: len(rows)].sum()]
    result = "probability(1)" if trees else "score"
    theirs = [
        time_theirs(pmml, rows, result, mode, seconds, sums)
        for mode in ("interpreted", "transpiled")
    ]
    return Timing(*theirs, *time_ours(model, batch, seconds))


def applicants(characteristics=20):
    return workload.applicants(BATCH_ROWS, characteristics, seed=3).to_batches()[0]


def report(name, timing):
    transpiled = "fails" if timing.transpiled is None else f"{timing.transpiled * 1e6:.2f}"
    print(
        f"{name:<20} {timing.jpmml * 1e6:>8.2f} {transpiled:>10} {timing.row * 1e6:>8.2f}"
        f" {timing.batch * 1e6:>8.3f} {timing.jpmml / timing.row:>7.1f}x"
        f" {timing.jpmml / timing.batch:>7.1f}x",
        flush=True,
    )
    return timing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="too short for the JVM to warm up")
    seconds = 0.3 if parser.parse_args().quick else 1
    ours = f"{'one':>8} {'batch':>8}"
    print(f"{'microseconds a row':<20} {'JPMML':>8} {'transpiled':>10} {ours} {ours}")
    timings = []
    with tempfile.TemporaryDirectory() as scratch:
        for size in (5, 20, 200):
            files = workload.write_scorecard(Path(scratch, str(size)), size)
            timings.append(report(f"{size} characteristics", measure(*files, seconds, size)))
        for name in ("expressions", "segments", "trees"):
            files = getattr(other_models, f"write_{name}")(Path(scratch, name))
            timings.append(report(name, measure(*files, seconds, trees=name == "trees")))
        with_reasons = load(*files, workload.applicants(2000, seed=2))
        row, batch = time_ours(with_reasons, applicants(), seconds)
        explained = report("trees, with reasons", replace(timings[-1], row=row, batch=batch))
    command = [Path(sys.executable).with_name("scorestream"), "--help"]
    help_seconds = fastest(lambda: subprocess.check_output(command), seconds, time.perf_counter)
    print(f"scorestream --help: {help_seconds * 1e3:.0f} ms")
    print(f"ratio row_vs_jpmml {min(t.jpmml / t.row for t in timings):.2f}")
    print(f"ratio batch_vs_jpmml {min(t.jpmml / t.batch for t in timings):.1f}")
    transpiled = [t.transpiled / t.batch for t in timings if t.transpiled is not None]
    print(f"ratio batch_vs_transpiler {min(transpiled):.1f}")
    print(f"ratio tree_reasons_vs_jpmml {explained.jpmml / explained.batch:.1f}")


if __name__ == "__main__":
    main()
