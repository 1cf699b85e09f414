"""What a peer needs in order to write to our own table on the same terms as our workers."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from hashlib import sha256
from uuid import UUID

import msgspec
import psycopg

from benchmarks import workload
from ops.local.postgres import Database
from scorestream_registry import connect
from scorestream_registry.audit.rows.inputs import InputLayout, store_layouts
from scorestream_registry.audit.rows.partitions import PartitionKeeper

INPUT_NAMES = tuple(feature.name for feature in workload.features())
INPUT_LAYOUT = UUID(bytes=sha256(msgspec.json.encode(INPUT_NAMES)).digest()[:16])
_TEND_SECONDS = 1
_UNINDEXED = "SELECT number FROM decision_partitions WHERE NOT is_indexed FOR UPDATE"


@contextmanager
def tended(database: Database) -> Iterator[None]:
    """Store the layout of the inputs, and tend the partitions meanwhile as a worker does."""
    engine = connect(database.url_for("worker"))
    with engine.begin() as connection:
        store_layouts(connection, [InputLayout(INPUT_NAMES, INPUT_LAYOUT.bytes)])
    failures: list[Exception] = []
    keeper = PartitionKeeper(engine, failures.append)
    finished = threading.Event()

    def tend() -> None:
        while not finished.wait(_TEND_SECONDS):
            keeper.tend()

    with ThreadPoolExecutor(1) as thread:
        tending = thread.submit(tend)
        try:
            yield
        finally:
            finished.set()
    tending.result()
    keeper.close()
    engine.dispose()
    if failures:
        raise failures[0]


def seconds_to_finish_indexes(database: Database) -> float:
    """Return how long the indexes take that a backlog has put off. The table stays as it is."""
    with psycopg.connect(database.url) as connection:
        partitions = connection.execute(_UNINDEXED).fetchall()
        start = time.perf_counter()
        for partition in partitions:
            connection.execute("SELECT create_decision_indexes(%s)", partition)
        seconds = time.perf_counter() - start
        connection.rollback()
    return seconds
