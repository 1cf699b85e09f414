"""`scorestream model register`, `amend`, `approve`, `reject` and `retire`."""

from pathlib import Path

import click

from scorestream.scoring import load
from scorestream.tables import TableOptions
from scorestream_cli.common.options import FILE, database_option, reason_option, registry
from scorestream_cli.common.output import json_option, print_json, say
from scorestream_cli.common.table_options import table_options
from scorestream_registry.model_registry import Registration, Reviewed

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
    model = load(file, config, sample, **reading)
    with registry() as models:
        registration = models.register(name, model, reason, expect=expect, **reading)
    _report_registration(registration, as_json)


@click.command()
@version_argument
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="A dotted key of model.toml and its new value. No value removes it. May be repeated.",
)
@click.option("--sample", type=FILE, help="Typical applicants, in place of the stored counts.")
@click.option("--reason", default="", help="Why, for the permanent record.")
@table_options
@json_option
@database_option
def amend(
    reference: str,
    settings: tuple[str, ...],
    sample: Path | None,
    reading: TableOptions,
    reason: str,
    as_json: bool,
) -> None:
    """Register a new version made from a stored one, with no need for the original files.

    It is checked, and needs approval, as any other. With no --set, it only gains the fixes that a
    version from an earlier release lacks.

    \b
    Example:
      scorestream model amend personal-loan@3 --set policy.decline_at_or_below=580
    """
    with registry() as models:
        registration = models.amend(reference, settings, reason, sample=sample, **reading)
    _report_registration(registration, as_json)


@click.command()
@version_argument
@reason_option
@database_option
def approve(reference: str, reason: str) -> None:
    """Allow a version to be deployed. On PostgreSQL its maker cannot.

    V is the version's number, or its digest.

    \b
    Example:
      scorestream model approve personal-loan@3 --reason "Validation report 2027-04"
    """
    with registry() as models:
        reviewed = models.approve(reference, reason)
    _report_review(reviewed, "approved")
    say(f"Next: scorestream model deploy {reviewed.version} --reason TEXT")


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
    with registry() as models:
        _report_review(models.reject(reference, reason), "rejected")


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
    with registry() as models:
        _report_review(models.retire(reference, reason), "retired")


def _report_registration(registration: Registration, as_json: bool) -> None:
    version = registration.version
    for finding in registration.findings:
        say(str(finding))
    if as_json:
        print_json({**version._asdict(), "digest": registration.digest, "new": registration.is_new})
    else:
        click.echo(str(version))
    if registration.is_new:
        say(f"Registered, not yet live. Next: scorestream model approve {version} --reason TEXT")
    else:
        say(f"{version} already has this content, so no version was added.")


def _report_review(reviewed: Reviewed, state: str) -> None:
    if not reviewed.changed:
        say(f"{reviewed.version} is already {state}.")
        return
    note = " (self-declared: SQLite has no logins)" if reviewed.self_declared else ""
    say(f"{state.capitalize()} {reviewed.version}{note}.")
