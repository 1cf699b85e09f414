"""Run every benchmark, one at a time, and end with all their ratios."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(__file__).parent


def benchmarks(large: bool) -> list[str]:
    """Return the names of the modules that can be run, or of those that take --large."""
    marks = ['\nif __name__ == "__main__":', *(['"--large"'] if large else [])]
    modules = sorted(FOLDER.glob("[a-z]*.py"))
    return [path.stem for path in modules if all(mark in path.read_text() for mark in marks)]


def run(name: str, options: list[str]) -> tuple[bool, list[str]]:
    """Run a benchmark, showing its output. Return whether it succeeded, and its ratio lines."""
    print(f"\n== {name} ==", flush=True)
    started, ratios = time.monotonic(), []
    command = [sys.executable, "-u", "-m", f"benchmarks.{name}", *options]
    with subprocess.Popen(command, cwd=FOLDER.parent, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if line.startswith("ratio "):
                ratios.append(line)
            else:
                print(line, end="", flush=True)
    print(f"({name} took {time.monotonic() - started:.0f} s)", flush=True)
    return process.returncode == 0, ratios


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="small inputs, to see that all runs")
    size.add_argument("--large", action="store_true", help="the benchmarks on ten million rows")
    parser.add_argument("--only", nargs="+", choices=benchmarks(large=False), help="run just these")
    arguments = parser.parse_args()
    options = ["--quick"] if arguments.quick else ["--large"] if arguments.large else []
    results = {name: run(name, options) for name in arguments.only or benchmarks(arguments.large)}
    failed = [name for name, (succeeded, _) in results.items() if not succeeded]
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    print("\n" + "".join(line for _, ratios in results.values() for line in ratios), end="")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
