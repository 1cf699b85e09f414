"""Deciding and recording applications without Kafka."""

import itertools
import json

from scorestream_registry.audit.batch import Source
from scorestream_registry.audit.messages import decision_messages
from scorestream_registry.audit.positions import Stream
from scorestream_worker.messages.decoding import decode
from scorestream_worker.recorder import Recorder


class Desk:
    offsets = itertools.count()

    def __init__(self, estate, partition=0, group="group"):
        self.recorder, self.partition = (
            Recorder(estate.url("worker"), Stream(group, "topic", "")),
            partition,
        )

    def settle(self, *applications, starts=None):
        """For each message its decision, its dead letter's code, or None."""
        payloads = [json.dumps(each).encode() for each in applications]
        offsets, count = [next(self.offsets) for _ in payloads], len(payloads)
        source = Source("group", "topic", [self.partition] * count, offsets, [-1] * count, payloads)
        batch = decode(source, None)
        recorded = self.recorder.record(batch, starts or {}, {self.partition: offsets[-1] + 1})
        self.recorder.record_shadows(recorded)
        answers = [m and json.loads(m) for m in decision_messages(batch, recorded.answers())]
        for letter in recorded.dead_letters:
            assert answers[letter.place] is None
            answers[letter.place] = letter.error.code
        return answers
