"""`scorestream model register`, `approve`, `reject` and `retire`."""

from pathlib import Path

import click

from scorestream.errors import ScorestreamError
from scorestream_cli.common.options import FILE, database_option, reason_option, transaction
from scorestream_cli.common.output import json_option, print_json, say
from scorestream_cli.common.table_options import TableOptions, table_options

version_argument = click.argument("reference", metavar="NAME@V")


@click.command()
@click.argument("name")
@click.argument("file", type=FILE)
@click.option("--config", type=FILE, help="model.toml: scale, baselines, cut-offs and wording.")
@click.option("--sample", type=FILE, help="Typical applicants, for baselines and monitoring.")
@click.option("--expect", type=FILE, help="Inputs with the modeller's own scores, to match.")
@click.option("--reason", default="", help="What is new, for the permanent record.")
@table_options
@json_option
@database_option
def register(
    name: str,
    file: Path,
    config: Path | None,
    sample: Path | None,
    expect: Path | None,
    reading: TableOptions,
    reason: str,
    as_json: bool,
) -> None:
    """Check a PMML file and store it as NAME's next version. It does not go live.

    \b
    Example:
      scorestream model register personal-loan card.pmml --config model.toml --sample past.csv
    """
    from scorestream.scoring import check, load
    from scorestream_registry.models import versions

    model = load(file, config, sample, **reading)
    findings = check(model, expect, **reading)
    for finding in findings:
        say(str(finding))
    if any(finding.severity == "error" for finding in findings):
        raise ScorestreamError(f"{file} was not registered: mend the errors above")
    with transaction(write=True) as connection:
        version, is_new = versions.register(connection, name, model, reason)
    if as_json:
        print_json({**version._asdict(), "digest": model.definition.digest, "new": is_new})
    else:
        click.echo(str(version))
    if is_new:
        say(f"Registered, not yet live. Next: scorestream model approve {version} --reason TEXT")
    else:
        say(f"{version} already has this content, so no version was added.")


@click.command()
@version_argument
@reason_option
@database_option
def approve(reference: str, reason: str) -> None:
    """Allow a version to be deployed. On PostgreSQL its maker cannot.

    \b
    Example:
      scorestream model approve personal-loan@3 --reason "Validation report 2027-04"
    """
    _review("approve", "Approved", reference, reason)
    say(f"Next: scorestream model deploy {reference} --reason TEXT")


@click.command()
@version_argument
@reason_option
@database_option
def reject(reference: str, reason: str) -> None:
    """Refuse a version for good.

    \b
    Example:
      scorestream model reject personal-loan@3 --reason "Income bins overlap"
    """
    _review("reject", "Rejected", reference, reason)


@click.command()
@version_argument
@reason_option
@database_option
def retire(reference: str, reason: str) -> None:
    """Take a version out of use for good. It still explains its past decisions.

    \b
    Example:
      scorestream model retire personal-loan@1 --reason "Replaced by version 3"
    """
    _review("retire", "Retired", reference, reason)


def _review(action: str, done: str, reference: str, reason: str) -> None:
    from scorestream_registry.models.versions import find_version, review

    with transaction(write=True) as connection:
        version = find_version(connection, reference, exact=True)
        self_declared = review(connection, action, version, reason)
    say(f"{done} {version}{' (self-declared: SQLite has no logins)' if self_declared else ''}.")
