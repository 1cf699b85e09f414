"""`scorestream notice`."""

import click

from scorestream_cli.common.lazy_group import LazyGroup

COMMANDS = {
    "issue": ("letters", "Write and store a declined application's notice, or all due."),
    "show": ("letters", "Print a stored notice, byte for byte."),
    "templates": ("letters", "Copy the built-in templates and wording, to adapt them."),
    "sent": ("deadlines", "Record that notices went out."),
    "due": ("deadlines", "List the applications whose 30 days are running."),
}


@click.group(cls=LazyGroup, package=__name__, commands_by_name=COMMANDS)
def notice() -> None:
    """Issue and track adverse-action notices.

    \b
    Example:
      scorestream notice issue A00017 --output A00017.html
    """
