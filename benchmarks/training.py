"""Train on a million rows of 20 variables, beside optbinning.

Each side is a fresh process that reads the same CSV file and fits a card with its defaults.
Ours is the whole command, so its time also covers the report and the model's files.
It is the median of three runs, since a run of a few seconds is easily disturbed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.csv

from benchmarks import peer_scorecards
from benchmarks.made_up_loans import made_up_loans
from scorestream.reports import ScoreCounts, auc

# A small parent starts the measured process, which would otherwise inherit our peak memory.
_MEASURE = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status != 0)
"""


def measured(*arguments: object) -> tuple[float, float, float]:
    """Run Python with these arguments. Return seconds, CPU seconds and peak megabytes."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    started = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(result.stderr)
    cpu_seconds, peak = map(float, result.stdout.split())
    return (
        time.perf_counter() - started,
        cpu_seconds,
        peak / 1024 ** (1 + (sys.platform == "darwin")),
    )


def fit_peer(folder: Path) -> None:
    import pandas as pd

    rows = pd.read_csv(folder / "training.csv")
    test = pd.read_csv(folder / "test.csv")
    bad = rows.pop("bad")
    np.save(
        folder / "peer",
        peer_scorecards.bad_probabilities("optbinning", rows, bad, test[list(rows)]),
    )


def compare(folder: Path, rows: int) -> None:
    from scorestream.scoring import load  # Not at the top, where the peer would pay for it.

    test = made_up_loans(100_000, seed=2)
    pyarrow.csv.write_csv(made_up_loans(rows, seed=1), folder / "training.csv")
    pyarrow.csv.write_csv(test, folder / "test.csv")
    train = ["train", folder / "training.csv", "--target", "bad", "--bad", 1, "--out", folder]
    _, ours, _ = sorted(measured("-m", "scorestream_cli", *train) for _ in range(3))
    scores = load(folder / "model.pmml").score_batch(test).score
    peer = measured("-m", "benchmarks.training", "--peer", folder)
    print(f"{rows:,} rows of 20 variables; AUC on {len(test):,} others")
    sides = ("scorestream", ours, scores), ("optbinning", peer, -np.load(folder / "peer.npy"))
    for name, (seconds, cpu_seconds, megabytes), goodness in sides:
        area = auc(ScoreCounts.of(goodness, test["bad"].to_numpy()))
        print(
            f"{name:12} {seconds:6.2f} s {cpu_seconds:6.2f} CPU s {megabytes:6.0f} MB "
            f" AUC {area:.4f}"
        )
    print(f"ratio train_vs_optbinning {peer[0] / ours[0]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="50,000 rows")
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        fit_peer(arguments.peer)
    elif "optbinning" not in peer_scorecards.installed():
        raise SystemExit("optbinning is not installed: pip install -e '.[bench]'")
    else:
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder), 50_000 if arguments.quick else 1_000_000)


if __name__ == "__main__":
    main()
