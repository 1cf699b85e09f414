"""The stored form of a version, from which the same model can always be rebuilt."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from scorestream.errors import ScorestreamError
from scorestream.scoring.config import Config, to_config

FORMAT = 1


class Definition(msgspec.Struct, frozen=True):
    """A PMML file, and canonical JSON of all else that shapes a decision."""

    pmml: bytes
    settings: str

    @classmethod
    def of(cls, pmml: bytes, config: Config) -> "Definition":
        """Return the definition of a configuration whose baselines are resolved."""
        settings = {"format": FORMAT, "config": to_config(msgspec.to_builtins(config))}
        return cls(pmml, msgspec.json.encode(settings, order="sorted").decode())

    @property
    def digest(self) -> str:
        """SHA-256 of the PMML's SHA-256 followed by the settings, in hexadecimal."""
        pmml_digest = hashlib.sha256(self.pmml).digest()
        return hashlib.sha256(pmml_digest + self.settings.encode()).hexdigest()

    @property
    def config(self) -> Config:
        """The settings as a configuration. This does not read the PMML."""
        settings = msgspec.json.decode(self.settings)
        if settings["format"] != FORMAT:
            raise ScorestreamError(
                f"this version is stored in format {settings['format']}; upgrade scorestream"
            )
        return to_config(settings["config"], "the stored version")


def to_toml(config: Config) -> str:
    """Return a model.toml that reads back as this configuration."""
    lines = _table(msgspec.to_builtins(config), "")
    return "".join(f"{line}\n" for line in lines).lstrip("\n")


def _table(table: dict[str, Any], path: str) -> Iterator[str]:
    nested = {key: value for key, value in table.items() if _is_table(value)}
    for key, value in table.items():
        if key not in nested:
            yield f"{_key(key)} = {_literal(value)}"
    for key, value in nested.items():
        name = path + _key(key)
        for item in [value] if isinstance(value, dict) else value:
            yield f"\n[{name}]" if item is value else f"\n[[{name}]]"
            yield from _table(item, f"{name}.")


def _is_table(value: Any) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(first, dict)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _literal(key)


def _literal(value: Any) -> str:
    # JSON's scalars and arrays are TOML's too, except that TOML wants DEL escaped.
    return msgspec.json.encode(value).decode().replace("\x7f", "\\u007f")
