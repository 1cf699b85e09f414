"""The reasons that a version can give, and their wording in each language."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from scorestream.errors import ScorestreamError
from scorestream.pmml.values import by_folded, fold
from scorestream.scoring.config import Config, Wording
from scorestream.scoring.formats import Fix
from scorestream.scoring.results import MISSING_INFORMATION

Case = Literal["ordinary", "missing", "special"]
"""What the applicant's value was: an ordinary one, missing, or a special code."""


class _BuiltIn(NamedTuple):
    """One language's default wording. `{}` stands for the code's ordinary wording."""

    missing_information: str
    missing: str
    special: str


_ENGLISH = _BuiltIn(
    missing_information="Information that we need to assess the application is missing",
    missing="Information was missing, so we could not assess: {}",
    special="No usable value was reported, so we could not assess: {}",
)
_SPANISH = _BuiltIn(
    missing_information="Falta información que necesitamos para evaluar la solicitud",
    missing="Faltaba información, por lo que no pudimos evaluar: {}",
    special="No se informó un valor utilizable, por lo que no pudimos evaluar: {}",
)
_BUILT_IN = {"en": _ENGLISH, "es": _SPANISH}


class ReasonTable:
    """An entry for each code, and others for when the value was missing or a special code.

    Stored decisions hold positions in `entries`, so a stored version's order must never change.
    """

    def __init__(
        self,
        codes: Iterable[str],
        config: Config,
        scored_fields: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        """`scored_fields` has the input fields behind each code that needs built-in wording."""
        self.codes = list(dict.fromkeys(codes))
        self._spellings = by_folded(self.codes)
        self._has_built_in = config.has_fix(Fix.SPECIAL_REASONS)
        default = Wording(config.reasons, config.missing_reasons, config.special_reasons)
        self._default = self._respelt(default)
        self._languages = {
            _tag(language): self._respelt(wording) for language, wording in config.languages.items()
        }
        if len(self._languages) < len(config.languages):
            raise ScorestreamError("model.toml [languages]: one language is given twice")
        self._keys = self._list_keys(config, scored_fields or {})
        positions = {key: entry for entry, key in enumerate(self._keys)}
        self.index = {code: positions[code, "ordinary"] for code in self.codes}
        """Each code's ordinary entry."""
        self.if_missing = [
            positions.get((code, "missing"), self.index[code]) for code, _ in self._keys
        ]
        """For each entry, the one to give in its place when the value was missing."""
        self.if_special = [
            positions.get((code, "special"), self.index[code]) for code, _ in self._keys
        ]
        """For each entry, the one to give in its place when the value was a special code."""
        self.entries = tuple((code, self.text(entry)) for entry, (code, _) in enumerate(self._keys))

    def text(self, entry: int, language: str | None = None) -> str | None:
        """Return an entry's wording in the language, its parent language, or the default."""
        code, case = self._keys[entry]
        # Unknown income is not low income: the right reason matters more than the language.
        text = (
            _worded([*self._in_language(language or ""), self._default], code, case, None)
            or self.translation(entry, language or "")
            or _worded([self._default], code, case, self._built_in("en"))
        )
        if text is None and case != "ordinary":
            return self.text(self.index[code], language)
        return text

    def translation(self, entry: int, language: str) -> str | None:
        """Return an entry's wording in the language or its parent, or None if it has none."""
        code, case = self._keys[entry]
        return _worded(self._in_language(language), code, case, self._built_in(language))

    def code_for(self, key: str) -> str | None:
        """Return the code that a key of model.toml means."""
        return key if key in self.codes else self._spellings.get(fold(key))

    def _list_keys(
        self, config: Config, scored_fields: Mapping[str, Collection[str]]
    ) -> list[tuple[str, Case]]:
        wordings = [self._default, *self._languages.values()]
        keys: list[tuple[str, Case]] = []
        for code in self.codes:
            keys.append((code, "ordinary"))
            if any(code in wording.missing_reasons for wording in wordings):
                keys.append((code, "missing"))
        if self._has_built_in:
            special = set(map(fold, config.fields.special_codes))
            scored = [code for code in self.codes if code in scored_fields]
            keys += [(code, "missing") for code in scored]
            keys += [
                (code, "special")
                for code in scored
                if not special.isdisjoint(map(fold, scored_fields[code]))
            ]
        return list(dict.fromkeys(keys))

    def _in_language(self, language: str) -> list[Wording]:
        tags = _tag(language), _parent(language)
        return [self._languages[tag] for tag in tags if tag in self._languages]

    def _built_in(self, language: str) -> _BuiltIn | None:
        return _BUILT_IN.get(_parent(language)) if self._has_built_in else None

    def _respelt(self, wording: Wording) -> Wording:
        """Return the wording with its keys spelt as the codes are."""
        exact = set(self.codes)

        def respelt(texts: dict[str, str]) -> dict[str, str]:
            near = {self._spellings.get(fold(key), key): text for key, text in texts.items()}
            return near | {key: text for key, text in texts.items() if key in exact}

        return Wording(
            respelt(wording.reasons),
            respelt(wording.missing_reasons),
            respelt(wording.special_reasons),
        )


def truncated_list(items: Sequence[str], most: int = 10) -> str:
    """Return the first few items for a message, and how many more there are."""
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def _worded(
    wordings: Sequence[Wording], code: str, case: Case, built_in: _BuiltIn | None
) -> str | None:
    """Return the first of these wordings for a code, or else the built-in one."""
    for wording in wordings:
        if text := _texts(wording, case).get(code):
            return text
    if built_in is None:
        return None
    if case == "ordinary":
        return built_in.missing_information if code == MISSING_INFORMATION else None
    ordinary = _worded(wordings, code, "ordinary", built_in)
    template = built_in.missing if case == "missing" else built_in.special
    return None if ordinary is None else template.format(ordinary)


def _texts(wording: Wording, case: Case) -> dict[str, str]:
    if case == "ordinary":
        return wording.reasons
    return wording.missing_reasons if case == "missing" else wording.special_reasons


def _tag(language: str) -> str:
    return fold(language).replace("_", "-")


def _parent(language: str) -> str:
    return _tag(language).partition("-")[0]
