"""The MODEL argument: a PMML file, NAME for the live version, or NAME@3."""

from pathlib import Path
from typing import Unpack

from scorestream.errors import ScorestreamError
from scorestream.scoring import Model, load
from scorestream.scoring.checks.reasons import check_sample
from scorestream.tables import TableOptions
from scorestream_cli.common.options import registry
from scorestream_cli.common.output import say


def is_file(reference: str) -> bool:
    """Whether the argument is meant as a file, even one that is missing."""
    path = Path(reference)
    return path.is_file() or len(path.parts) > 1 or path.suffix.lower() in (".pmml", ".xml")


def resolve_model(
    reference: str,
    config: Path | None = None,
    sample: Path | None = None,
    **reading: Unpack[TableOptions],
) -> Model:
    """Load the file or the registered version that the argument names.

    `reading` says how to read the sample. Its `sheet` is another file's, and is left out.
    """
    if is_file(reference):
        model = load(reference, config, sample, **reading | {"sheet": None})
        for finding in check_sample(model) if sample else ():
            say(str(finding))
        return model
    if config or sample:
        raise ScorestreamError(
            f"{reference} is no file, and a registered version never changes: "
            "--config and --sample go with a PMML file"
        )
    with registry() as models:
        return models.load(reference)
