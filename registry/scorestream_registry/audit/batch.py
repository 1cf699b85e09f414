"""Applications as they are handed over for deciding, with where each came from."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import attrgetter
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from scorestream.errors import InvalidApplication
from scorestream_registry.database.bulk import TIME

MAX_ID_CHARACTERS = 200
YEARS = range(1970, 2200)
# The years 2001 to 2198. No number is such a time both in seconds and in milliseconds.
_EARLIEST_SECONDS, _LATEST_SECONDS = 1e9, 7.2e9

T = TypeVar("T")
Headers = list[tuple[str, bytes | None]]
Id = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_CHARACTERS)]


class Application(msgspec.Struct, gc=False):
    event_id: Id
    application_id: Id
    model: Id
    features: Any
    """A dict. Declared as one, it would be copied on the way in."""
    applicant_id: Id | None = None
    submitted_at: datetime | None = None
    language: Id | None = None
    credit_report: dict[str, Any] | None = None


@dataclass(frozen=True)
class Source:
    """Where the messages of a batch came from. A message's place is its index in these lists."""

    group: str
    topic: str
    partitions: list[int]
    offsets: list[int]
    timestamps_ms: list[int]
    payloads: list[bytes | None]
    headers: Sequence[Headers | None] = ()
    """Empty if no message has any."""

    def columns(self, places: Sequence[int], now: datetime) -> dict[str, Any]:
        """The audit columns that say where, and when, these messages arrived."""
        # A producer sets the timestamp, so it may be absent or wrong.
        sent, latest = np.array(pick(self.timestamps_ms, places)), int(now.timestamp() * 1000)
        return {
            "received_at": pa.array(
                np.where((sent > 0) & (sent < latest), sent, latest) * 1000, TIME
            ),
            "source_offset": pa.array(pick(self.offsets, places), pa.int64()),
            "source_partition": pa.array(pick(self.partitions, places), pa.int32()),
        }

    def spans(self) -> list[tuple[int, int, int, int]]:
        """Each partition with its first offset, last offset and number of messages."""
        partitions, offsets = np.array(self.partitions), np.array(self.offsets)
        found = ((number, offsets[partitions == number]) for number in sorted(set(self.partitions)))
        return [(number, int(its.min()), int(its.max()), len(its)) for number, its in found]


@dataclass(frozen=True)
class Batch:
    source: Source
    applications: list[Application]
    """One for each message. An unreadable message's has what could be read, and blank ids."""
    unreadable: dict[int, InvalidApplication]

    def columns(self, places: Sequence[int], now: datetime) -> dict[str, Any]:
        """The audit columns that decisions and dead letters share: all but the features."""
        chosen = pick(self.applications, places)
        reports = [a.credit_report and msgspec.json.encode(a.credit_report) for a in chosen]

        def text(values: Iterable[Any]) -> Any:
            return pa.array([value or None for value in values], pa.string())

        names = "event_id", "application_id", "applicant_id", "language"
        return {
            **{name: text(map(attrgetter(name), chosen)) for name in names},
            "credit_report": text(reports),
            "submitted_at": pa.array([a.submitted_at for a in chosen], TIME),
            **self.source.columns(places, now),
        }


def submission_time(value: Any) -> datetime | None:
    """A message's `submitted_at`: ISO 8601, or seconds or milliseconds since 1970."""
    if value is None or value == "":
        return None
    for per_second in (1, 1000) if type(value) in (int, float) else ():
        if _EARLIEST_SECONDS * per_second <= value <= _LATEST_SECONDS * per_second:
            return datetime.fromtimestamp(value / per_second, UTC)
    with suppress(TypeError, ValueError):
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(value)
        if moment.year in YEARS:
            return moment
    message = "submitted_at must be a time such as 2027-01-04T09:30:00Z"
    raise InvalidApplication("invalid_field", "submitted_at", message)


def pick(items: Sequence[T], places: Iterable[int]) -> list[T]:
    return [items[place] for place in places]
