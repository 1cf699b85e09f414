"""A document as one HTML file, with no script and nothing to fetch."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING

from scorestream.reports.render import charts
from scorestream.reports.render.document import Block, Chart, Document

if TYPE_CHECKING:
    from jinja2 import Template


def render_html(document: Document) -> str:
    return _template().render(document=document)


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("scorestream.reports.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(draw=charts.draw, legend=charts.legend, runs=_runs, zip=zip)
    return environment.get_template("page.html")


def _runs(blocks: Sequence[Block]) -> list[tuple[str, list[Block]]]:
    """Group neighbouring blocks by kind, so that charts can stand side by side."""

    def kind(block: Block) -> str:
        return "Chart" if isinstance(block, Chart) else type(block).__name__

    return [(name, list(run)) for name, run in groupby(blocks, key=kind)]
