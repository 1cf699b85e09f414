"""Printing. Results go to standard output, all else to standard error, and text stays text.

Rich is imported where it is used, since most runs of `score` print no table.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import click
import msgspec

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")

# Control characters and bidirectional overrides, with which a value could redraw the terminal.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Off a terminal nothing is wrapped, so that a script can search each row as one line.
_UNWRAPPED_WIDTH = 10_000


def printable(text: str) -> str:
    """Return the text with anything that a terminal would obey spelt out."""
    return _UNPRINTABLE.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


def cell(value: object) -> str:
    """Return a value as a table shows it."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{round(value, 6) + 0.0:.15g}"
    if isinstance(value, datetime):
        return value.isoformat(sep=" ", timespec="seconds")
    return printable(str(value))


def say(message: str) -> None:
    """Tell the user something that is not the command's result."""
    click.echo(printable(message), err=True)


def print_json(value: object) -> None:
    """Print records, dataclasses, times and plain values as indented JSON."""
    click.echo(msgspec.json.format(msgspec.json.encode(value)).decode())


def print_table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    title: str | None = None,
    right: Sequence[bool] | None = None,
) -> None:
    """Print rows under their column names, if any. Numbers go to the right, or else `right`."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_header=any(columns), show_edge=False, pad_edge=False)
    for position, name in enumerate(columns):
        numeric = all(isinstance(row[position], int | float | None) for row in rows)
        to_right = right[position] if right else numeric
        table.add_column(Text(cell(name)), justify="right" if to_right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell(value)) for value in row))
    console = Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED_WIDTH
    # Writing to a closed pipe, Rich itself would exit 1, which here means a finding.
    with console.capture() as captured:
        if title:
            console.print(Text(printable(title), style="bold"))
        console.print(table)
    click.echo(captured.get())


def print_facts(facts: Iterable[tuple[str, object]], title: str | None = None) -> None:
    """Print labelled values, leaving out those that are None."""
    rows = [(label, cell(value)) for label, value in facts if value is not None]
    print_table(["", ""], rows, title)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show a bar on a terminal's standard error. Yields a function that advances it."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda count: bar.advance(task, count)
