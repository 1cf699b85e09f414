"""The fault suite: python -m tests.faults [--events N] [--faults N] [--seed N] [--only NAME...]"""

import argparse
import itertools
import random
import time
from collections import Counter

from tests.faults.checker import check
from tests.faults.drill import PROTOCOLS, drill
from tests.faults.faults import FAULTS, switch

MODES = [(protocol, on) for on in (False, True) for protocol in PROTOCOLS]


def schedule(count, seed):
    """Every fault in turn, in a seeded order. A backup is copied only while it is small."""
    shuffle, names = random.Random(seed), [name for name in FAULTS if name != "postgres_restored"]
    rounds = (shuffle.sample(names, len(names)) for _ in itertools.count())
    return [
        "postgres_restored",
        *itertools.islice(itertools.chain.from_iterable(rounds), count - 1),
    ]


def run(names, events, seed):
    """Strike each fault, spread evenly over the modes, and check the whole."""
    round_events = -(-events // len(names))
    with drill(seed, round_events, capacity=events + 100_000 * len(names)) as site:
        for number, name in enumerate(names):
            mode = MODES[number * len(MODES) // len(names)]
            if mode != (site.protocol, site.transactions):
                switch(site, *mode)
            started = time.monotonic()
            FAULTS[name](site)
            site.settle()
            seconds, setting = time.monotonic() - started, mode[0] + ", transactions" * mode[1]
            print(f"{number + 1:3} {name} ({setting}): {seconds:.0f} s", flush=True)
        assert site.stop_workers() == [0, 0]
        return check(site)


def main():
    parser = argparse.ArgumentParser(description="Harm real Kafka, PostgreSQL and workers.")
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--faults", type=int, default=105)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=FAULTS, metavar="NAME", help="these, in order")
    options, started = parser.parse_args(), time.monotonic()
    names = options.only or schedule(options.faults, options.seed)
    counts = run(names, options.events, options.seed)
    print(*(f"{count:,} {name}" for name, count in counts.items()), sep=", ")
    minutes = (time.monotonic() - started) / 60
    print(f"{len(names)} faults of {len(Counter(names))} kinds in {minutes:.0f} min: nothing lost")


if __name__ == "__main__":
    main()
