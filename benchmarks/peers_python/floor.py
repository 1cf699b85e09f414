"""The floor: consume, COPY ready-made rows, produce ready-made messages, commit offsets.

Nothing is decoded, scored or hashed. Usage: python floor.py PLAN
"""

import json
import multiprocessing
import os
import pickle
import sys
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psycopg
from confluent_kafka import Consumer, KafkaException, Producer

COPY_START = b"PGCOPY\n\xff\r\n\0" + bytes(8)
COPY_END = b"\xff\xff"
# The bytes of a row that hold its first field, which is the seal.
SEAL_BYTES = np.arange(6, 14)


class ReadyMade:
    """What benchmarks/peers_floor.py has made. No two processes take the same row."""

    def __init__(self, folder):
        self.tables, self.messages = pickle.loads((folder / "index").read_bytes())
        self.files = {table: os.open(folder / table, os.O_RDONLY) for table in self.tables}
        self.taken = multiprocessing.Value("q", 0)

    def take(self, count, seal):
        """Yield the COPY statement and the rows for each table. The seal chooses the partition."""
        with self.taken.get_lock():
            first = self.taken.value
            self.taken.value += count
        for table, (columns, ends) in self.tables.items():
            edges = ends[first : first + count + 1]
            rows = np.empty(edges[-1] - edges[0], np.uint8)
            os.preadv(self.files[table], [rows], edges[0])
            rows[(edges[:-1] - edges[0])[:, None] + SEAL_BYTES] = list(seal.to_bytes(8))
            yield f"COPY {table} ({', '.join(columns)}) FROM STDIN (FORMAT binary)", rows.data


def clients(plan, failures):
    common = {"bootstrap.servers": plan["bootstrap_servers"]}
    consumer = Consumer(
        common
        | {
            "group.id": plan["group"],
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed",
            "fetch.queue.backoff.ms": 10,
            "queued.max.messages.kbytes": 16_384,
        }
    )
    producer = Producer(
        common
        | {
            "enable.idempotence": True,
            "acks": "all",
            "compression.type": plan["compression"],
            "partitioner": "murmur2_random",
            "linger.ms": 50,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: failures.append(error),
        }
    )
    return consumer, producer


def work(plan, ready):
    failures = []
    consumer, producer = clients(plan, failures)
    produce, topic, messages = producer.produce, plan["decisions"], cycle(ready.messages)
    connection = psycopg.connect(plan["database_url"])
    cursor = connection.cursor()
    consumer.subscribe([plan["applications"]])
    while not failures:
        if count := len(consumer.consume(plan["batch_size"], 0.01)):
            [(seal,)] = cursor.execute("SELECT nextval('seal_ids')")
            for statement, rows in ready.take(count, seal):
                with cursor.copy(statement) as copy:
                    for part in (COPY_START, rows, COPY_END):
                        copy.write(part)
            connection.commit()
            for key, value in islice(messages, count):
                produce(topic, value, key)
            producer.flush()
            consumer.commit(asynchronous=True)
    raise KafkaException(failures[0])


if __name__ == "__main__":
    plan = json.loads(Path(sys.argv[1]).read_text())
    ready = ReadyMade(Path(plan["ready_made"]))
    for _ in range(plan["parallelism"]):
        multiprocessing.get_context("fork").Process(target=work, args=[plan, ready]).start()
