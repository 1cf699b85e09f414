"""The `scorestream` command. A subcommand's module is imported only when it is asked for."""

import os
import signal
import sys
import traceback
from typing import NoReturn

import click

from scorestream.errors import ScorestreamError
from scorestream.runtime import prepare_process
from scorestream_cli.common.lazy_group import LazyGroup

# Name: (module of scorestream_cli that defines it, summary).
COMMANDS = {
    "demo": ("demo", "See it work, with nothing else installed."),
    "db": ("db", "Create or upgrade the database, and grant roles."),
    "topics": ("topics", "Create the Kafka topics, or resume after a restore."),
    "status": ("status", "Show the schema, live versions, workers and lag."),
    "model": ("model", "Check, register, approve, deploy and compare models."),
    "score": ("score", "Score a file of applications."),
    "submit": ("submit", "Publish a table's rows as applications."),
    "worker": ("worker", "Score applications from Kafka."),
    "serve": ("serve", "Decide applications over HTTP."),
    "console": ("console", "Serve the web console."),
    "redrive": ("redrive", "Resubmit dead letters."),
    "monitor": ("monitor", "Watch live models and publish alerts."),
    "outcomes": ("outcomes", "Record which loans turned out good or bad."),
    "referrals": ("referrals", "List the applications that wait for an underwriter."),
    "audit": ("audit", "Explain, search, verify and erase recorded decisions."),
    "notice": ("notice", "Issue and track adverse-action notices."),
    "train": ("train", "Train a scorecard from a table of past loans."),
    "report": ("report", "Report on score bands, validation, drift and fairness."),
}


def _exit_by_signal(number: int) -> NoReturn:
    """Unwind the stack, and exit with the status that a shell gives to that signal."""
    sys.exit(128 + number)


class _RootGroup(LazyGroup):
    """Click exits 1 on Ctrl-C and on a closed pipe, but here 1 means that a fault was found."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            _exit_by_signal(signal.SIGINT)
        except BrokenPipeError:
            # Python flushes standard output once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            _exit_by_signal(signal.SIGPIPE)


@click.group(
    cls=_RootGroup,
    package="scorestream_cli",
    commands_by_name=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="scorestream")
def scorestream() -> None:
    """Score credit applications with PMML scorecards, and keep every decision on record.

    Exit status: 0 fine, 1 a finding, 2 could not run or refused.

    \b
    Example:
      scorestream demo
    """


def main() -> None:
    """Run a command. An error exits 2, without quoting an applicant's value."""
    prepare_process()
    # Left to itself SIGTERM ends a process at once, with its temporary files still on disk.
    signal.signal(signal.SIGTERM, lambda number, _frame: _exit_by_signal(number))
    try:
        scorestream()
    except (ScorestreamError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
    except Exception as error:
        # A library's message may quote the data it choked on, so only the frames are shown.
        frames = "".join(traceback.format_tb(error.__traceback__))
        click.echo(f"{frames}Error: unexpected {type(error).__name__}; please report it", err=True)
        sys.exit(2)
