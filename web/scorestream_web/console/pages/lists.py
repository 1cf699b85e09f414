"""Paging and filtering lists. A link to another page keeps the filters."""

from collections.abc import Sequence
from typing import TypeVar

from scorestream_web.console.elements import ConsolePage, FormField, Link, Links, Panel, url
from scorestream_web.console.visit import PAGE_ROWS, Visit

T = TypeVar("T")


def numbered_page(visit: Visit, path: str, rows: Sequence[T]) -> tuple[Sequence[T], Links]:
    """Return the rows of the page asked for, and the links to its neighbours."""
    start = visit.whole_number("start") or 0
    starts = {"Previous page": max(start - PAGE_ROWS, 0)} if start else {}
    if start + PAGE_ROWS < len(rows):
        starts["Next page"] = start + PAGE_ROWS
    links = [Link(text, _same_list(visit, path, start=at)) for text, at in starts.items()]
    return rows[start : start + PAGE_ROWS], Links(links)


def cursor_links(visit: Visit, path: str, next_page: str | None) -> Links:
    """Return the links of a list whose pages are asked for by what they come `after`."""
    links = [Link("First page", _same_list(visit, path, after=None))] if visit.text("after") else []
    if next_page:
        links.append(Link("Next page", _same_list(visit, path, after=next_page)))
    return Links(links)


def still_looking(visit: Visit, title: str, path: str, next_page: str) -> ConsolePage:
    """Return the page of a list that has found nothing so far. It goes on by itself."""
    return ConsolePage(
        title,
        "Nothing has matched so far. The search goes on by itself.",
        [Panel("", [Links([Link("Stop", path)])])],
        unfinished=True,
        continues_at=_same_list(visit, path, after=next_page),
    )


def _same_list(visit: Visit, path: str, **position: object) -> str:
    return url(path, **{**visit.values, **position})


def model_field(visit: Visit) -> FormField:
    """Return the filter by model."""
    names = sorted({version.model for version in visit.session.registry.versions()})
    return FormField("model", "Model", choices={"": "Any", **{name: name for name in names}})
