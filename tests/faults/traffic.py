"""Numbered applications, and a ledger of what the brokers accepted."""

from collections import Counter

import msgspec
import numpy as np
from confluent_kafka import Producer

from benchmarks import workload

POOL = 1009


class Traffic:
    """Event N has the features `pool[N % POOL]`, so its right answer is known."""

    def __init__(self, cluster, seed, capacity):
        self.pool = workload.applicants(POOL, seed=seed).to_pylist()
        self.sent = np.zeros(capacity, np.int32)
        """How often each event must be answered."""
        self.poison = Counter()
        """The positions of messages that must become dead letters."""
        self.answers = []
        """The decisions that were handed to a client directly, as over HTTP."""
        self.next_number = 0
        self._cluster = cluster
        self._topic = cluster.topics.name("applications")
        self._features = [msgspec.json.encode(features) for features in self.pool]
        self._failures = []
        self._producer = self._connect({"delivery.report.only.error": True})

    def fresh(self, count):
        self.next_number += count
        return range(self.next_number - count, self.next_number)

    def send(self, numbers, *, partition=-1, lost=False):
        """`lost` is for messages that a fault will destroy before any worker reads them."""
        for number in numbers:
            self._produce(self._producer, self.message(number), partition=partition)
        self._flush(self._producer)
        if not lost:
            np.add.at(self.sent, np.asarray(numbers, int), 1)

    def send_poison(self, payloads, settings=None, partition=-1):
        def note(error, message):
            self._note(error, message)
            self.poison[message.partition(), message.offset()] += 1

        producer = self._connect(settings or {})
        for payload in payloads:
            self._produce(producer, payload, partition=partition, on_delivery=note)
        self._flush(producer)

    def send_in_transaction(self, numbers, *, commit):
        producer = self._connect({"transactional.id": "traffic"})
        producer.init_transactions(60)
        producer.begin_transaction()
        for number in numbers:
            self._produce(producer, self.message(number))
        self._flush(producer)
        (producer.commit_transaction if commit else producer.abort_transaction)(60)
        self.sent[numbers] += commit

    def reconnect(self):
        """A producer's sequence numbers do not survive its topic."""
        self._producer = self._connect({"delivery.report.only.error": True})

    def message(self, number):
        # The multiplier scatters the ids over the indexes, as real ones are.
        scattered = number * 0x9E3779B1 % 2**32
        return b'{"event_id":"%d","application_id":"%08x","model":"loan","features":%b}' % (
            number,
            scattered,
            self._features[number % POOL],
        )

    def _connect(self, settings):
        safe = {"enable.idempotence": True, "compression.type": "lz4", "log_level": 0}
        spread = {"sticky.partitioning.linger.ms": 0, "on_delivery": self._note}
        return Producer(self._cluster.client | safe | spread | settings)

    def _produce(self, producer, payload, **details):
        while True:
            try:
                return producer.produce(self._topic, payload, **details)
            except BufferError:
                producer.poll(0.05)

    def _flush(self, producer):
        assert producer.flush(120) == 0
        assert not self._failures, self._failures[0]

    def _note(self, error, _):
        if error:
            self._failures.append(error)
