"""A million-row CSV through `scorestream score`, against pypmml and jpmml-evaluator.

Both sides read CSV, and write CSV with the id, the score and four reason codes; ours adds its empty
`error` column. Our time is the whole command's. The peers are timed warm on fewer rows, and scaled
to the whole file. Each side has its fastest pass within the same few seconds.
The ratio is the worst of the three cards. Our time with every result column is
shown beside it.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from benchmarks import workload
from benchmarks.peer_files import PEERS, SECONDS

BLOCK_ROWS = 20_000
# The file repeats so many applicants, since making a million takes longer than scoring them.
DISTINCT_ROWS = 100_000
PEER_CELLS = 400_000
PEER_RESULTS = ["score", "reason_1", "reason_2", "reason_3", "reason_4"]


def write_applicants(path, rows, characteristics):
    header, *lines = applicant_lines(min(rows, DISTINCT_ROWS), characteristics)
    with path.open("wb") as file:
        file.write(header)
        file.writelines(islice(cycle(lines), rows))
        file.flush()
        os.fsync(file.fileno())  # Or the disk would still be busy while we are timed.
    return path


def applicant_lines(rows, characteristics):
    options = {"quoting_style": "none", "quoting_header": "none"}
    with io.BytesIO() as file:
        for start in range(0, rows, BLOCK_ROWS):
            block = workload.applicants(min(BLOCK_ROWS, rows - start), characteristics, seed=start)
            ids = pa.array([f"A{start + row:08}" for row in range(len(block))])
            pyarrow.csv.write_csv(
                block.add_column(0, "application_id", ids),
                file,
                pyarrow.csv.WriteOptions(include_header=start == 0, **options),
            )
        return file.getvalue().splitlines(keepends=True)


def ours(pmml, config, table, output, results=()):
    """Return the command's seconds and its peak memory in MB."""
    command = ["-m", "scorestream_cli", "score", pmml, table, "--config", config, "-o", output]
    command += [f"--only={name}" for name in results]
    start = time.perf_counter()
    process = psutil.Popen([sys.executable, *command], stderr=subprocess.PIPE)
    peak = 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    if process.returncode:
        sys.exit(process.stderr.read().decode())
    return time.perf_counter() - start, peak / 1e6


def our_fastest(*arguments):
    """Return the seconds and memory of the fastest run, of as many as a peer has time for."""
    runs = []
    while sum(seconds for seconds, _ in runs) < SECONDS:
        runs.append(ours(*arguments))
    return min(runs)


def theirs(peer, pmml, table, output, rows):
    """Return the seconds that a peer would take for that many rows."""
    command = [sys.executable, "-c", "from benchmarks.peer_files import main; main()"]
    start_up, a_row = subprocess.check_output([*command, peer, pmml, table, output]).split()[-2:]
    return float(start_up) + float(a_row) * rows


def first_scores(path, column):
    return pyarrow.csv.open_csv(path).read_next_batch()[column].to_numpy()[:500]


def with_score_output(pmml):
    """Return a copy that declares the score as an Output field, or pypmml would not give it."""
    field = '<OutputField name="points" feature="predictedValue" dataType="double"/>'
    copy = pmml.with_name("peers.pmml")
    copy.write_text(pmml.read_text().replace("<Output>", f"<Output>{field}"))
    return copy


def compare(folder, characteristics, rows):
    pmml, config = workload.write_scorecard(folder, characteristics)
    table = write_applicants(folder / "all.csv", rows, characteristics)
    peer_rows = min(PEER_CELLS // characteristics, rows // 10)
    with table.open() as file:
        (folder / "part.csv").write_text("".join(next(file) for _ in range(peer_rows + 1)))
    with_every_column, _ = ours(pmml, config, table, folder / "whole.csv")
    seconds, memory = our_fastest(pmml, config, table, folder / "ours.csv", PEER_RESULTS)
    scores = first_scores(folder / "ours.csv", "score")
    peers = {}
    for peer in PEERS:
        peers[peer] = theirs(
            peer, with_score_output(pmml), folder / "part.csv", folder / "theirs.csv", rows
        )
        if not np.array_equal(scores, first_scores(folder / "theirs.csv", "points")):
            sys.exit(f"{peer} gave other scores")
    ratio = min(peers.values()) / seconds
    print(
        f"{characteristics} characteristics, {rows:,} rows: scorestream {seconds:.1f} s in"
        f" {memory:.0f} MB ({with_every_column:.1f} s with every column);"
        f" {', '.join(f'{peer} {s:.0f} s' for peer, s in peers.items())}"
        f" (from {peer_rows:,} rows); {ratio:.1f}x",
        flush=True,
    )
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--characteristics", type=int, nargs="+", default=[5, 20, 200])
    parser.add_argument("--quick", action="store_const", const=100_000, dest="rows")
    arguments = parser.parse_args()
    ratios = []
    for characteristics in arguments.characteristics:
        with tempfile.TemporaryDirectory() as scratch:
            ratios.append(compare(Path(scratch), characteristics, arguments.rows))
    print(f"ratio file_vs_python {min(ratios):.1f}")


if __name__ == "__main__":
    main()
