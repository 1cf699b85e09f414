"""`scorestream audit hold`, `erase`, `purge` and `retention`."""

import click

from scorestream_cli.common.options import F, database_option, reason_option, setting_option
from scorestream_cli.common.output import (
    json_option,
    print_facts,
    print_json,
    print_table,
    progress,
    say,
)
from scorestream_cli.common.records import (
    audit_log,
    nothing_found,
    show_records,
    subject_arguments,
    subject_of,
)
from scorestream_cli.common.settings import section
from scorestream_registry.audit_log import EVERYTHING, AuditLog, Hold, Retention
from scorestream_registry.compliance.retention.period import MOST_MONTHS, REGULATION_B_MONTHS

OUT_OF_REACH = (
    "the Kafka topics of applications, decisions, dead letters, outcomes and tallies",
    "backups and write-ahead logs of the database, and its old row versions until a vacuum",
    "exported files and letters that were sent",
    "dead letters whose ids could not be read, until they are purged",
)


def _removal_options(command: F) -> F:
    help = "Instead of [retention] months. On PostgreSQL it can only lengthen the period."
    for option in (
        database_option,
        json_option,
        setting_option("--retention-months", "retention", "months", type=int, help=help),
        click.option("--dry-run", is_flag=True, help="Say what would go, and change nothing."),
        reason_option,
    ):
        command = option(command)
    return command


@click.command()
@subject_arguments
@click.option("--all", "everything", is_flag=True, help="Every record, instead of one subject's.")
@click.option("--reason", help="Why, for the permanent record. Required, except with --list.")
@click.option("--release", is_flag=True, help="End the hold.")
@click.option("--number", type=click.IntRange(1), help="Which of its standing holds to release.")
@click.option("--list", "listing", is_flag=True, help="List all holds, and change nothing.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@json_option
@database_option
def hold(
    application_id: str | None,
    applicant_id: str | None,
    everything: bool,
    reason: str | None,
    release: bool,
    number: int | None,
    listing: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Keep records, present and future, from erasure and purge until the hold is released.

    \b
    Example:
      scorestream audit hold --applicant P-204 --reason "Complaint 2027-114"
      scorestream audit hold --applicant P-204 --release --reason "Complaint closed"
    """
    if listing:
        with audit_log() as log:
            show_records(Hold, log.holds(), as_json=as_json)
        return
    if everything and (application_id or applicant_id):
        raise click.UsageError("--all takes no APPLICATION_ID or --applicant")
    subject = EVERYTHING if everything else subject_of(application_id, applicant_id)
    if reason is None:
        raise click.UsageError("Missing option '--reason'.")
    with audit_log() as log:
        if release:
            covered = log.release(subject, reason, number, dry_run=dry_run)
        else:
            covered = log.hold(subject, reason, dry_run=dry_run)
    done = f"{'Would be' if dry_run else 'Hold'} {'released' if release else 'placed'}"
    if as_json:
        print_json({"released": release, "applications": covered, "dry_run": dry_run})
    say(f"{done}. Applications on record under it: {'all' if everything else covered}.")
    if covered == 0 and not release:
        say("Warning: no record has that id yet. Check its spelling.")


@click.command()
@subject_arguments
@_removal_options
def erase(
    application_id: str | None, applicant_id: str | None, reason: str, dry_run: bool, as_json: bool
) -> None:
    """Erase what may go of an application or a person, and answer for each application.

    \b
    Example:
      scorestream audit erase --applicant P-204 --reason "Request 2029-31" --dry-run
    """
    subject = subject_of(application_id, applicant_id)
    with audit_log() as log:
        _warn_about_period(log)
        results = log.erase(subject, reason, dry_run=dry_run)
    if not results:
        nothing_found()
    if as_json:
        print_json({"applications": results, "dry_run": dry_run, "out_of_reach": OUT_OF_REACH})
        return
    rows = [(each.application_id, each.records, each.answer) for each in results]
    print_table(["Application", "Records", "Answer"], rows)
    _name_other_copies()


@click.command()
@_removal_options
def purge(reason: str, dry_run: bool, as_json: bool) -> None:
    """Erase what is past retention, is not held, and awaits no letter or underwriter.

    \b
    Example:
      scorestream audit purge --reason "Monthly purge" --dry-run
    """
    gone = "erasable" if dry_run else "erased"
    with audit_log() as log, progress("Purging") as advance:
        _warn_about_period(log)
        applications, records = log.purge(reason, dry_run=dry_run, progress=advance)
    if as_json:
        print_json({"applications": applications, "records": records, "dry_run": dry_run})
        return
    print_facts(
        [
            ("Would be purged" if dry_run else "Purged", applications[gone]),
            ("Held", applications["held"]),
            (
                "Kept as a loan, or for a later record or an answer that is owed",
                applications["retained"],
            ),
        ],
        "Applications as old as the retention period",
    )
    if applications[gone]:
        _name_other_copies()


@click.command()
@click.option("--months", type=click.IntRange(0, MOST_MONTHS), help="Record this period.")
@click.option("--reason", help="Why, for the permanent record. Required with --months.")
@json_option
@database_option
def retention(months: int | None, reason: str | None, as_json: bool) -> None:
    """Show the retention period, or as the database's owner record another.

    \b
    Example:
      scorestream audit retention --months 60 --reason "Records policy of 2027"
    """
    if (months is None) != (reason is None):
        raise click.UsageError("--months and --reason go together")
    with audit_log() as log:
        if months is not None and reason is not None:
            log.record_retention(months, reason)
        in_force = _warn_about_period(log)
    loan_months = max(in_force, section("retention", Retention).loan_months)
    if as_json:
        print_json({"months": in_force, "loan_months": loan_months})
    else:
        print_facts([("Months", in_force), ("Months for approvals and counteroffers", loan_months)])


def _warn_about_period(log: AuditLog) -> int:
    """Say what is surprising about the months in force, and return them."""
    months = log.retention_months()
    asked = section("retention", Retention).months
    if asked is not None and asked < months:
        say(
            f"The database keeps records for {months} months, not {asked}. Only its owner can "
            "shorten that, with `scorestream audit retention --months`."
        )
    if months < REGULATION_B_MONTHS:
        say(f"Warning: {months} months is less than Regulation B's {REGULATION_B_MONTHS}.")
    return months


def _name_other_copies() -> None:
    say("Copies that this cannot reach:" + "".join(f"\n  - {place}" for place in OUT_OF_REACH))
