"""Templates and standard wording, and the check that a letter made from them has every part."""

import html
import re
import tomllib
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import msgspec
from jinja2.sandbox import SandboxedEnvironment

from scorestream.errors import ScorestreamError
from scorestream_registry.compliance.notices.credit_report import (
    Bureau,
    CreditScore,
    IncompleteNotice,
)
from scorestream_registry.compliance.notices.settings import Lender, NoticeSettings

BUILT_IN = Path(__file__).parent / "templates"
DEFAULT_LANGUAGE = "en"

_REPORT_STATEMENTS = "report_used", "bureau_did_not_decide", "free_copy", "dispute"
# What a terminal or printer would obey, or what would turn the text after it round.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Content(msgspec.Struct, frozen=True):
    """What one notice has to say."""

    application_id: str
    applicant_id: str | None
    date: date
    reasons: list[str]
    bureau: Bureau | None
    credit_score: CreditScore | None
    inputs: dict[str, Any]


class Letter(NamedTuple):
    language: str
    text: str
    html: str


class LetterTemplates:
    """The lender's details, templates and wording. Making it fails if any of them is unfit."""

    def __init__(self, lender: Lender, settings: NoticeSettings) -> None:
        self.bureaus = settings.bureaus
        self._lender = lender
        self._required = lender.required()
        folders = [Path(settings.templates), BUILT_IN] if settings.templates else [BUILT_IN]
        if not folders[0].is_dir():
            raise ScorestreamError(f"[notices] templates: there is no folder {folders[0]}")
        self._words = _read_languages(folders[0])
        self._environment = SandboxedEnvironment(
            loader=jinja2.FileSystemLoader(folders, encoding="utf-8-sig"),
            autoescape=jinja2.select_autoescape(["html"]),
            undefined=jinja2.StrictUndefined,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )

    def language_for(self, asked: str | None) -> str:
        """`es-MX` falls back on `es`, and that on English."""
        tag = _tag(asked or DEFAULT_LANGUAGE)
        return next(t for t in (tag, tag.partition("-")[0], DEFAULT_LANGUAGE) if t in self._words)

    def write(self, content: Content, asked: str | None) -> Letter:
        language = self.language_for(asked)
        words = self._words[language]
        values = msgspec.structs.asdict(content)
        values |= {"lender": self._lender, "words": words, "language": language}
        text, page = (self._render(name, values) for name in ("notice.txt", "notice.html"))
        parts = [(label, _plain(part)) for label, part in self._parts(content, words)]
        for name, shown in (
            ("notice.txt", _plain(text)),
            ("notice.html", _plain(html.unescape(page))),
        ):
            if missing := dict.fromkeys(label for label, part in parts if part not in shown):
                raise IncompleteNotice(f"the template {name} leaves out {', '.join(missing)}")
        return Letter(language, text, page)

    def _render(self, name: str, values: Mapping[str, Any]) -> str:
        try:
            return _CONTROLS.sub(" ", self._environment.get_template(name).render(values))
        except jinja2.TemplateSyntaxError as error:
            raise ScorestreamError(f"{error.filename}, line {error.lineno}: {error}") from None
        except UnicodeDecodeError:
            raise ScorestreamError(f"the template {name} is not UTF-8 text") from None
        except jinja2.TemplateError as error:
            raise IncompleteNotice(f"the template {name} failed: {error}") from None

    def _parts(self, content: Content, words: Mapping[str, str]) -> Iterator[tuple[str, object]]:
        """What the law requires, by the names that a template knows."""
        statements = ("action", "ecoa", *(_REPORT_STATEMENTS if content.bureau else ()))
        yield from ((f"words.{name}", words[name]) for name in statements)
        yield from ((f"lender.{name}", value) for name, value in self._required.items())
        yield from (("reasons", reason) for reason in content.reasons)
        for owner, record in ("bureau", content.bureau), ("credit_score", content.credit_score):
            for name, value in msgspec.structs.asdict(record).items() if record else ():
                for item in value if isinstance(value, list) else [value]:
                    yield f"{owner}.{name}", item


def _read_languages(folder: Path) -> dict[str, dict[str, str]]:
    """English may be reworded in part. Another language must be whole."""
    english = _read_words(BUILT_IN / f"{DEFAULT_LANGUAGE}.toml")
    languages = {DEFAULT_LANGUAGE: english}
    for path in folder.glob("*.toml"):
        words = languages.get(_tag(path.stem), {}) | _read_words(path)
        if missing := [name for name in english if not words.get(name, "").strip()]:
            raise ScorestreamError(f"{path} has no wording for {', '.join(missing)}")
        languages[_tag(path.stem)] = words
    return languages


def _read_words(path: Path) -> dict[str, str]:
    try:
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), dict[str, str])
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, msgspec.ValidationError) as error:
        raise ScorestreamError(f'{path} must be UTF-8 lines of name = "text": {error}') from None


def _tag(language: str) -> str:
    return language.strip().lower().replace("_", "-")


def _plain(text: object) -> str:
    """Text apart from its layout, which a template may change."""
    return "".join(_CONTROLS.sub("", str(text)).split()).casefold()
