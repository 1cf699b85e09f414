"""`scorestream referrals`."""

import click

from scorestream_cli.common.options import database_option
from scorestream_cli.common.output import json_option, print_json, print_table, say
from scorestream_cli.common.records import after_option, audit_log
from scorestream_registry.audit_log import PAGE_SIZE


@click.command()
@click.option("--model", metavar="NAME", help="One model's referrals.")
@click.option(
    "--limit",
    type=click.IntRange(1, 10_000),
    default=PAGE_SIZE,
    show_default=True,
    help="How many to list.",
)
@after_option
@json_option
@database_option
def referrals(model: str | None, limit: int, after: str | None, as_json: bool) -> None:
    """List the applications that wait for an underwriter, oldest first.

    \b
    Example:
      scorestream referrals --model personal-loan
    """
    with audit_log() as log:
        page = log.referrals(model, after=after, limit=limit)
    if as_json:
        print_json(page.items)
    elif page.items:
        rows = [
            (
                each.application_id,
                f"{each.model}@{each.version}",
                each.referred_at,
                each.due_on,
                each.score,
                "; ".join(each.reasons),
            )
            for each in page.items
        ]
        print_table(["Application", "Version", "Referred at", "Due on", "Score", "Reasons"], rows)
    if not page.items:
        say("No application waits for an underwriter.")
    elif page.next:
        say(f"There are more: add --after {page.next}")
