"""`scorestream audit override`."""

import shlex

import click

from scorestream_cli.common.options import database_option, reason_option
from scorestream_cli.common.output import say
from scorestream_cli.common.records import audit_log, model_option
from scorestream_registry.audit_log import OverrideResult
from scorestream_registry.compliance.history.records import StoredDeadLetter
from scorestream_registry.compliance.overrides import OUTCOMES, parse_terms


@click.command()
@click.argument("application_id")
@click.option(
    "--outcome",
    required=True,
    type=click.Choice(OUTCOMES, case_sensitive=False),
    help="The underwriter's decision.",
)
@reason_option
@click.option(
    "--notice-reason",
    "--needed",
    "notice_reasons",
    multiple=True,
    metavar="TEXT",
    help="What the applicant will read: a reason for a decline or counteroffer, or an item that "
    "an incomplete application needs. May be repeated.",
)
@click.option("--notice-language", metavar="TAG", help="Their language, if it is not English.")
@click.option(
    "--term",
    "terms",
    multiple=True,
    metavar="NAME=VALUE",
    help="A term of an approval or counteroffer, such as limit=5000. May be repeated.",
)
@model_option
@click.option(
    "--applicant", "applicant_id", metavar="ID", help="Whose, if they were decided apart."
)
@click.option("--seen", metavar="RECORD", help="Refuse unless this record is still what stands.")
@database_option
def override(
    application_id: str,
    outcome: str,
    reason: str,
    notice_reasons: tuple[str, ...],
    notice_language: str | None,
    terms: tuple[str, ...],
    model: str | None,
    applicant_id: str | None,
    seen: str | None,
) -> None:
    """Record and publish an underwriter's decision. The model's stays on record beside it.

    \b
    Example:
      scorestream audit override A00017 --outcome approve --reason "Payslips checked"
      scorestream audit override A00018 --outcome decline --reason "Employer unknown, case 88" \\
          --notice-reason "Unable to verify employment"
      scorestream audit override A00019 --outcome incomplete --reason "No proof of income" \\
          --needed "Your latest payslip"
    """
    with audit_log() as log:
        result = log.override(
            application_id,
            outcome,
            reason,
            notice_reasons=notice_reasons,
            terms=parse_terms(terms),
            notice_language=notice_language,
            model=model,
            applicant_id=applicant_id,
            seen=seen,
        )
    _report(application_id, outcome, result)


def _report(application_id: str, outcome: str, result: OverrideResult) -> None:
    if result.is_new:
        say(f"Recorded: {outcome}, in place of {result.before.outcome or 'no outcome'}.")
    else:
        say("That very decision stands already, so nothing was recorded.")
    if len(result.after) > 1:
        people = " and ".join(str(status.applicant_id) for status in result.after)
        say(f"It stands for {people}, who applied together.")
    for person in (str(status.applicant_id) for status in result.left_waiting):
        say(
            f"It is not for {person}, whose earlier decision stands. To change that too, give "
            f"--applicant {shlex.quote(person)}."
        )
    if offer := next((status.offer for status in result.after), None):
        say("Terms: " + ", ".join(f"{name} {value}" for name, value in offer.items()) + ".")
    if owed := [status for status in result.after if "notice" in status.pending_steps]:
        if any(isinstance(s.basis, StoredDeadLetter) and not s.credit_reports for s in owed):
            say(
                "Warning: no credit report could be read from the dead letter, so the notice will "
                "name none. If one was used, send a corrected application first."
            )
        say(f"Next: scorestream notice issue {shlex.quote(application_id)}")
