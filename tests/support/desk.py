"""Deciding and recording applications as a worker does, without Kafka."""

import itertools
import json

from scorestream_registry.audit.decider import Decider
from scorestream_registry.audit.origins import KafkaOrigin
from scorestream_registry.audit.positions import Progress, Start, Stream
from scorestream_registry.database.connection import connect
from scorestream_worker.messages.codec import Decoder
from scorestream_worker.messages.settings import MessageSettings


class Desk:
    """Each message gets the next of `offsets`, which all desks share unless a test replaces it."""

    offsets = itertools.count()

    def __init__(self, estate, partition=0, group="group", topic="applications"):
        self.decider = Decider(connect(estate.url("worker"), worker=True))
        self._decoder = Decoder(MessageSettings(), None)
        self._partition = partition
        self._stream = Stream(group, topic, "")
        self._reached = {}

    def batch(self, *messages, partition=None, starts=None, unread=False, **origin):
        """Dicts, as JSON, and bytes as they are, decoded into the topic's next batch."""
        partition = self._partition if partition is None else partition
        payloads = [m if isinstance(m, bytes) else json.dumps(m).encode() for m in messages]
        offsets = [next(self.offsets) for _ in payloads]
        if starts is None and self._reached.get(partition) == offsets[0]:
            starts = {partition: Start(offsets[0], committed=True)}
        self._reached[partition] = offsets[-1] + 1
        progress = Progress(self._stream, starts or {}, {partition: offsets[-1] + 1})
        group, topic, _ = self._stream
        where = [partition] * len(payloads), offsets, [-1] * len(payloads)
        origin = KafkaOrigin(group, topic, *where, payloads, progress=progress, **origin)
        return self._decoder.decode_later(origin) if unread else self._decoder.decode(origin)

    def decide(self, *messages, **details):
        """Decide one batch, with its shadows, and return what was recorded."""
        recorded = self.decider.decide(self.batch(*messages, **details))
        self.decider.record_shadows(recorded)
        return recorded

    def settle(self, *messages, **details):
        """The same, but return for each message its decision, its dead letter's code, or None."""
        recorded = self.decide(*messages, **details)
        answers = [message and json.loads(message) for message in recorded.messages]
        for letter in recorded.dead_letters:
            assert answers[letter.index] is None
            answers[letter.index] = letter.error.code
        return answers

    def heartbeat(self):
        """Do a worker's upkeep, and return the versions that are ready."""
        report = self.decider.refresh()
        self.decider.forget_feature_names()
        self.decider.tend(report)
        return report.in_use

    def close(self):
        self.decider.close()
