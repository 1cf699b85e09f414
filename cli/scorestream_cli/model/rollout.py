"""`scorestream model deploy`, `rollback`, `withdraw` and `cancel`."""

from datetime import datetime
from typing import TYPE_CHECKING

import click

from scorestream_cli.common.options import database_option, reason_option, transaction
from scorestream_cli.common.output import cell, say

if TYPE_CHECKING:
    from scorestream_registry.models.deployments import Deployment

ROLE = click.Choice(["champion", "challenger", "shadow"], case_sensitive=False)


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
@database_option
def deploy(
    reference: str,
    reason: str,
    at: datetime | None,
    role: str,
    percent: float | None,
    allow_missing: tuple[str, ...],
) -> None:
    """Make an approved version live on every worker, at once or at a set time.

    A champion decides. A challenger decides for a fixed share of applicants. A shadow scores
    everything, and is neither published nor used.

    \b
    Example:
      scorestream model deploy personal-loan@3 --reason "Spring release"
      scorestream model deploy personal-loan@4 --as challenger --percent 10 --reason "Trial"
    """
    from scorestream_registry.models import rollout
    from scorestream_registry.models.deployments import deployments
    from scorestream_registry.models.versions import find_version

    with transaction(write=True) as connection:
        version = find_version(connection, reference, exact=True)
        event = rollout.deploy(
            connection,
            version,
            reason,
            role=role,
            percent=percent,
            at=at,
            allow_missing=allow_missing,
        )
        later = [
            d for d in deployments(connection, version.model) if d.effective_at > event.effective_at
        ]
    share = f", for {cell(percent)}% of applicants," if percent else ""
    say(f"{version} is the {role}{share} from {cell(event.effective_at)}.")
    _report("Still scheduled", later)


@click.command()
@click.argument("name")
@reason_option
@database_option
def rollback(name: str, reason: str) -> None:
    """Go back at once to the version that was live before, and cancel what is scheduled.

    Any challenger ends. If starting it was the latest change, the champion stays.

    \b
    Example:
      scorestream model rollback personal-loan --reason "Declines doubled at 02:00"
    """
    from scorestream_registry.models import rollout

    with transaction(write=True) as connection:
        result = rollout.rollback(connection, name, reason)
    _report("Ended", result.ended)
    _report("Cancelled", result.cancelled)
    say(f"{result.champion} now decides every application.")


@click.command()
@click.argument("name")
@click.option("--as", "role", type=ROLE, required=True, help="The role to end.")
@reason_option
@database_option
def withdraw(name: str, role: str, reason: str) -> None:
    """End a challenger or a shadow, or take a whole model out of service.

    Withdrawing the champion ends every role and schedule; applications become dead letters.

    \b
    Example:
      scorestream model withdraw personal-loan --as shadow --reason "Trial is over"
    """
    from scorestream_registry.models import rollout

    with transaction(write=True) as connection:
        ended = rollout.withdraw(connection, name, role, reason)
    _report("Ended", [ended])


@click.command()
@click.argument("name")
@reason_option
@database_option
def cancel(name: str, reason: str) -> None:
    """Call off a model's scheduled deployments, and change nothing that is live.

    \b
    Example:
      scorestream model cancel personal-loan --reason "Launch postponed"
    """
    from scorestream_registry.models import rollout

    with transaction(write=True) as connection:
        cancelled = rollout.cancel(connection, name, reason)
    _report("Cancelled", cancelled)


def _report(verb: str, deployments: list["Deployment"]) -> None:
    for item in deployments:
        say(f"{verb}: {item.model}@{item.version} as {item.role} from {cell(item.effective_at)}.")
