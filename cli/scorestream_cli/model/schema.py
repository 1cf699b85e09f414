"""`scorestream model schema`."""

from pathlib import Path
from typing import get_args

import click

from scorestream_cli.common.loan_options import model_file_options
from scorestream_cli.common.model_argument import is_file, resolve_model
from scorestream_cli.common.options import database_option
from scorestream_worker.messages.model_schemas import SchemaFormat, schema_text


@click.command()
@click.argument("reference", metavar="MODEL")
@click.option(
    "--format", type=click.Choice(get_args(SchemaFormat)), default="json-schema", show_default=True
)
@model_file_options
@database_option
def schema(reference: str, format: SchemaFormat, config: Path | None, sample: Path | None) -> None:
    """Print the application that a model takes, with each input typed, for its producers.

    \b
    Example:
      scorestream model schema personal-loan --format avro > application.avsc
    """
    model = resolve_model(reference, config, sample)
    name = None if is_file(reference) else reference.partition("@")[0]
    click.echo(schema_text(name, model, format), nl=False)
