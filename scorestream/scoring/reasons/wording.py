"""The reasons that a version can give, and their wording in each language."""

from collections.abc import Iterable, Sequence

from scorestream.errors import ScorestreamError
from scorestream.pmml.values import by_folded, fold
from scorestream.scoring.config import Config, Wording


class ReasonTable:
    """An entry for each code, followed by one more if the code has wording for a missing value."""

    def __init__(self, codes: Iterable[str], config: Config) -> None:
        self.codes = list(dict.fromkeys(codes))
        self._spellings = by_folded(self.codes)
        self._default = self._respelt(Wording(config.reasons, config.missing_reasons))
        self._languages = {_tag(tag): self._respelt(w) for tag, w in config.languages.items()}
        if len(self._languages) < len(config.languages):
            raise ScorestreamError("model.toml [languages]: one language is given twice")
        all_wordings = [self._default, *self._languages.values()]
        worded_if_missing = {code for wording in all_wordings for code in wording.missing_reasons}
        self._keys = [
            (code, missing)
            for code in self.codes
            for missing in ((False, True) if code in worded_if_missing else (False,))
        ]
        self.index = {code: at for at, (code, missing) in enumerate(self._keys) if not missing}
        self.if_missing = [self.index[code] + (code in worded_if_missing) for code, _ in self._keys]
        """For each entry, the one to give in its place when the value was missing."""
        self.entries = tuple((code, self.text(at)) for at, (code, _) in enumerate(self._keys))

    def text(self, entry: int, language: str | None = None) -> str | None:
        """Return an entry's wording in the language, its parent language, or the default."""
        code, missing = self._keys[entry]
        tag = _tag(language or "")
        found = [self._languages.get(tag), self._languages.get(tag.partition("-")[0])]
        wordings = [wording for wording in (*found, self._default) if wording is not None]
        # Unknown income is not low income: the right reason matters more than the language.
        texts = [wording.missing_reasons.get(code) for wording in wordings] if missing else []
        return next(filter(None, [*texts, *(w.reasons.get(code) for w in wordings)]), None)

    def code_for(self, key: str) -> str | None:
        """Return the code that a key of model.toml means."""
        return key if key in self.codes else self._spellings.get(fold(key))

    def _respelt(self, wording: Wording) -> Wording:
        exact = set(self.codes)

        def respelt(texts: dict[str, str]) -> dict[str, str]:
            near = {self._spellings.get(fold(key), key): text for key, text in texts.items()}
            return near | {key: text for key, text in texts.items() if key in exact}

        return Wording(respelt(wording.reasons), respelt(wording.missing_reasons))


def truncated_list(items: Sequence[str], most: int = 10) -> str:
    """Return the first few items for a message, and how many more there are."""
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def _tag(language: str) -> str:
    return fold(language).replace("_", "-")
