"""`scorestream notice issue`, `show` and `templates`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import click
import msgspec

from scorestream.errors import ScorestreamError
from scorestream.tables import TableOptions, private_output, read_table
from scorestream_cli.common.options import FILE, F, database, database_option
from scorestream_cli.common.output import cell, print_json, progress, say
from scorestream_cli.common.records import model_option, nothing_found
from scorestream_cli.common.settings import section
from scorestream_cli.common.table_options import table_options
from scorestream_registry.compliance.notices.addresses import ADDRESS_COLUMNS
from scorestream_registry.compliance.notices.letter_templates import copy_built_in_templates
from scorestream_registry.compliance.notices.mail_room import MANIFEST
from scorestream_registry.notice_desk import (
    AddressBook,
    HeldBack,
    IssueResult,
    Lender,
    Letter,
    LetterFormat,
    MailProgress,
    NoticeDesk,
    NoticeSettings,
    read_addresses,
)

_FORMATS_BY_SUFFIX: dict[str, LetterFormat] = {".html": "html", ".htm": "html", ".pdf": "pdf"}


def _letter_options(command: F) -> F:
    """Add the options that `issue` and `show` share."""
    for option in (
        database_option,
        click.option("--json", "as_json", is_flag=True, help="Print its facts and text as JSON."),
        click.option("--applicant", "applicant_id", metavar="ID", help="One of joint applicants."),
        model_option,
        click.option(
            "--addresses",
            "addresses_path",
            type=FILE,
            help="A table of applicant_id or application_id, name and address.",
        ),
        click.option(
            "--format",
            type=click.Choice(["text", "html", "pdf"], case_sensitive=False),
            help="By default as the file's name ends, and otherwise text.",
        ),
        click.option(
            "--output",
            "-o",
            type=click.Path(path_type=Path),
            help="A file, instead of standard output.",
        ),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("application_id", required=False)
@click.option(
    "--all",
    "--due",
    "everything",
    is_flag=True,
    help="Every letter that is owed and not yet sent. --output is then a folder.",
)
@_letter_options
@table_options
def issue(
    application_id: str | None,
    everything: bool,
    output: Path | None,
    format: LetterFormat | None,
    addresses_path: Path | None,
    model: str | None,
    applicant_id: str | None,
    as_json: bool,
    reading: TableOptions,
) -> None:
    """Write, store and print each applicant's letter. Asked again, it gives the same bytes.

    Exits 1 if some letters were held back.

    \b
    Example:
      scorestream notice issue A00017 --output A00017.pdf
      scorestream notice issue --all --output outbox --addresses addresses.csv --format pdf
    """
    if everything == (application_id is not None):
        raise click.UsageError("give either an APPLICATION_ID or --all")
    if everything and (as_json or applicant_id):
        raise click.UsageError("--json and --applicant are for one application, not for --all")
    if everything and addresses_path and not output:
        raise click.UsageError("addressed letters need a folder: give --output")
    addresses = _read_addresses(addresses_path, reading)
    with _desk() as desk:
        if application_id is None:
            _issue_all(desk, output, format, addresses, model)
            return
        format = _chosen_format(format, output)
        result = desk.issue(
            application_id,
            model=model,
            applicant_id=applicant_id,
            formats=[format],
            addresses=addresses,
        )
    _hand_over_issued(result, output, format, as_json)


@click.command()
@click.argument("id")
@click.option("--number", type=click.IntRange(1), help="Which of several, from 1. Else the last.")
@_letter_options
@table_options
def show(
    id: str,
    number: int | None,
    output: Path | None,
    format: LetterFormat | None,
    addresses_path: Path | None,
    model: str | None,
    applicant_id: str | None,
    as_json: bool,
    reading: TableOptions,
) -> None:
    """Print a letter as it was issued, whatever has changed since.

    ID is the letter's, or its application's.

    \b
    Example:
      scorestream notice show A00017 --output A00017.html
      scorestream notice show L-7F3A-91C2-0B5E-44D1 --addresses addresses.csv --output resend.pdf
    """
    format = _chosen_format(format, output)
    with _desk() as desk:
        letters = desk.letters(id, model=model, applicant_id=applicant_id)
        if number is None and len({letter.applicant_id for letter in letters} - {None}) > 1:
            listed = ", ".join(f"{each.letter_id} to {each.applicant_id}" for each in letters)
            raise ScorestreamError(
                f"it has letters to several people ({listed}): give one's id, or --applicant"
            )
        number = number or len(letters)
        if not 0 < number <= len(letters):
            nothing_found(f"There is no such notice: {len(letters)} are stored under that id.")
        letter = letters[number - 1]
        printed = desk.reprint(letter, format, _read_addresses(addresses_path, reading))
    _hand_over(letter, printed.files[format].content, output, as_json)
    say(f"Notice {number} of {len(letters)}, {letter.letter_id}, issued on {letter.issued_at:%F}.")
    if printed.has_locked_pdf:
        say("This is a new PDF. For the one that was mailed, give its address with --addresses.")
    if letter.state == "withdrawn":
        say("Warning: it is withdrawn, as another decision now stands. Do not send it.")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def templates(folder: Path) -> None:
    """Copy the built-in templates and wording into a new folder.

    \b
    Example:
      scorestream notice templates letters
    """
    copy_built_in_templates(folder)
    say(f'Edit the files, and set templates = "{folder}" under [notices] in scorestream.toml.')


@contextmanager
def _desk() -> Iterator[NoticeDesk]:
    with database() as engine:
        yield NoticeDesk(engine, section("lender", Lender), section("notices", NoticeSettings))


def _read_addresses(path: Path | None, reading: TableOptions) -> AddressBook | None:
    return read_addresses(read_table(path, expected=ADDRESS_COLUMNS, **reading)) if path else None


def _chosen_format(format: LetterFormat | None, output: Path | None) -> LetterFormat:
    format = format or _FORMATS_BY_SUFFIX.get(output.suffix.lower() if output else "", "text")
    if format == "pdf" and output is None and sys.stdout.isatty():
        raise click.UsageError("a PDF needs a file: give --output")
    return format


def _issue_all(
    desk: NoticeDesk,
    folder: Path | None,
    format: LetterFormat | None,
    addresses: AddressBook | None,
    model: str | None,
) -> None:
    with ExitStack() as stack:

        @cache
        def progress_bar(total: int) -> Callable[[int], None]:
            return stack.enter_context(progress("Issuing", total))

        def report(step: MailProgress) -> None:
            for issued in step.issued:
                click.echo(cell(issued.letter.application_id))
            for held in step.held_back:
                _say_held_back(held)
            progress_bar(step.applications_in_all)(step.applications)

        formats: list[LetterFormat] = [format] if format else ["text", "html"]
        run = desk.issue_all(
            folder, formats=formats, addresses=addresses, model=model, progress=report
        )
    for letter in run.withdrawn:
        say(f"Withdrew {letter.letter_id} of {letter.application_id}: another decision now stands.")
    say(f"Issued {run.new}; {run.earlier} issued earlier and unsent; {run.held_back} held back.")
    for warning, count in run.warnings.items():
        say(f"Warning, for {count} of them: {warning}.")
    if folder and (run.new or run.earlier):
        say(f"Once they have gone out: scorestream notice sent --manifest {folder / MANIFEST}")
    if run.held_back:
        sys.exit(1)


def _hand_over_issued(
    result: IssueResult, output: Path | None, format: LetterFormat, as_json: bool
) -> None:
    """Write one application's letters. Those of joint applicants go into numbered files."""
    if not result.issued and not result.held_back:
        nothing_found()
    if not result.issued:
        raise ScorestreamError("; ".join(dict.fromkeys(held.problem for held in result.held_back)))
    are_several = len(result.issued) > 1
    if are_several and (as_json or (output is None and format != "text")):
        raise ScorestreamError(
            "a letter is stored for each of its applicants: choose one with --applicant, "
            "or give --output without --json for a file each"
        )
    for number, (letter, files, _, is_new, warnings) in enumerate(result.issued, 1):
        path = output.with_stem(f"{output.stem}-{number}") if output and are_several else output
        if output is None and number > 1:
            click.echo("\f")
        _hand_over(letter, files[format].content, path, as_json)
        if are_several:
            say(f"To {letter.applicant_id}{f', in {path}' if path else ''}:")
        if is_new:
            say(f"Issued {letter.letter_id}. It is due by {letter.due_on}.")
        else:
            say(f"Already issued on {letter.issued_at:%F}: this is the stored notice.")
        for warning in warnings:
            say(f"Warning: {warning}.")
    letter_ids = " ".join(issued.letter.letter_id for issued in result.issued)
    say(f"Once it has gone out: scorestream notice sent {letter_ids}")
    for held in result.held_back:
        _say_held_back(held)
    if result.held_back:
        sys.exit(1)


def _hand_over(letter: Letter, content: bytes, path: Path | None, as_json: bool) -> None:
    if path or not as_json:
        with private_output(path) as stream:
            stream.write(content)
    if as_json:
        facts = msgspec.structs.asdict(letter) | {"state": letter.state}
        print_json({name: fact for name, fact in facts.items() if name != "key"})


def _say_held_back(held: HeldBack) -> None:
    applicant = f" ({held.applicant_id})" if held.applicant_id else ""
    say(f"{held.application_id}{applicant} has no notice: {held.problem}")
