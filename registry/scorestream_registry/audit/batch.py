"""Applications as they are handed over for deciding, with where each came from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from operator import attrgetter
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec

from scorestream.errors import InvalidApplication
from scorestream.scoring.inputs.feature_rows import as_record
from scorestream_registry.audit.origins import Origin

MAX_ID_CHARACTERS = 200
MAX_APPLICANTS = 10
YEARS = range(1970, 2200)
# The years 2001 to 2198. No number is such a time both in seconds and in milliseconds.
_EARLIEST_SECONDS = 1e9
_LATEST_SECONDS = 7.2e9

T = TypeVar("T")
CreditReports = dict[str, Any] | list[dict[str, Any]]
"""One bureau's report, or a list of several bureaus'."""
Id = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_CHARACTERS)]


class Applicant(msgspec.Struct, gc=False):
    """One of the people who apply."""

    applicant_id: Id
    language: Id | None = None
    credit_report: CreditReports | None = None


class Application(msgspec.Struct, gc=False):
    """One event: a request that a model decide an application on these features."""

    event_id: Id
    application_id: Id
    model: Id
    features: Any
    """A dict, or a row of values under `feature_names`. `feature_dict` gives either by name."""
    applicant_id: Id | None = None
    submitted_at: datetime | None = None
    language: Id | None = None
    credit_report: CreditReports | None = None
    applicants: list[Applicant] | None = None
    """The primary applicant first. It takes the place of the three members about one person."""

    feature_names: ClassVar[tuple[str, ...] | None] = None
    """Set by a subclass whose features are rows."""

    def feature_dict(self) -> dict[str, Any]:
        names = self.feature_names
        return as_record(names, self.features) if names else self.features

    def primary_applicant_id(self) -> str | None:
        return self.applicants[0].applicant_id if self.applicants else self.applicant_id

    def applicant_ids(self) -> list[str]:
        """Everyone whom the application names, the primary applicant first."""
        named = [*(each.applicant_id for each in self.applicants or ()), self.applicant_id]
        return list(dict.fromkeys(filter(None, named)))

    def problem(self) -> InvalidApplication | None:
        """Why `applicants` cannot be accepted, if it cannot."""
        if not self.applicants:
            return None
        if self.applicant_id or self.language or self.credit_report:
            cause = "takes the place of applicant_id, language and credit_report: leave those out"
        elif len(self.applicants) > MAX_APPLICANTS:
            cause = f"may list at most {MAX_APPLICANTS} people"
        elif len(self.applicant_ids()) < len(self.applicants):
            cause = "lists an applicant_id twice"
        else:
            return None
        return InvalidApplication("invalid_field", "applicants", f"applicants {cause}")


@dataclass
class Batch:
    """Messages that are decided and recorded together, in one transaction."""

    origin: Origin
    applications: list[Application]
    """One for each message. An unreadable message's has what could be read, and blank ids."""
    unreadable: Mapping[int, InvalidApplication] = field(default_factory=dict)
    skipped: Set[int] = frozenset()
    """Messages that are no applications, such as deletions. They are only counted."""
    application_ids: list[str] = field(init=False)
    has_applicant_lists: bool = field(init=False)

    def __post_init__(self) -> None:
        self.application_ids = [each.application_id for each in self.applications]
        self.has_applicant_lists = any(map(attrgetter("applicants"), self.applications))

    def __len__(self) -> int:
        return len(self.applications)

    def parts(self, _size: int) -> Iterator["Batch"]:
        """It has been read already, so nothing is gained by cutting it."""
        yield self

    def whole(self) -> "Batch":
        return self


@dataclass(frozen=True)
class UnreadBatch:
    """A batch that is read only as it is decided, a part at a time.

    What is made for a few hundred applications then stays in the processor's cache.
    """

    origin: Origin
    size: int
    read: Callable[[slice], Batch]
    """Gives some of the messages as a batch of their own. It must not wait for anything."""

    def __len__(self) -> int:
        return self.size

    def parts(self, size: int) -> Iterator[Batch]:
        for start in range(0, self.size, size):
            yield self.read(slice(start, start + size))

    def whole(self) -> Batch:
        return self.read(slice(0, self.size))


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


def pick(items: Sequence[T], indexes: Iterable[int]) -> list[T]:
    if isinstance(indexes, range) and isinstance(items, list):
        return items[indexes.start : indexes.stop : indexes.step]
    return [items[index] for index in indexes]
