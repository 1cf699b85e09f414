"""`scorestream model deploy`, `rollback`, `withdraw` and `cancel`."""

from datetime import datetime

import click

from scorestream_cli.common.documents import print_document
from scorestream_cli.common.options import database_option, reason_option, registry
from scorestream_cli.common.output import cell, say
from scorestream_registry.model_registry import Registry
from scorestream_registry.models.deployments import Deployment
from scorestream_registry.models.rollout import ROLES, Rollout

ROLE = click.Choice(ROLES, case_sensitive=False)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show what would change, and change nothing."
)


def _zoned_time(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise click.BadParameter("give a time with its zone, such as 2027-03-01T09:00+01:00")
    return moment


@click.command()
@click.argument("reference", metavar="NAME@V")
@reason_option
@click.option("--at", callback=_zoned_time, metavar="TIME", help="A future time, with its zone.")
@click.option("--as", "role", type=ROLE, default="champion", show_default=True, help="Its role.")
@click.option("--percent", type=float, help="A challenger's share of applicants.")
@click.option(
    "--allow-missing",
    multiple=True,
    metavar="FIELD",
    help="Deploy although producers do not send this field. May be repeated.",
)
@dry_run_option
@database_option
def deploy(
    reference: str,
    reason: str,
    at: datetime | None,
    role: str,
    percent: float | None,
    allow_missing: tuple[str, ...],
    dry_run: bool,
) -> None:
    """Make an approved version live on every worker, at once or at a set time.

    A champion decides. A challenger decides for a fixed share of applicants. A shadow scores
    everything, and is neither published nor used. V is the version's number, or its digest.

    \b
    Example:
      scorestream model deploy personal-loan@3 --reason "Spring release"
      scorestream model deploy personal-loan@4 --as challenger --percent 10 --reason "Trial"
    """
    with registry() as models:
        result = models.deploy(
            reference,
            reason,
            role=role,
            percent=percent,
            at=at,
            allow_missing=allow_missing,
            dry_run=dry_run,
        )
        if dry_run:
            _preview(models, result)
            return
    share = f", for {cell(percent)}% of applicants," if percent else ""
    for each in result.started:
        say(f"{each.id} is the {role}{share} from {cell(each.effective_at)}.")
    if not result.changed:
        say(f"{reference} is already {'to be ' if at else ''}the {role}: nothing changed.")
    _report(
        "Still scheduled", [d for d in result.after.scheduled if at is None or d.effective_at > at]
    )


@click.command()
@click.argument("name")
@reason_option
@dry_run_option
@database_option
def rollback(name: str, reason: str, dry_run: bool) -> None:
    """Go back at once to the version that was live before, and cancel what is scheduled.

    Any challenger ends. If starting it was the latest change, the champion stays.

    \b
    Example:
      scorestream model rollback personal-loan --reason "Declines doubled at 02:00"
    """
    with registry() as models:
        result = models.rollback(name, reason, dry_run=dry_run)
        if dry_run:
            _preview(models, result)
            return
    _report("Ended", result.ended)
    _report("Cancelled", result.cancelled)
    if champion := result.after.holder("champion"):
        say(f"{champion.id} now decides every application.")


@click.command()
@click.argument("name")
@click.option("--as", "role", type=ROLE, required=True, help="The role to end.")
@reason_option
@dry_run_option
@database_option
def withdraw(name: str, role: str, reason: str, dry_run: bool) -> None:
    """End a challenger or a shadow, or take a whole model out of service.

    Withdrawing the champion ends every role and schedule; applications become dead letters.

    \b
    Example:
      scorestream model withdraw personal-loan --as shadow --reason "Trial is over"
    """
    with registry() as models:
        result = models.withdraw(name, role, reason, dry_run=dry_run)
        if dry_run:
            _preview(models, result)
            return
    _report("Ended", result.ended)
    _report("Cancelled", result.cancelled)
    if not result.changed:
        say(f"{name} has no {role}: nothing was changed.")


@click.command()
@click.argument("name")
@reason_option
@dry_run_option
@database_option
def cancel(name: str, reason: str, dry_run: bool) -> None:
    """Call off a model's scheduled deployments, and change nothing that is live.

    \b
    Example:
      scorestream model cancel personal-loan --reason "Launch postponed"
    """
    with registry() as models:
        result = models.cancel(name, reason, dry_run=dry_run)
        if dry_run:
            _preview(models, result)
            return
    _report("Cancelled", result.cancelled)
    if not result.changed:
        say(f"Nothing is scheduled for {name}.")


def _preview(models: Registry, result: Rollout) -> None:
    print_document(models.preview(result))
    say("That was a dry run: nothing was changed.")


def _report(verb: str, deployments: list[Deployment]) -> None:
    for each in deployments:
        say(f"{verb}: {each.id} as {each.role} from {cell(each.effective_at)}.")
