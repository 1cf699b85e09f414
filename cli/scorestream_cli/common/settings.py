"""Settings: flags first, then the environment, then scorestream.toml."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from scorestream.errors import ScorestreamError
from scorestream_worker.messages.settings import MessageOptions, MessageSettings

DEFAULT_DATABASE_URL = "sqlite:///scorestream.db"
SECTIONS = (
    "database",
    "kafka",
    "topics",
    "worker",
    "messages",
    "schema_registry",
    "monitor",
    "lender",
    "notices",
    "retention",
    "serve",
    "console",
)

T = TypeVar("T")


class _Database(msgspec.Struct, forbid_unknown_fields=True):
    url: str | None = None


def section(name: str, kind: type[T]) -> T:
    """A section of the file, overridden by SCORESTREAM_SECTION_KEY and then by flags."""
    values = {**_file().get(name, {}), **_environment(name), **_flags(name)}
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ScorestreamError(
            f"[{name}] of {_path()}, or SCORESTREAM_{name.upper()}_*: {error}"
        ) from None


def client_settings(name: str = "kafka") -> dict[str, Any]:
    """A section of a client's own dotted keys, which pass through. `_` may stand for `.`."""
    values: dict[str, Any] = {}
    for layer in (_flatten(_file().get(name, {})), _environment(name), _flags(name)):
        values |= {_dotted(key): value for key, value in layer.items()}
    return values


def message_settings() -> MessageSettings:
    """How messages are read and written, from `[messages]` and `[schema_registry]`."""
    return MessageSettings(section("messages", MessageOptions), client_settings("schema_registry"))


def database_url(*, required: bool = False) -> str:
    """The configured database. Unless one is `required`, a local SQLite file is the default."""
    url = section("database", _Database).url
    if not url and required:
        raise ScorestreamError(
            "set SCORESTREAM_DATABASE_URL: this command never falls back on the default database, "
            f"which would leave the audit log in a local file. For a trial, {DEFAULT_DATABASE_URL}"
        )
    return url or DEFAULT_DATABASE_URL


def _dotted(key: str) -> str:
    # librdkafka has one key with an underscore of its own.
    return key.replace("_", ".").replace("log.level", "log_level")


def _flatten(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads an unquoted dotted key as nested tables."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = ",".join(map(str, value)) if isinstance(value, list) else value
    return flat


def _flags(name: str) -> dict[str, Any]:
    context = click.get_current_context(silent=True)
    flags: dict[str, Any] = context.meta.get(f"settings.{name}", {}) if context else {}
    return flags


def _environment(name: str) -> dict[str, str]:
    """A variable that ends in _FILE names a file that holds the value, as secrets are mounted."""
    prefix = f"SCORESTREAM_{name.upper()}_"
    values = {}
    for variable, value in os.environ.items():
        if variable.startswith(prefix) and value:
            key = variable.removeprefix(prefix).lower()
            if key.endswith("_file"):
                values[key.removesuffix("_file")] = Path(value).read_text("utf-8").strip()
            else:
                values[key] = value
    return values


def _path() -> Path:
    return Path(os.environ.get("SCORESTREAM_SETTINGS") or "scorestream.toml")


def _file() -> dict[str, Any]:
    """The sections of scorestream.toml. Only a file that was named must exist."""
    path = _path()
    if not path.exists() and not os.environ.get("SCORESTREAM_SETTINGS"):
        return {}
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ScorestreamError(f"{path} is not valid TOML in UTF-8: {error}") from None
    for name, table in tables.items():
        if name not in SECTIONS or not isinstance(table, dict):
            raise ScorestreamError(f"{path}: {name} is not one of [{'], ['.join(SECTIONS)}]")
    return tables
