"""Showing a report: in the terminal, as JSON, or as an HTML file."""

import shutil
import sys
from pathlib import Path

import click

from scorestream.reports import Block, Document, Facts, Headline, Table, Text, render_html
from scorestream.tables import private_output
from scorestream_cli.common.output import print_facts, print_json, print_table, printable, say

_COLUMN_GAP = 3


def _html_path(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    if path is not None and path.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the report is a web page, so name a file that ends in .html")
    return path


output_option = click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_html_path,
    metavar="FILE.html",
    help="Write one self-contained page with charts.",
)


def show(document: Document, data: object, *, as_json: bool, output: Path | None) -> None:
    """Write the page, print the JSON, or both. Asked for neither, print the document."""
    if output is not None:
        write_document(document, output)
        say(f"Wrote {output}")
    if as_json:
        print_json(data)
    elif output is None:
        print_document(document)


def write_document(document: Document, path: Path) -> None:
    """Write the page, whole or not at all, and readable by its owner only."""
    with private_output(path) as stream:
        stream.write(render_html(document).encode(errors="replace"))


def print_document(document: Document) -> None:
    """Print everything but the charts."""
    click.secho(printable(document.title), bold=True)
    if document.subtitle:
        click.echo(printable(document.subtitle))
    click.echo()
    for section in document.sections:
        if section.title:
            click.secho(printable(section.title), bold=True, underline=True)
        for block in section.blocks:
            _print_block(block)


def _print_block(block: Block) -> None:
    match block:
        case Text(text, tone):
            colour = {"good": "green", "warning": "yellow", "bad": "red"}.get(tone)
            click.secho(printable(text) + "\n", fg=colour)
        case Facts():
            print_facts(block.shown())
        case Headline(figures):
            print_facts(
                (figure.label, f"{figure.value} ({figure.note})" if figure.note else figure.value)
                for figure in figures
            )
        case Table():
            _print_table(block)


def _print_table(table: Table) -> None:
    """Print a table of figures in several parts, rather than fold its numbers to fit."""
    names = table.names()
    rows = table.shown()
    numeric = table.numeric()
    widths = [max(map(len, column)) + _COLUMN_GAP for column in zip(names, *rows, strict=True)]
    fit = sys.stdout.isatty() and all(numeric[1:])
    room = shutil.get_terminal_size().columns + _COLUMN_GAP if fit else sum(widths)
    parts = [[0]]
    for column in range(1, len(names)):
        if len(parts[-1]) > 1 and sum(widths[each] for each in [*parts[-1], column]) > room:
            parts.append([0])
        parts[-1].append(column)
    for part in parts:
        print_table(
            [names[column] for column in part],
            ([row[column] for column in part] for row in rows),
            table.title if part is parts[0] else None,
            [numeric[column] for column in part],
        )
