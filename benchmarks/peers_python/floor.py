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

import psycopg
from confluent_kafka import Consumer, KafkaException, Producer

COPY_START = b"PGCOPY\n\xff\r\n\0" + bytes(8)
COPY_END = b"\xff\xff"


class ReadyMade:
    """What benchmarks/peers_floor.py has made. No two processes take the same row."""

    def __init__(self, folder):
        self.columns, self.ends, self.messages = pickle.loads((folder / "index").read_bytes())
        self.rows = os.open(folder / "rows", os.O_RDONLY)
        self.taken = multiprocessing.Value("q", 0)

    def take(self, count):
        with self.taken.get_lock():
            first = self.taken.value
            self.taken.value += count
        start, end = self.ends[first], self.ends[first + count]
        return os.pread(self.rows, end - start, start)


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
    cursor = psycopg.connect(plan["database_url"], autocommit=True).cursor()
    statement = f"COPY decisions ({', '.join(ready.columns)}) FROM STDIN (FORMAT binary)"
    consumer.subscribe([plan["applications"]])
    while not failures:
        if count := len(consumer.consume(plan["batch_size"], 0.01)):
            with cursor.copy(statement) as copy:
                for part in (COPY_START, ready.take(count), COPY_END):
                    copy.write(part)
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
