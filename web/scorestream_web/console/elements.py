"""What a console page has beyond a report: links and forms. All text is plain text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlencode

from scorestream.reports import Block, Section


def url(path: str, /, **query: object) -> str:
    """Return a path with those parameters that have a value."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


@dataclass(frozen=True)
class Link:
    """A link, which may stand in a table's cell."""

    text: str
    href: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Links:
    """A row of links, such as those to other pages of a list."""

    links: Sequence[Link]


@dataclass(frozen=True)
class FormField:
    """One control. It shows what was last typed under its name, or else `value`."""

    name: str
    label: str
    kind: Literal["text", "password", "number", "date", "datetime-local", "lines"] = "text"
    value: str = ""
    hint: str = ""
    required: bool = False
    choices: Mapping[str, str] | None = None
    """Makes it a list to choose from, with each value's label."""


@dataclass(frozen=True)
class Form:
    """A POST carries the CSRF token. A GET only chooses what to show."""

    action: str
    submit: str
    fields: Sequence[FormField] = ()
    hidden: Mapping[str, object] = field(default_factory=dict)
    method: Literal["get", "post"] = "post"
    seen: str | None = None
    """The record that the reader was shown. It is sent like `hidden`, but may change."""

    def sent(self, path: str, values: Mapping[str, str]) -> bool:
        """Return whether a request came from this form, and not from another like it."""
        about = {name: "" if value is None else str(value) for name, value in self.hidden.items()}
        return path == self.action and all(values.get(name, "") == about[name] for name in about)


@dataclass(frozen=True)
class Preformatted:
    """Text whose lines matter, such as a letter."""

    text: str


@dataclass(frozen=True)
class Panel:
    """A section that may hold links and forms."""

    title: str
    blocks: Sequence[Block | Links | Form | Preformatted]


@dataclass(frozen=True)
class ConsolePage:
    """A page. One that is `unfinished` reloads itself, or moves on to `continues_at`."""

    title: str
    subtitle: str = ""
    sections: Sequence[Section | Panel] = ()
    unfinished: bool = False
    continues_at: str | None = None


@dataclass(frozen=True)
class Redirect:
    """Where to go after a change, and what to say there."""

    to: str
    message: str | None = None
