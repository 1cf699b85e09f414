"""Options that many commands share.

Commands that need no database or broker import this too, so those are imported when first used.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from scorestream.errors import ScorestreamError

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

    from scorestream_registry.model_registry import Registry
    from scorestream_worker.settings import Cluster

F = TypeVar("F", bound=Callable[..., Any])

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def setting_option(flag: str, section: str, key: str, **details: Any) -> Callable[[F], F]:
    """A flag that overrides one setting, and so is no argument of the command's function."""

    def note(context: click.Context, _: click.Parameter, value: object) -> None:
        if value is not None:
            context.meta.setdefault(f"settings.{section}", {})[key] = value

    return click.option(flag, expose_value=False, callback=note, default=None, **details)


def database_option(command: F) -> F:
    help = "Instead of SCORESTREAM_DATABASE_URL."
    return setting_option("--database-url", "database", "url", metavar="URL", help=help)(command)


def kafka_option(command: F) -> F:
    help = "Instead of SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS."
    return setting_option(
        "--bootstrap-servers", "kafka", "bootstrap.servers", metavar="HOST:PORT", help=help
    )(command)


reason_option = click.option("--reason", required=True, help="Why, for the permanent record.")


class Moment(click.ParamType):
    """A date or time as people type it, in UTC unless it has an offset."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: Any) -> datetime:
        from scorestream.tables import parse_time

        try:
            return value if isinstance(value, datetime) else parse_time(value)
        except ScorestreamError as error:
            self.fail(str(error), param, ctx)


@contextmanager
def database() -> Iterator["Engine"]:
    """The configured database, which must have this release's schema."""
    from scorestream_cli.common.settings import database_url
    from scorestream_registry.database.connection import connect

    engine = connect(database_url())
    try:
        yield engine
    finally:
        engine.dispose()


@contextmanager
def registry() -> Iterator["Registry"]:
    """The model registry of the configured database."""
    from scorestream_registry.model_registry import Registry

    with database() as engine:
        yield Registry(engine)


@contextmanager
def transaction(*, write: bool = False) -> Iterator["Connection"]:
    """One transaction on the configured database: a snapshot, unless it writes."""
    from scorestream_registry.database.connection import reading, writing

    with database() as engine, (writing if write else reading)(engine) as connection:
        yield connection


def cluster() -> "Cluster":
    """The configured Kafka cluster."""
    from scorestream_cli.common.settings import client_settings, section
    from scorestream_worker.settings import Cluster, Topics

    return Cluster(client_settings(), section("topics", Topics))
