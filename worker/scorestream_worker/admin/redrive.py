"""Resubmitting dead letters: their original bytes, from the audit log."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from hashlib import sha256
from typing import Literal, NamedTuple

import msgspec
from sqlalchemy import Connection

from scorestream_registry.audit.batch import Application
from scorestream_registry.audit.origins import Headers, KafkaOrigin
from scorestream_registry.audit.redrive import (
    ChosenLetter,
    DeadLetterChoice,
    chosen_letters,
)
from scorestream_registry.audit.sending_order import SendingOrder
from scorestream_worker.kafka.publisher import Publisher
from scorestream_worker.kafka.topics import require_topics
from scorestream_worker.messages.codec import Decoder
from scorestream_worker.messages.decoding import MAX_MESSAGE_BYTES
from scorestream_worker.messages.headers import CLOUD_EVENT_ID, REDRIVEN
from scorestream_worker.settings import Cluster

Fate = Literal["resubmitted", "decided_since", "copies", "hopeless"]


class Redriven(msgspec.Struct):
    """What became of the dead letters with one code."""

    code: str
    resubmitted: int = 0
    decided_since: int = 0
    copies: int = 0
    """Had the same bytes as an earlier one, as when a redriven message fails again."""
    hopeless: int = 0
    """Empty, too large or no application, which no fix on our side can mend."""


class _Resubmission(NamedTuple):
    key: str | None
    payload: bytes | None
    headers: Headers


def redrive_dead_letters(
    connection: Connection,
    cluster: Cluster,
    decoder: Decoder,
    choice: DeadLetterChoice,
    *,
    dry_run: bool,
) -> list[Redriven]:
    """Resubmit each chosen dead letter that is still owed a decision, in flat memory."""
    topic = cluster.topics.name("applications")
    sorter = _LetterSorter(connection, decoder, topic)
    groups = chosen_letters(connection, topic, choice, MAX_MESSAGE_BYTES)
    owed = (list(sorter.still_owed(letters)) for letters in groups)
    if dry_run:
        for _ in owed:
            pass
    else:
        require_topics(cluster, "applications")
        with closing(Publisher(cluster)) as publisher:
            for group in owed:
                messages = [(each.key, each.payload) for each in group]
                publisher.send(topic, messages, [each.headers for each in group])
                publisher.wait()
    return [Redriven(code, **fates) for code, fates in sorted(sorter.fates.items())]


class _LetterSorter:
    def __init__(self, connection: Connection, decoder: Decoder, topic: str) -> None:
        self.fates: dict[str, Counter[str]] = defaultdict(Counter)
        self._connection = connection
        self._decoder = decoder
        self._topic = topic
        self._seen: set[bytes] = set()

    def still_owed(self, letters: Sequence[ChosenLetter]) -> Iterator[_Resubmission]:
        """Count each letter's fate. Today's settings may read ids that were unreadable before."""
        zeros = [0] * len(letters)
        payloads = [letter.payload for letter in letters]
        batch = self._decoder.decode(KafkaOrigin("", self._topic, zeros, zeros, zeros, payloads))
        known = list(map(_with_recorded_ids, batch.applications, letters))
        order = SendingOrder(
            self._connection,
            {each.application_id for each in known},
            [each.key.bytes for each in letters],
        )
        for index, (letter, application) in enumerate(zip(letters, known, strict=True)):
            is_overtaken = order.is_overtaken(application, letter.key)
            is_application = index not in batch.skipped
            fate = self._fate(letter, application, is_overtaken) if is_application else "hopeless"
            self.fates[letter.code][fate] += 1
            if fate == "resubmitted":
                # By the letter's key, a worker knows when the message was first sent.
                headers: Headers = [(REDRIVEN, letter.key.hex.encode())]
                if letter.event_id and not batch.applications[index].event_id:
                    headers.append((CLOUD_EVENT_ID, letter.event_id.encode()))
                yield _Resubmission(application.application_id or None, letter.payload, headers)

    def _fate(self, letter: ChosenLetter, application: Application, is_overtaken: bool) -> Fate:
        if not letter.payload:
            return "hopeless"
        digest = sha256(application.event_id.encode() + b"\0" + letter.payload).digest()[:16]
        if digest in self._seen:
            return "copies"
        self._seen.add(digest)
        if is_overtaken or letter.code == "conflicting_event":
            return "decided_since"
        return "resubmitted"


def _with_recorded_ids(read_today: Application, letter: ChosenLetter) -> Application:
    return Application(
        read_today.event_id or letter.event_id or "",
        read_today.application_id or letter.application_id or "",
        read_today.model or letter.model or "",
        features={},
        applicant_id=read_today.applicant_id,
        applicants=read_today.applicants,
    )
