"""The stored form of a version, from which the same model can always be rebuilt."""

import hashlib
from collections.abc import Mapping
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from scorestream.errors import ScorestreamError
from scorestream.scoring.config import CardFiles, Config, to_config, to_settings
from scorestream.scoring.formats import FORMAT, Fix, has_fix

Part = TypeVar("Part")


class _Format(msgspec.Struct):
    """The one member that the settings of every format have."""

    format: int


class _Settings(msgspec.Struct):
    config: dict[str, object]


class _EmbeddedCards(msgspec.Struct):
    cards: "dict[str, Definition]" = {}


class Definition(msgspec.Struct, frozen=True):
    """A PMML file, and canonical JSON of all else that shapes a decision.

    The settings hold the version's other cards whole, so that one digest covers them too.
    A property that reads the settings raises ScorestreamError if they are damaged.
    """

    pmml: bytes
    settings: str

    @classmethod
    def of(
        cls, pmml: bytes, config: Config, cards: "Mapping[str, Definition] | None" = None
    ) -> "Definition":
        """Return the definition of a configuration whose baselines are resolved."""
        # Where a card's files lay is no part of a version. These are the paths of an export.
        paths = {name: CardFiles.exported(name) for name in cards or ()}
        checked = to_config(to_settings(replace(config, cards=paths)))
        settings: dict[str, object] = {"format": config.format, "config": checked}
        if cards:
            settings["cards"] = dict(cards)
        return cls(pmml, msgspec.json.encode(settings, order="sorted").decode())

    @property
    def digest(self) -> str:
        """SHA-256 of the PMML's SHA-256 followed by the settings, in hexadecimal."""
        pmml_digest = hashlib.sha256(self.pmml).digest()
        return hashlib.sha256(pmml_digest + self.settings.encode()).hexdigest()

    @property
    def format(self) -> int:
        """The format in which the settings are stored."""
        number = self._decode(_Format).format
        if not 1 <= number <= FORMAT:
            raise ScorestreamError(
                f"this version is stored in format {number}; upgrade scorestream"
            )
        return number

    @property
    def missing_fixes(self) -> list[Fix]:
        """The fixes made since this version's format. `model amend` makes one that has them."""
        settings_format = self.format
        return [fix for fix in Fix if not has_fix(settings_format, fix)]

    @property
    def config(self) -> Config:
        """The settings as a configuration. This does not read the PMML."""
        settings_format = self.format
        config = to_config(self._decode(_Settings).config, "the stored version")
        return replace(config, format=settings_format)

    @property
    def cards(self) -> "dict[str, Definition]":
        """The other cards of the version, by name."""
        return self._decode(_EmbeddedCards).cards

    def _decode(self, part: type[Part]) -> Part:
        try:
            return msgspec.json.decode(self.settings, type=part)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ScorestreamError(f"the stored version's settings are damaged: {error}") from None
