"""`scorestream model list`, `show` and `history`."""

import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import click
import msgspec

from scorestream.reports.review_paper import describe, review_paper
from scorestream.scoring import Model
from scorestream_cli.common import documents
from scorestream_cli.common.model_argument import is_file, resolve_model
from scorestream_cli.common.options import FILE, Moment, database_option, registry
from scorestream_cli.common.output import cell, json_option, print_json, print_table, say
from scorestream_registry.models.documents import events_table
from scorestream_registry.models.status import VersionStatus, role_label

_MAKER_AND_CHECKER = (
    "registered_by",
    "registered_at",
    "approved_by",
    "approved_at",
    "self_declared",
)


@click.command("list")
@click.argument("name", required=False)
@json_option
@database_option
def list_versions(name: str | None, as_json: bool) -> None:
    """List every version, or those of NAME, with its state, roles, owner and review date.

    \b
    Example:
      scorestream model list
    """
    with registry() as models:
        found = models.versions(name)
    if as_json:
        print_json(found)
    elif found:
        print_versions(found)
    else:
        say("No model is registered. Next: scorestream model register NAME FILE")


@click.command()
@click.argument("reference", metavar="MODEL")
@click.option("--config", type=FILE, help="The model.toml of a PMML file.")
@click.option("--sample", type=FILE, help="The table on which its baselines are computed.")
@documents.output_option
@json_option
@database_option
def show(
    reference: str, config: Path | None, sample: Path | None, output: Path | None, as_json: bool
) -> None:
    """Show a version's points, cut-offs, rules, offer, other cards and wording.

    With --output it is a whole review paper, which adds the checks, the sample, the change from
    the last version, and its approvals and deployments.

    \b
    Example:
      scorestream model show personal-loan@3 --output review.html
    """
    if is_file(reference) or config or sample:
        model = resolve_model(reference, config, sample)
        document = review_paper(model, reference) if output else describe(model, reference)
        data = _as_data(model)
    else:
        with registry() as models:
            status = models.version(reference)
            document = models.review_paper(status.id) if output else models.describe(status.id)
            data = msgspec.to_builtins(status) | _as_data(models.load(status.id)) if as_json else {}
    documents.show(document, data, as_json=as_json, output=output)


@click.command()
@click.argument("name")
@click.option("--at", type=Moment(), help="Show what was live then. UTC unless it has a zone.")
@json_option
@database_option
def history(name: str, at: datetime | None, as_json: bool) -> None:
    """Show who did what to a model, when and why, or what was live at a time.

    \b
    Example:
      scorestream model history personal-loan --at 2027-03-03T14:05+01:00
    """
    with registry() as models:
        if at is not None:
            _print_live(models.live(name, at), name, at, as_json)
        elif as_json:
            print_json(models.history(name))
        else:
            table = events_table(models.history(name))
            print_table(table.names(), table.rows)


def print_versions(found: Sequence[VersionStatus], title: str | None = None) -> None:
    """Print the inventory, and warn of any version that cannot be read."""
    columns = ["Version", "State", "Live as", "Owner", "Next review"]
    columns += ["Maker", "Registered", "Approved by", "Digest"]
    rows = [
        (
            status.name,
            status.state,
            status.roles,
            status.owner,
            status.next_review,
            status.registered_by,
            status.registered_at.date(),
            status.approver,
            status.digest[:12],
        )
        for status in found
    ]
    print_table(columns, rows, title)
    for status in found:
        if status.problem:
            say(f"Warning: {status.name}: {status.problem}")


def warn_of_missing_fixes(found: Sequence[VersionStatus]) -> None:
    """Name the versions from an earlier release, and say what their successors would do."""
    for status in found:
        if status.missing_fixes:
            say(
                f"Warning: {status.name} decides as it did when it was approved, without later "
                f"fixes. To get them: scorestream model amend {status.name}"
            )
    for fix in dict.fromkeys(fix for status in found for fix in status.missing_fixes):
        say(f"  An amended version {fix}.")


def _as_data(model: Model) -> dict[str, object]:
    data: dict[str, object] = msgspec.to_builtins(model.description)
    data |= {"config": model.config, "digest": model.definition.digest}
    if model.cards:
        data["cards"] = {name: _as_data(card) for name, card in model.cards.items()}
    return data


def _print_live(found: Sequence[VersionStatus], name: str, at: datetime, as_json: bool) -> None:
    live = [(status, deployment) for status in found for deployment in status.live]
    if as_json:
        print_json(
            [
                msgspec.to_builtins(deployment)
                | {key: getattr(status, key) for key in _MAKER_AND_CHECKER}
                for status, deployment in live
            ]
        )
    elif live:
        columns = ["Version", "As", "From", "Until", "Maker", "Approved by", "Deployed by"]
        rows = [
            (
                status.name,
                role_label(deployment.role, deployment.percent),
                deployment.effective_at,
                deployment.ended_at,
                status.registered_by,
                status.approver,
                deployment.actor,
                deployment.reason,
            )
            for status, deployment in live
        ]
        print_table([*columns, "Reason"], rows, f"Live at {cell(at)}")
    if not live:
        say(f"No version of {name} was live at {cell(at)}.")
        sys.exit(1)
