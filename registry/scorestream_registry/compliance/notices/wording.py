"""The standard wording of letters in each language, and how it writes dates and amounts."""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

import msgspec
from babel import Locale, UnknownLocaleError
from babel.dates import format_date
from babel.numbers import format_currency, format_decimal

from scorestream.errors import ScorestreamError
from scorestream_registry.compliance.notices.content import NoticeKind
from scorestream_registry.compliance.notices.settings import Translated

BUILT_IN = Path(__file__).parent / "templates"
ENGLISH = "en"

# Every language needs these. It can write declines with no more.
_ESSENTIAL_WORDS = """
    title date application greeting action reasons credit_report report_used bureau_did_not_decide
    free_copy dispute credit_score score_used score score_range score_date score_provider
    key_factors equal_credit ecoa
""".split()  # noqa: SIM905


class TermWording(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How a letter shows one term of an offer. `value` may hold {money} or {number}.

    An empty label keeps the term out of letters.
    """

    label: str
    value: str = "{number}"


@dataclass(frozen=True)
class LetterWording:
    """One language's wording. A word that the language lacks is empty, never English."""

    language: str
    words: Mapping[str, str]
    terms: Mapping[str, TermWording]

    def covers(self, kind: NoticeKind, term_names: Collection[str]) -> bool:
        """Return whether it can write this kind of letter, whose words' names start with it."""
        if self.language == ENGLISH:
            return True
        words = [text for name, text in self.words.items() if name.startswith(kind)]
        return all(map(str.strip, words)) and all(name in self.terms for name in term_names)

    def translated(self, text: Translated) -> str:
        """Return a setting's text in this language, or an empty one if it has none."""
        if isinstance(text, str):
            return text
        texts = {language_tag(language): each for language, each in text.items()}
        return texts.get(self.language) or texts.get(_parent(self.language), "")

    def long_date(self, day: date | str) -> str:
        """Return a date, or its ISO text, as people write it: January 31, 2027."""
        day = date.fromisoformat(day) if isinstance(day, str) else day
        return format_date(day, "long", self._locale) if self._locale else day.isoformat()

    def money(self, amount: float) -> str:
        """Return US dollars, with cents only if there are any."""
        pattern = "¤#,##0" if amount == round(amount) else "¤#,##0.00"
        return format_currency(amount, "USD", pattern, "en_US", currency_digits=False)

    def offer_terms(self, offer: Mapping[str, object]) -> list[tuple[str, str]]:
        """Return the label and value of each term. One without wording goes by its name."""
        unworded = [name for name in offer if name not in self.terms]
        named = {name: TermWording(name.replace("_", " ").capitalize()) for name in unworded}
        return [
            (term.label, self._term_value(term, offer[name]))
            for name, term in {**self.terms, **named}.items()
            if term.label and offer.get(name) is not None
        ]

    def _term_value(self, term: TermWording, value: object) -> str:
        if not isinstance(value, int | float):
            return str(value)
        number = format_decimal(value, "#,##0.####", locale="en_US")
        return term.value.replace("{money}", self.money(value)).replace("{number}", number)

    @cached_property
    def _locale(self) -> Locale | None:
        try:
            return Locale.parse(_parent(self.language))
        except (UnknownLocaleError, ValueError):
            return None


def language_tag(language: str) -> str:
    """Return the one spelling of a language: `es_MX` and `ES-mx` are both `es-mx`."""
    return language.strip().lower().replace("_", "-")


def same_language(first: str | None, second: str | None) -> bool:
    """Return whether two tags differ at most in their region. None is English."""
    return _parent(language_tag(first or ENGLISH)) == _parent(language_tag(second or ENGLISH))


def language_choices(asked: str | None) -> list[str]:
    """Return the languages to try for an applicant, best first: `es-mx`, `es`, then English."""
    tag = language_tag(asked or ENGLISH)
    return list(dict.fromkeys([tag, _parent(tag), ENGLISH]))


def read_wordings(folder: Path | None) -> dict[str, LetterWording]:
    """Return the built-in languages, reworded and added to by the folder's TAG.toml files."""
    english = _read_wording(BUILT_IN / f"{ENGLISH}.toml", LetterWording("", {}, {}))
    blank = LetterWording("", dict.fromkeys(english.words, ""), {})
    wordings: dict[str, LetterWording] = {}
    for each_folder in filter(None, [BUILT_IN, folder]):
        for path in sorted(each_folder.glob("*.toml"), key=lambda path: len(path.stem)):
            tag = language_tag(path.stem)
            base = wordings.get(tag) or wordings.get(_parent(tag), blank)
            wordings[tag] = _read_wording(path, base)
    return wordings


def _read_wording(path: Path, base: LetterWording) -> LetterWording:
    try:
        entries = tomllib.loads(path.read_text("utf-8-sig"))
        terms = entries.pop("terms") if isinstance(entries.get("terms"), dict) else {}
        words = {**base.words, **msgspec.convert(entries, dict[str, str])}
        terms = {**base.terms, **msgspec.convert(terms, dict[str, TermWording])}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, msgspec.ValidationError) as error:
        raise ScorestreamError(f'{path} must be UTF-8 lines of name = "text": {error}') from None
    if missing := [name for name in _ESSENTIAL_WORDS if not words.get(name, "").strip()]:
        raise ScorestreamError(f"{path} has no wording for {', '.join(missing)}")
    return LetterWording(language_tag(path.stem), words, terms)


def _parent(tag: str) -> str:
    return tag.partition("-")[0]
