"""Writing a letter from templates, and checking that it has every part that the law requires."""

import html
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import jinja2
import msgspec
from jinja2.sandbox import SandboxedEnvironment

from scorestream.errors import ScorestreamError
from scorestream_registry.compliance.notices.content import (
    CreditDisclosure,
    LetterContent,
    LetterHeldBack,
    NoticeKind,
)
from scorestream_registry.compliance.notices.settings import Lender, NoticeSettings
from scorestream_registry.compliance.notices.wording import (
    BUILT_IN,
    LetterWording,
    language_choices,
    read_wordings,
)

_TEMPLATE_NAMES = {"decline": "notice", "counteroffer": "counteroffer", "incomplete": "incomplete"}
_REQUIRED_WORDS = {
    "decline": ("action", "ecoa"),
    "counteroffer": ("counteroffer_action", "counteroffer_otherwise", "ecoa"),
    "incomplete": ("incomplete_action", "incomplete_otherwise"),
}
_REQUIRED_REPORT_WORDS = ("report_used", "bureau_did_not_decide", "free_copy", "dispute")

# What a terminal or printer would obey, or what would turn the text after it round.
CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class WrittenLetter(NamedTuple):
    """A letter without its addressee, as plain text and as a printable page."""

    text: str
    html: str


class _RequiredPart(NamedTuple):
    name: str
    """As a template knows it."""
    spellings: tuple[str, ...]
    """The letter must show one of these."""


class LetterTemplates:
    """The lender's details, templates and wording. Making it fails if any of them is unfit."""

    def __init__(self, lender: Lender, settings: NoticeSettings) -> None:
        self._lender = lender
        self._lender_details = lender.required_details()
        self._settings = settings
        folder = Path(settings.templates) if settings.templates else None
        if folder and not folder.is_dir():
            raise ScorestreamError(f"[notices] templates: there is no folder {folder}")
        self._wordings = read_wordings(folder)
        self._environment = SandboxedEnvironment(
            loader=jinja2.FileSystemLoader(
                [folder, BUILT_IN] if folder else [BUILT_IN], encoding="utf-8-sig"
            ),
            autoescape=jinja2.select_autoescape(["html"]),
            undefined=jinja2.StrictUndefined,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )

    def languages_for(
        self, asked: str | None, kind: NoticeKind, term_names: Collection[str]
    ) -> list[str]:
        """Return the languages that can write this letter, best first. English is the last."""
        return [
            language
            for language in language_choices(asked)
            if language in self._wordings and self._wordings[language].covers(kind, term_names)
        ]

    def write(self, content: LetterContent) -> WrittenLetter:
        """Return the letter. Raises LetterHeldBack if a template leaves out a required part."""
        wording = self._wordings[content.language]
        values = self._template_values(content, wording)
        required = list(self._required_parts(content, wording))
        name = _TEMPLATE_NAMES[content.kind]
        text = self._render(f"{name}.txt", values)
        page = self._render(f"{name}.html", values)
        _check_parts(f"{name}.txt", text, required)
        _check_parts(f"{name}.html", html.unescape(page), required)
        return WrittenLetter(text, page)

    def _template_values(self, content: LetterContent, wording: LetterWording) -> dict[str, object]:
        first_report = content.reports[0] if content.reports else None
        lender = msgspec.structs.replace(
            self._lender,
            signer=wording.translated(self._lender.signer),
            signer_title=wording.translated(self._lender.signer_title),
        )
        return msgspec.structs.asdict(content) | {
            "lender": lender,
            "words": wording.words,
            "product": wording.translated(self._settings.products.get(content.model or "", "")),
            "bureau": first_report and first_report.bureau,
            "credit_score": first_report and first_report.credit_score,
            "terms": wording.offer_terms(content.offer),
            "respond_by": content.date + self._time_to_respond(content.kind),
            "long_date": wording.long_date,
            "money": wording.money,
        }

    def _time_to_respond(self, kind: NoticeKind) -> timedelta:
        if kind == "counteroffer":
            return timedelta(days=self._settings.offer_days)
        return timedelta(days=self._settings.response_days)

    def _render(self, name: str, values: Mapping[str, object]) -> str:
        try:
            written = self._environment.get_template(name).render(values)
        except jinja2.TemplateSyntaxError as error:
            raise ScorestreamError(f"{error.filename}, line {error.lineno}: {error}") from None
        except UnicodeDecodeError:
            raise ScorestreamError(f"the template {name} is not UTF-8 text") from None
        except jinja2.TemplateError as error:
            raise LetterHeldBack(f"the template {name} failed: {error}") from None
        except (ArithmeticError, TypeError, ValueError) as error:
            # Python's own message may quote one of the applicant's inputs.
            raise LetterHeldBack(f"the template {name} failed: {type(error).__name__}") from None
        return CONTROL_CHARACTERS.sub(" ", written)

    def _required_parts(
        self, content: LetterContent, wording: LetterWording
    ) -> Iterator[_RequiredPart]:
        word_names = [*_REQUIRED_WORDS[content.kind]]
        if content.reports:
            word_names += _REQUIRED_REPORT_WORDS
        for name in word_names:
            if not wording.words[name].strip():
                raise ScorestreamError(f"{wording.language}.toml has no wording for {name}")
            yield _RequiredPart(f"words.{name}", (wording.words[name],))
        for name, detail in self._lender_details.items():
            if content.kind != "incomplete" or not name.startswith("agency"):
                yield _RequiredPart(f"lender.{name}", (detail,))
        yield from (_RequiredPart("reasons", (reason,)) for reason in content.reasons)
        yield from (_RequiredPart("items_needed", (item,)) for item in content.items_needed)
        for _, value in wording.offer_terms(content.offer):
            yield _RequiredPart("terms", (value,))
        if content.kind != "decline":
            last_day = content.date + self._time_to_respond(content.kind)
            yield _RequiredPart("respond_by", (str(last_day), wording.long_date(last_day)))
        for position, report in enumerate(content.reports):
            for part in _report_parts(report, wording):
                yield part._replace(name="reports") if position else part


def copy_built_in_templates(folder: Path) -> None:
    """Copy the built-in templates and wording into a new folder, for a lender to edit."""
    if folder.exists():
        raise ScorestreamError(f"{folder} exists already: name a new folder")
    folder.mkdir(parents=True)
    for path in BUILT_IN.iterdir():
        shutil.copyfile(path, folder / path.name)


def _report_parts(report: CreditDisclosure, wording: LetterWording) -> Iterator[_RequiredPart]:
    for name, detail in msgspec.structs.asdict(report.bureau).items():
        yield _RequiredPart(f"bureau.{name}", (detail,))
    if score := report.credit_score:
        yield _RequiredPart("credit_score.score", (score.score,))
        yield _RequiredPart("credit_score.range", (score.range,))
        yield _RequiredPart("credit_score.date", (score.date, wording.long_date(score.date)))
        yield _RequiredPart("credit_score.provider", (score.provider,))
        for factor in score.key_factors:
            yield _RequiredPart("credit_score.key_factors", (factor,))


def _check_parts(template_name: str, written: str, required: list[_RequiredPart]) -> None:
    shown = _without_layout(written)
    missing = dict.fromkeys(
        part.name
        for part in required
        if not any(_without_layout(spelling) in shown for spelling in part.spellings)
    )
    if missing:
        raise LetterHeldBack(f"the template {template_name} leaves out {', '.join(missing)}")


def _without_layout(text: str) -> str:
    """Return text without its spacing and letter case, which a template may change."""
    return "".join(CONTROL_CHARACTERS.sub("", text).split()).casefold()
