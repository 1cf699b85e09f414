"""A document as one HTML file, with no script and nothing to fetch."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING

from scorestream.reports.render import charts
from scorestream.reports.render.document import Block, Chart, Document

if TYPE_CHECKING:
    from jinja2 import Environment


def render_html(document: Document) -> str:
    """Return the whole page."""
    return templates().get_template("page.html").render(document=document)


@cache
def templates(*other_packages: str) -> "Environment":
    """Return our templates, with those of other packages that draw documents too."""
    # Most commands print to a terminal, and need not wait for this import.
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

    packages = [*other_packages, "scorestream.reports.render"]
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in packages]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(draw=charts.draw, legend=charts.legend, runs=_runs, zip=zip)
    return environment


def _runs(blocks: Sequence[Block]) -> list[tuple[str, list[Block]]]:
    """Group neighbouring blocks by kind, so that charts can stand side by side."""

    def kind(block: Block) -> str:
        return "Chart" if isinstance(block, Chart) else type(block).__name__

    return [(name, list(run)) for name, run in groupby(blocks, key=kind)]
