"""`scorestream model diff`."""

from pathlib import Path

import click

from scorestream.reports.version_diff import changes, changes_document
from scorestream_cli.common.documents import output_option, show
from scorestream_cli.common.model_argument import is_file, resolve_model
from scorestream_cli.common.options import FILE, database_option
from scorestream_cli.common.output import json_option


@click.command()
@click.argument("before", metavar="MODEL")
@click.argument("after", metavar="MODEL")
@click.option("--config", type=FILE, help="The model.toml of whichever is a PMML file.")
@click.option("--sample", type=FILE, help="The table on which its baselines are computed.")
@output_option
@json_option
@database_option
def diff(
    before: str,
    after: str,
    config: Path | None,
    sample: Path | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Show what differs between two versions: points, cut-offs, rules, offer, cards, wording.

    \b
    Example:
      scorestream model diff personal-loan@7 personal-loan@8
    """
    old, new = (
        resolve_model(each, config, sample) if is_file(each) else resolve_model(each)
        for each in (before, after)
    )
    found = changes(old, new)
    show(changes_document(found, before, after), found, as_json=as_json, output=output)
