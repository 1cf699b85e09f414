"""`scorestream audit hold`, `erase` and `purge`."""

from collections import Counter
from typing import TYPE_CHECKING

import click

from scorestream_cli.common.options import (
    F,
    database,
    database_option,
    reason_option,
    setting_option,
    transaction,
)
from scorestream_cli.common.output import (
    json_option,
    print_facts,
    print_json,
    print_table,
    progress,
    say,
)
from scorestream_cli.common.records import (
    nothing_found,
    show_records,
    subject_arguments,
    subject_of,
)

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from scorestream_registry.compliance.retention.eligibility import Request

OUT_OF_REACH = (
    "the Kafka topics of applications, decisions, dead letters, outcomes and tallies",
    "backups and write-ahead logs of the database, and its old row versions until a vacuum",
    "exported files and letters that were sent",
    "dead letters whose ids could not be read, until they are purged",
)


def _removal_options(command: F) -> F:
    help = "Instead of [retention] months, which is 25 by default."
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
    from scorestream_registry.compliance.history.loading import find_histories
    from scorestream_registry.compliance.retention import holds

    if listing:
        with transaction() as connection:
            show_records(holds.Hold, holds.list_holds(connection), as_json=as_json)
        return
    if everything and (application_id or applicant_id):
        raise click.UsageError("--all takes no APPLICATION_ID or --applicant")
    subject = holds.EVERYTHING if everything else subject_of(application_id, applicant_id)
    if reason is None:
        raise click.UsageError("Missing option '--reason'.")
    with transaction(write=True) as connection:
        if not release:
            holds.place_hold(connection, subject, reason)
        elif not holds.release_hold(connection, subject, reason, number):
            nothing_found("No such hold stands: see `scorestream audit hold --list`.")
        covered = None if everything else len(find_histories(connection, subject))
        if dry_run:
            connection.rollback()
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
    from scorestream_registry.compliance.retention import erasure

    subject = subject_of(application_id, applicant_id)
    with database() as engine:
        verdicts = erasure.erase(engine, subject, _request(engine, reason, dry_run))
    if not verdicts:
        nothing_found()
    if as_json:
        print_json({"applications": verdicts, "dry_run": dry_run, "out_of_reach": OUT_OF_REACH})
        return
    rows = [(each.application_id, each.records, each.answer) for each in verdicts]
    print_table(["Application", "Records", "Answer"], rows)
    _name_other_copies()


@click.command()
@_removal_options
def purge(reason: str, dry_run: bool, as_json: bool) -> None:
    """Erase every application that is past retention, not held, and owed no notice.

    \b
    Example:
      scorestream audit purge --reason "Monthly purge" --dry-run
    """
    from scorestream_registry.compliance.retention import erasure

    gone = "erasable" if dry_run else "erased"
    applications, records = Counter({gone: 0, "held": 0, "retained": 0}), Counter[str]()
    with database() as engine, progress("Purging") as advance:
        for verdicts in erasure.purge(engine, _request(engine, reason, dry_run)):
            for verdict in verdicts:
                applications[verdict.status] += 1
                records[verdict.status] += verdict.records
            advance(len(verdicts))
    if as_json:
        print_json(
            {"applications": dict(applications), "records": records[gone], "dry_run": dry_run}
        )
        return
    print_facts(
        [
            ("Would be purged" if dry_run else "Purged", applications[gone]),
            ("Held", applications["held"]),
            ("Kept for a later record or an unsent notice", applications["retained"]),
        ],
        "Applications as old as the retention period",
    )
    if applications[gone]:
        _name_other_copies()


def _request(engine: "Engine", reason: str, dry_run: bool) -> "Request":
    from scorestream_cli.common.settings import section
    from scorestream_registry.compliance.retention.eligibility import (
        REGULATION_B_MONTHS,
        Request,
        Retention,
    )
    from scorestream_registry.database.session import now

    months = section("retention", Retention).months
    if months < REGULATION_B_MONTHS:
        say(f"Warning: {months} months is less than Regulation B's {REGULATION_B_MONTHS}.")
    with engine.connect() as connection:
        return Request(reason, now(connection).date(), months, dry_run)


def _name_other_copies() -> None:
    say("Copies that this cannot reach:" + "".join(f"\n  - {place}" for place in OUT_OF_REACH))
