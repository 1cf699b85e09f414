"""`scorestream audit`, and the arguments that its commands share."""

import sys
from typing import TYPE_CHECKING, NoReturn

import click

from scorestream.cli.main import LazyGroup
from scorestream.cli.options import F
from scorestream.cli.output import say

if TYPE_CHECKING:
    from scorestream.audit.dossiers.dossier import Subject

COMMANDS = {
    "explain": ("audit_explain", "Show why an application was decided as it was."),
    "search": ("audit_search", "List decisions, or draw a sample of them."),
    "export": ("audit_search", "Write decisions, with their inputs, to a file."),
    "override": ("audit_override", "Record an underwriter's decision beside the model's."),
    "replay": ("audit_proof", "Score history again, and report any difference."),
    "verify": ("audit_proof", "Check that no record was altered."),
    "checkpoint": ("audit_proof", "Sign the log's present state, for keeping elsewhere."),
    "hold": ("audit_retention", "Place, release or list legal holds."),
    "erase": ("audit_retention", "Erase an application or an applicant."),
    "purge": ("audit_retention", "Erase all that is past retention."),
}


@click.group(cls=LazyGroup, lazy=COMMANDS)
def audit() -> None:
    """Explain, search, verify and erase recorded decisions.

    \b
    Example:
      scorestream audit explain A00017
    """


def subject_arguments(command: F) -> F:
    help = "All of this person's applications, instead of one."
    command = click.option("--applicant", "applicant_id", metavar="ID", help=help)(command)
    return click.argument("application_id", required=False)(command)


def subject_of(application_id: str | None, applicant_id: str | None) -> "Subject":
    from scorestream.audit.dossiers.dossier import Subject

    if (application_id is None) == (applicant_id is None):
        raise click.UsageError("give either an APPLICATION_ID or --applicant ID")
    return Subject(application_id, applicant_id)


def nothing_found(
    what: str = "No record has that id: it was never received, or it was erased.",
) -> NoReturn:
    say(what)
    sys.exit(1)
