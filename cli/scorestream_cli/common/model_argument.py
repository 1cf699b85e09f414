"""The MODEL argument: a PMML file, NAME for the live version, or NAME@3."""

from pathlib import Path
from typing import TYPE_CHECKING

from scorestream.errors import ScorestreamError
from scorestream_cli.common.options import transaction
from scorestream_cli.common.output import say

if TYPE_CHECKING:
    from scorestream.scoring import Model


def is_file(reference: str) -> bool:
    path = Path(reference)
    return path.is_file() or len(path.parts) > 1 or path.suffix.lower() in (".pmml", ".xml")


def resolve_model(
    reference: str, config: Path | None = None, sample: Path | None = None, **reading: str | None
) -> "Model":
    """`reading` says how to read the sample. Its `sheet` is another file's, and is left out."""
    if is_file(reference):
        from scorestream.scoring import load
        from scorestream.scoring.checks.reasons import check_sample

        model = load(reference, config, sample, **reading | {"sheet": None})
        for finding in check_sample(model) if sample else ():
            say(str(finding))
        return model
    if config or sample:
        raise ScorestreamError(
            f"{reference} is no file, and a registered version never changes: "
            "--config and --sample go with a PMML file"
        )
    from scorestream_registry.models.versions import find_version, load_model

    with transaction() as connection:
        return load_model(connection, find_version(connection, reference))
