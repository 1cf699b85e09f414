"""The options and messages of the commands that read a table of loans with their outcomes."""

import sys
from collections.abc import Callable, Sequence

import click

from scorestream_cli.common.options import FILE, F
from scorestream_cli.common.output import say

_ERRORS_SHOWN = 5


def target_options(*, required: bool) -> Callable[[F], F]:
    """--target, --bad and --good."""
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

    def add(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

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
