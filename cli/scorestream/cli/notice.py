"""`scorestream notice`."""

import click

from scorestream.cli.main import LazyGroup

COMMANDS = {
    "issue": ("notice_letters", "Write and store a declined application's notice, or all due."),
    "show": ("notice_letters", "Print a stored notice, byte for byte."),
    "templates": ("notice_letters", "Copy the built-in templates and wording, to adapt them."),
    "sent": ("notice_clock", "Record that notices went out."),
    "due": ("notice_clock", "List the applications whose 30 days are running."),
}


@click.group(cls=LazyGroup, lazy=COMMANDS)
def notice() -> None:
    """Issue and track adverse-action notices.

    \b
    Example:
      scorestream notice issue A00017 --output A00017.html
    """
