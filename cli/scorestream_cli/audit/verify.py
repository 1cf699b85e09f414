"""`scorestream audit verify`, `checkpoint` and `replay`."""

import sys
from pathlib import Path
from typing import Any

import click

from scorestream_cli.audit.search import checkpoint_options, period_options
from scorestream_cli.common.documents import print_document
from scorestream_cli.common.options import FILE, database, database_option
from scorestream_cli.common.output import (
    json_option,
    print_facts,
    print_json,
    progress,
    say,
)
from scorestream_cli.common.records import nothing_found, show_records
from scorestream_registry.audit.search import Criteria
from scorestream_registry.verification import replay as replaying
from scorestream_registry.verification.document import verification_document
from scorestream_registry.verification.proof import (
    DEFAULT_CHECKPOINT,
    DEFAULT_KEY,
    sign_checkpoint,
    verify_log,
)

_PATH = click.Path(dir_okay=False, path_type=Path)


@click.command()
@checkpoint_options
@json_option
@database_option
def verify(checkpoint: Path | None, public_key: Path, as_json: bool) -> None:
    """Hash every record again, and check it against its seal, its chain and the checkpoint.

    \b
    Example:
      scorestream audit verify --checkpoint vault/march.json --public-key vault/audit.pub
    """
    with database() as engine, progress("Verifying") as advance:
        result = verify_log(engine, checkpoint, public_key, advance)
    if as_json:
        print_json(result)
    else:
        print_document(verification_document(result))
    if result.findings:
        sys.exit(1)


@click.command()
@click.option(
    "--key",
    "key_path",
    type=_PATH,
    default=DEFAULT_KEY,
    show_default=True,
    help="The signing key. On first use it is made, with a .pub file beside it.",
)
@click.option(
    "--output",
    "-o",
    type=_PATH,
    default=DEFAULT_CHECKPOINT,
    show_default=True,
    help="Where to write it.",
)
@click.option("--previous", type=FILE, help="The last checkpoint, if it is not at --output.")
@database_option
def checkpoint(key_path: Path, output: Path, previous: Path | None) -> None:
    """Sign the head of every chain, after checking that they extend the last checkpoint.

    The checkpoint is printed too. Keep a copy, and the key, where the database's
    administrators cannot write.

    \b
    Example:
      scorestream audit checkpoint --key vault/audit.key --output vault/latest.json
    """
    with database() as engine:
        signing = sign_checkpoint(engine, key_path, output, previous)
    if signing.made_key:
        say(
            f"Made the signing key {key_path}. Verifying needs only {key_path.with_suffix('.pub')}."
        )
    if signing.findings:
        for finding in signing.findings:
            say(str(finding))
        say("Nothing was signed: run `scorestream audit verify`.")
        sys.exit(1)
    click.echo(signing.content, nl=False)
    previous = signing.previous
    before = f"extends {previous}" if previous else "was compared with no earlier one"
    say(f"Wrote {output}, which {before}. Keep a copy away from the database.")


@click.command()
@period_options
@json_option
@database_option
def replay(as_json: bool, **criteria: Any) -> None:
    """Score the recorded inputs again with the recorded versions, and report any difference.

    \b
    Example:
      scorestream audit replay --model personal-loan --from 2027-01-01
    """
    with database() as engine, progress("Replaying") as advance:
        found = replaying.replay(engine, Criteria(**criteria), advance)
    versions = dict(sorted(found.replayed.items()))
    total = found.replayed.total()
    if as_json:
        print_json({**vars(found), "replayed": total, "versions": versions})
    elif total:
        print_facts([*versions.items(), ("Replayed", total), ("Differing", found.differing)])
        show_records(replaying.ReplayDifference, found.differences, as_json=False)
    if not total:
        nothing_found("There is no decision to replay.")
    if found.differing:
        sys.exit(1)
