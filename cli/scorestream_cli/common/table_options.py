"""The options of every command that reads a table."""

import functools
from collections.abc import Callable
from typing import Any, TypedDict

import click

_DECIMAL_MARKS = {"point": ".", "comma": ","}


class TableOptions(TypedDict):
    """Keyword arguments for `read_table`."""

    charset: str | None
    decimal: str | None
    sheet: str | None


def table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --charset, --decimal and --sheet, and pass them as one argument, `reading`."""

    @functools.wraps(command)
    def with_reading(
        *args: Any, charset: str | None, decimal: str | None, sheet: str | None, **kwargs: Any
    ) -> None:
        mark = _DECIMAL_MARKS[decimal] if decimal else None
        command(*args, reading=TableOptions(charset=charset, decimal=mark, sheet=sheet), **kwargs)

    click.option("--sheet", metavar="NAME", help="The sheet of a workbook to read.")(with_reading)
    click.option(
        "--decimal",
        type=click.Choice(list(_DECIMAL_MARKS), case_sensitive=False),
        help="The table's decimal mark, where a number such as 1,234 leaves it open.",
    )(with_reading)
    click.option(
        "--charset",
        metavar="NAME",
        help="The table's character set, such as cp1252.  [default: detected]",
    )(with_reading)
    return with_reading
