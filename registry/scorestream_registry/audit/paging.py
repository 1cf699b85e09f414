"""Pages of a long list. A cursor names the last item shown, so a late page costs no more."""

import base64
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, Select, tuple_

from scorestream.errors import ScorestreamError

T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    """Some items of a list. Pass `next` as `after` for the following ones; None is the end."""

    items: list[T]
    next: str | None


class OutOfTime(Exception):
    """A search ran out of patience. All that lies before `place` has been searched."""

    def __init__(self, place: object) -> None:
        self.place = place


class Deadline:
    """When a search should return what it has. Without `seconds`, that is never."""

    def __init__(self, seconds: float | None = None) -> None:
        self._at = math.inf if seconds is None else time.monotonic() + seconds

    def check(self, place: object) -> None:
        """Raise OutOfTime at this place if the deadline has passed."""
        if time.monotonic() >= self._at:
            raise OutOfTime(place)


def require_page_size(limit: int) -> None:
    if limit < 1:
        raise ScorestreamError("the limit of a page must be 1 or more")


def encode_cursor(place: object) -> str:
    """Text that is safe in a URL and in a shell."""
    return base64.urlsafe_b64encode(msgspec.json.encode(place)).decode().rstrip("=")


def decode_cursor(cursor: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=shape)
    except (ValueError, msgspec.DecodeError):
        raise ScorestreamError("--after takes the cursor that the page before gave") from None


def rows_in_order(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    place: Sequence[ColumnElement[Any]],
    after: Sequence[object] | None,
    size: int,
) -> Iterator[Sequence[Row[*tuple[Any, ...]]]]:
    """Batches of the query's rows that come after a place, each fetched by its own short query.

    `place` is unique, is never null, and is what the query selects first.
    """
    while True:
        rest = query
        if after is not None:
            # The first test adds nothing but lets an index on that column alone be used.
            rest = query.where(place[0] >= after[0], tuple_(*place) > tuple(after))
        rows = connection.execute(rest.order_by(*place).limit(size)).all()
        if rows:
            yield rows
        if len(rows) < size:
            return
        after = rows[-1][: len(place)]
