"""Resubmitting dead letters: their original bytes, from the audit log."""

from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any

import msgspec
from sqlalchemy import Connection

from scorestream_registry.audit.batch import Application
from scorestream_registry.audit.origins import KafkaOrigin
from scorestream_registry.audit.recording import CONFLICT
from scorestream_registry.audit.redrive import Choice, chosen_letters, decisions_on
from scorestream_worker.messages.codec import Decoder, Keyed


class Redriven(msgspec.Struct):
    """What became of the dead letters with one code."""

    code: str
    resubmitted: int = 0
    decided_since: int = 0
    copies: int = 0
    """Had the same bytes as an earlier one, as when a redriven message fails again."""
    hopeless: int = 0
    """Empty or too large, which no fix on our side can mend."""


class Redrive:
    def __init__(self, connection: Connection, decoder: Decoder, topic: str) -> None:
        self._connection, self._decoder, self._topic = connection, decoder, topic
        self._seen: set[bytes] = set()
        self._fates: dict[str, Counter[str]] = {}

    def messages(self, choice: Choice) -> Iterator[Keyed]:
        """The key and value of each chosen dead letter that is still owed a decision."""
        for letters in chosen_letters(self._connection, self._topic, choice):
            applications = self._applications(letters)
            decided = decisions_on(self._connection, {each.application_id for each in applications})
            for letter, application in zip(letters, applications, strict=True):
                fate = self._fate(letter, application, decided.get(application.application_id, []))
                self._fates.setdefault(letter.code, Counter())[fate] += 1
                if fate == "resubmitted":
                    yield application.application_id or None, letter.payload

    def summary(self) -> list[Redriven]:
        return [Redriven(code, **fates) for code, fates in sorted(self._fates.items())]

    def _applications(self, letters: Sequence[Any]) -> list[Application]:
        """Whose each is. Ids that were unreadable then may be readable with today's settings."""
        zeros, payloads = [0] * len(letters), [letter.payload for letter in letters]
        today = self._decoder.decode(KafkaOrigin("", self._topic, zeros, zeros, zeros, payloads))
        return [
            Application(
                now.event_id or letter.event_id or "",
                now.application_id or letter.application_id or "",
                now.model or letter.model or "",
                features={},
            )
            for letter, now in zip(letters, today.applications, strict=True)
        ]

    def _fate(self, letter: Any, application: Application, decisions: Sequence[Any]) -> str:
        if not letter.payload or letter.code == "too_large":
            return "hopeless"
        if (digest := sha256(letter.payload).digest()[:16]) in self._seen:
            return "copies"
        self._seen.add(digest)
        # The sender may have corrected it under a new event_id. The stale one must not come last.
        overtaken = any(
            each.event_id == application.event_id or each.decided_at >= letter.recorded_at
            for each in decisions
            if each.model is None or application.model in ("", each.model)
        )
        return "decided_since" if overtaken or letter.code == CONFLICT.code else "resubmitted"
