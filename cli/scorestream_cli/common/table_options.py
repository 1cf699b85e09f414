"""The options of every command that reads a table."""

import functools
from collections.abc import Callable
from typing import Any

import click

from scorestream.tables import TableOptions
from scorestream_cli.common.output import say

_DECIMAL_MARKS = {"point": ".", "comma": ","}
_OPTIONS = [
    click.option(
        "--charset",
        metavar="NAME",
        help="The table's character set, such as cp1252.  [default: detected]",
    ),
    click.option(
        "--decimal",
        type=click.Choice(list(_DECIMAL_MARKS), case_sensitive=False),
        help="The table's decimal mark, where a number such as 1,234 leaves it open.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook to read."),
    click.option(
        "--missing",
        metavar="TEXT",
        multiple=True,
        help="A cell that stands for a missing value, such as -999. May be repeated.",
    ),
    click.option(
        "--no-header",
        is_flag=True,
        help="The table has no header. Its columns are then named 1, 2, 3 and so on.",
    ),
]


def table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that say how to read a table, and pass them as one argument, `reading`."""

    @functools.wraps(command)
    def with_reading(*args: Any, **options: Any) -> None:
        reading = TableOptions(
            charset=options.pop("charset"),
            decimal=_DECIMAL_MARKS.get(options.pop("decimal")),
            sheet=options.pop("sheet"),
            missing=options.pop("missing"),
            header=not options.pop("no_header"),
            on_note=say,
        )
        command(*args, reading=reading, **options)

    for option in reversed(_OPTIONS):
        option(with_reading)
    return with_reading
