"""`scorestream audit override`."""

import click

from scorestream_cli.common.options import database_option, reason_option, transaction
from scorestream_cli.common.output import say
from scorestream_cli.common.records import model_option, nothing_found


@click.command()
@click.argument("application_id")
@click.option(
    "--outcome",
    required=True,
    type=click.Choice(["approve", "decline"], case_sensitive=False),
    help="The underwriter's decision.",
)
@reason_option
@click.option(
    "--notice-reason",
    "notice_reasons",
    multiple=True,
    metavar="TEXT",
    help="For a decline: a reason as the applicant will read it. May be repeated.",
)
@model_option
@database_option
def override(
    application_id: str,
    outcome: str,
    reason: str,
    notice_reasons: tuple[str, ...],
    model: str | None,
) -> None:
    """Record an underwriter's decision beside the model's, which stays as it is.

    \b
    Example:
      scorestream audit override A00017 --outcome approve --reason "Payslips checked"
      scorestream audit override A00018 --outcome decline --reason "Employer unknown, case 88" \\
          --notice-reason "Unable to verify employment"
    """
    from scorestream_registry.compliance import overrides
    from scorestream_registry.compliance.history.records import DeadLetter

    with transaction(write=True) as connection:
        before = overrides.override(
            connection, application_id, outcome, reason, notice_reasons, model
        )
    if before is None:
        nothing_found()
    say(f"Recorded: {outcome}, in place of {before.outcome or 'no outcome'}.")
    if outcome == "decline":
        if isinstance(before.basis, DeadLetter) and not before.basis.credit_report:
            say(
                "Warning: no credit report could be read from the dead letter, so the notice will "
                "name none. If one was used, send a corrected application first."
            )
        say(f"Next: scorestream notice issue {application_id}")
