"""Bytes on disk, and the worker's and the database's CPU, for a decision in batches of each size.

Up to some hundreds of applications a second, each is a batch of its own. Under a backlog, batches
have a thousand or more. Kafka is left out: the time is from a message's bytes to its decision's.

Example:
  python -m benchmarks.sizing
"""

import argparse
import time
from collections.abc import Iterator
from itertools import islice

import psutil
from sqlalchemy import Engine

from benchmarks import workload
from benchmarks.stream_rig import Run, fresh_rig
from scorestream.runtime import prepare_for_batches
from scorestream_cli.common.output import print_table
from scorestream_registry.audit.decider import Decider
from scorestream_registry.audit.origins import KafkaOrigin
from scorestream_registry.audit.positions import Progress, Start, Stream
from scorestream_registry.database.connection import connect
from scorestream_worker.messages.codec import Decoder
from scorestream_worker.messages.settings import MessageSettings

# The size of a batch, and how many are decided.
_BATCHES = {1: 4_000, 10: 1_000, 1_000: 40}
_STREAM = Stream("scorestream", "applications", "")

SIZES = {
    "row": "SELECT sum(pg_table_size(relid)) FROM pg_partition_tree('decisions')",
    "indexes": "SELECT sum(pg_indexes_size(relid)) FROM pg_partition_tree('decisions')",
    "key": "SELECT pg_total_relation_size('event_keys')",
    "seal": "SELECT pg_total_relation_size('seals')",
    "waiting tally": "SELECT pg_total_relation_size('tallies')",
}


def origins(size: int, count: int) -> Iterator[KafkaOrigin]:
    events = workload.events(size * count)
    for start in range(0, size * count, size):
        progress = Progress(_STREAM, {0: Start(start, committed=True)}, {0: start + size})
        offsets = list(range(start, start + size))
        payloads = list(islice(events, size))
        yield KafkaOrigin(
            *_STREAM[:2], [0] * size, offsets, [-1] * size, payloads, progress=progress
        )


def sizes(engine: Engine) -> list[int]:
    with engine.connect() as connection:
        return [int(connection.exec_driver_sql(query).scalar()) for query in SIZES.values()]


def measure(run: Run, size: int, count: int) -> list[float]:
    """CPU microseconds of the worker and the database, then bytes, for each decision."""
    engine = connect(run.database.url_for("worker"), worker=True)
    decider = Decider(engine)
    decoder = Decoder(MessageSettings(), None)
    warm_up, *batches = origins(size, count + 1)
    decider.decide(decoder.decode(warm_up))
    with engine.connect() as connection:
        server = psutil.Process(connection.exec_driver_sql("SELECT pg_backend_pid()").scalar())

    def counters() -> list[float]:
        return [time.process_time() * 1e6, sum(server.cpu_times()[:2]) * 1e6, *sizes(engine)]

    before = counters()
    for origin in batches:
        decider.decide(decoder.decode(origin))
    after = counters()
    decider.close()
    return [(end - start) / (size * count) for start, end in zip(before, after, strict=True)]


def main() -> None:
    argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    ).parse_args()
    prepare_for_batches()
    rows = []
    with fresh_rig() as rig:
        for size, count in _BATCHES.items():
            with rig.run(rig.feed()) as run:
                rows.append([size, *(round(figure, 1) for figure in measure(run, size, count))])
    print_table(["batch", "worker µs", "database µs", *SIZES], rows, "For each decision")


if __name__ == "__main__":
    main()
