"""The options and messages of the commands that read a table of loans with their outcomes."""

import functools
import sys
from collections.abc import Callable, Sequence

import click

from scorestream.reports.loans import Target
from scorestream_cli.common.options import FILE, F
from scorestream_cli.common.output import say

_ERRORS_SHOWN = 5

_Command = Callable[..., None]


def target_options(*, required: bool) -> Callable[[_Command], _Command]:
    """Add --target, --bad and --good, and pass them as one argument, `target`, or as None."""
    options = [
        click.option(
            "--target", required=required, metavar="COLUMN", help="The column of loan outcomes."
        ),
        click.option(
            "--bad", required=required, multiple=True, metavar="VALUE", help="May be repeated."
        ),
        click.option(
            "--good", multiple=True, metavar="VALUE", help="[default: the one other value]"
        ),
    ]

    def add(command: _Command) -> _Command:
        @functools.wraps(command)
        def with_target(
            *, target: str | None, bad: Sequence[str], good: Sequence[str], **others: object
        ) -> None:
            if target is None and (bad or good):
                raise click.UsageError("--bad and --good go with --target")
            command(target=None if target is None else Target(target, bad, good), **others)

        for option in reversed(options):
            option(with_target)
        return with_target

    return add


def model_file_options(command: F) -> F:
    """--config and --sample, which go with a PMML file."""
    sample = click.option("--sample", type=FILE, help="The table that the model was built on.")
    config = click.option("--config", type=FILE, help="The model.toml of a PMML file.")
    return config(sample(command))


def rows_left_out(errors: Sequence[str]) -> str:
    """Return a sentence to add to a report's subtitle, or nothing."""
    return f" Rows left out: {len(errors):,}." if errors else ""


def exit_if_rows_left_out(errors: Sequence[str]) -> None:
    """A row without a score is a finding."""
    if errors:
        say("\n".join([*errors[:_ERRORS_SHOWN], f"Rows left out: {len(errors):,}"]))
        sys.exit(1)
