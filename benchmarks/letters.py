"""A mail run of addressed PDFs, as a user runs it, at two sizes: its time and its peak memory.

Every letter is a decline with four reasons and a credit score, which takes two pages.

Example:
  python -m benchmarks.letters --letters 1000 10000
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil

from benchmarks import workload
from scorestream.scoring import load
from scorestream.tables import write_table
from scorestream_cli.common.output import print_table
from tests.support.office import REPORT, Office

_TARGET_SECONDS_PER_LETTER = 600 / 10_000
_MAIL = "notice issue --all --output outbox --addresses addresses.csv --format pdf"


def fill(office: Office, letters: int) -> None:
    """Record this many declines, and write their addresses."""
    model = load(*workload.write_scorecard(office.folder))
    office.release(workload.MODEL, model)
    applications = workload.applications(letters * 20)
    declined = (each for each in applications if model.score(each["features"]).outcome == "decline")
    declines = islice(declined, letters)
    with write_table(office.folder / "addresses.csv", ["application_id", "name", "address"]) as out:
        while batch := [each | {"credit_report": REPORT} for each in islice(declines, 1_000)]:
            office.decide(*batch)
            out.write_rows(
                (each["application_id"], "Łucja Nguyễn", f"{number} Oak Street, Salem, OR 97301")
                for number, each in enumerate(batch, 1)
            )


def timed(office: Office, command: str) -> tuple[float, float, float]:
    """Return a command's seconds, CPU seconds and peak megabytes."""
    started = time.monotonic()
    process = psutil.Popen(
        [sys.executable, "-m", "scorestream_cli", *command.split()],
        cwd=office.folder,
        env=os.environ | office.env(),
        stdout=subprocess.DEVNULL,
    )
    peak_bytes = 0
    cpu_seconds = 0.0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            cpu_seconds = process.cpu_times().user + process.cpu_times().system
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"`{command}` failed")
    return time.monotonic() - started, cpu_seconds, peak_bytes / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few hundred letters")
    parser.add_argument("--letters", type=int, nargs="+", default=[200, 1_000], metavar="N")
    arguments = parser.parse_args()
    sizes = [50, 200] if arguments.quick else arguments.letters
    rows = []
    for letters in sizes:
        with tempfile.TemporaryDirectory() as folder:
            office = Office(Path(folder))
            fill(office, letters)
            seconds, cpu_seconds, peak_mb = timed(office, _MAIL)
            written = len(list(Path(folder, "outbox").glob("*.pdf")))
            if written != letters:
                raise SystemExit(f"{written} PDFs were written for {letters} declines")
            sent_seconds, _, _ = timed(office, "notice sent --manifest outbox/manifest.csv")
        figures = (seconds, cpu_seconds, peak_mb, sent_seconds)
        rows.append([letters, *(round(figure, 1) for figure in figures)])
    print_table(["Letters", "Seconds", "CPU seconds", "Peak MB", "Seconds to mark sent"], rows)
    print(f"ratio letters_vs_target {_TARGET_SECONDS_PER_LETTER * letters / seconds:.1f}")


if __name__ == "__main__":
    main()
