"""The fault suite: python -m tests.faults [--events N] [--faults N] [--seed N] [--only NAME...]"""

import argparse
import itertools
import os
import random
import shutil
import subprocess
import sys
import time
import traceback
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from ops.local.kafka import cache_folder
from ops.local.process import NotInstalled
from tests.faults.checker import check
from tests.faults.drill import PROTOCOLS, drill
from tests.faults.faults import FAULTS, SLOW_FAULTS, switch
from tests.faults.storage_faults import disk_full

MODES = [(protocol, transactions) for transactions in (False, True) for protocol in PROTOCOLS]
_ALL_FAULTS = FAULTS | SLOW_FAULTS | {"disk_full": disk_full}
_SIDE_DRILL_EVENTS = 5000
_ON_POSTGRES_18 = (
    "postgres_restored",
    "killed_when_copying",
    "postgres_killed",
    "one_event_on_two_partitions",
    "killed_while_a_partition_closes",
    "killed_while_the_outbox_is_published",
)


def schedule(count, seed):
    """Every fault in turn, in a seeded order. A backup is copied only while it is small."""
    shuffle = random.Random(seed)
    names = [name for name in FAULTS if name != "postgres_restored"]
    rounds = (shuffle.sample(names, len(names)) for _ in itertools.count())
    later = list(itertools.islice(itertools.chain.from_iterable(rounds), count - 1))
    # The last run with transactions, where a dead coordinator can hang the Kafka client.
    if "broker_killed" in later:
        later.remove("broker_killed")
        later.append("broker_killed")
    return ["postgres_restored", *later]


def run(names, events, seed, modes=MODES, not_run=None, **servers):
    """Strike each fault, spread evenly over the modes, and check the whole.

    Given `not_run`, a fault that this machine lacks the means for is added to it and passed over.
    """
    round_events = -(-events // len(names))
    with drill(seed, round_events, 3 * events + 100_000 * len(names), **servers) as site:
        for number, name in enumerate(names):
            protocol, transactions = modes[number * len(modes) // len(names)]
            if (protocol, transactions) != (site.protocol, site.transactions):
                switch(site, protocol, transactions)
            started = time.monotonic()
            try:
                _ALL_FAULTS[name](site)
            except NotInstalled as error:
                if not_run is None:
                    raise
                not_run[name] = error
                continue
            site.settle()
            mode = f"{protocol}, transactions" if transactions else protocol
            print(f"{number + 1:3} {name} ({mode}): {time.monotonic() - started:.0f} s", flush=True)
        assert site.stop_workers() == [0, 0]
        return {"faults": sum(name not in (not_run or ()) for name in names), **check(site)}


def slow_kinds(seed, not_run):
    """With small rounds, and the first and last of the modes."""
    events = _SIDE_DRILL_EVENTS * len(SLOW_FAULTS)
    return run(list(SLOW_FAULTS), events, seed, [MODES[0], MODES[-1]], not_run)


def on_a_small_disk(seed, _not_run):
    return run(["disk_full"], _SIDE_DRILL_EVENTS, seed, MODES[:1], brokers=1, small_disk=True)


def on_postgres_18(seed, _not_run):
    events = _SIDE_DRILL_EVENTS * len(_ON_POSTGRES_18)
    with patch.dict(os.environ, POSTGRES_BIN=_postgres_18()):
        return run(_ON_POSTGRES_18, events, seed, MODES[:1], brokers=1)


def _postgres_18():
    """Return the folder of its programs, which conda-forge's build provides if none is named."""
    if named := os.environ.get("POSTGRES_18_BIN"):
        return named
    # Started by root, the server runs as another user, who may not enter root's cache.
    parent = Path("/var/tmp") if os.geteuid() == 0 else cache_folder()
    folder = parent / "scorestream-postgresql-18"
    if not (folder / "bin" / "postgres").exists():
        if not shutil.which("micromamba"):
            raise NotInstalled("set POSTGRES_18_BIN, or install micromamba to have it fetched")
        install = ["create", "--quiet", "--yes", "-p", folder, "-c", "conda-forge", "postgresql=18"]
        subprocess.run(["micromamba", *install], check=True)
    assert folder.stat().st_uid == os.geteuid(), f"{folder} belongs to another user"
    return str(folder / "bin")


SIDE_DRILLS = {
    "slow_kinds": slow_kinds,
    "disk_full": on_a_small_disk,
    "postgres_18": on_postgres_18,
}
"""These have servers of their own."""


def main():
    parser = argparse.ArgumentParser(description="Harm real Kafka, PostgreSQL and workers.")
    parser.add_argument("--events", type=int, default=500_000, help="in the first drill")
    parser.add_argument("--faults", type=int, default=len(FAULTS), help="in the first drill")
    parser.add_argument("--seed", type=int, default=0)
    choices = [*FAULTS, *SLOW_FAULTS, *SIDE_DRILLS]
    parser.add_argument(
        "--only", nargs="+", choices=choices, metavar="NAME", help="these, in order"
    )
    options = parser.parse_args()
    started = time.monotonic()
    chosen = options.only or [*schedule(options.faults, options.seed), *SIDE_DRILLS]
    drills = {name: SIDE_DRILLS[name] for name in chosen if name in SIDE_DRILLS}
    if names := [name for name in chosen if name not in SIDE_DRILLS]:
        drills = {
            "first": lambda seed, not_run: run(names, options.events, seed, not_run=not_run)
        } | drills
    counts = Counter()
    not_run = {}
    failed = []
    for name, strike in drills.items():
        print(f"Drill: {name}", flush=True)
        try:
            counts.update(strike(options.seed, not_run))
        except NotInstalled as error:
            not_run[name] = error
        except Exception:
            traceback.print_exc()
            failed.append(name)
    print(*(f"{count:,} {name}" for name, count in counts.items()), sep=", ")
    verdict = f"FAILED: {', '.join(failed)}" if failed else "nothing lost"
    print(f"{(time.monotonic() - started) / 60:.1f} min: {verdict}")
    for name, error in not_run.items():
        print(f"NOT RUN: {name}: {error}")
    sys.exit(1 if failed else 2 if not_run else 0)


if __name__ == "__main__":
    main()
