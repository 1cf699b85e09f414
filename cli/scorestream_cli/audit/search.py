"""`scorestream audit search` and `export`."""

import sys
from pathlib import Path
from typing import Any

import click

from scorestream.tables.writer import OUTPUT_FORMATS
from scorestream_cli.common.options import FILE, F, Moment, database_option
from scorestream_cli.common.output import json_option, print_json, print_table, progress, say
from scorestream_cli.common.records import (
    after_option,
    audit_log,
    nothing_found,
    table_output_option,
)
from scorestream_registry.audit_log import PAGE_SIZE, Criteria, Sample
from scorestream_registry.compliance import overrides
from scorestream_registry.verification.proof import DEFAULT_CHECKPOINT, DEFAULT_PUBLIC_KEY

_SHOWN = ["application_id", "model", "version", "decided_at", "score", "outcome", "override"]
_SHOWN_IF_FINAL = ["application_id", "applicant_id", *_SHOWN[1:-1], "decided_by"]
_NO_MATCH = "No decision matches."


def checkpoint_options(command: F) -> F:
    for option in (
        click.option(
            "--public-key",
            type=click.Path(dir_okay=False, path_type=Path),
            default=DEFAULT_PUBLIC_KEY,
            show_default=True,
            help="The public half of the key that signed it.",
        ),
        click.option(
            "--checkpoint",
            type=FILE,
            help=f"A signed checkpoint. By default {DEFAULT_CHECKPOINT}, if it is here.",
        ),
    ):
        command = option(command)
    return command


def period_options(command: F) -> F:
    for option in (
        click.option("--model", metavar="NAME[@V]", help="One model, or one version of it."),
        click.option("--to", "end", type=Moment(), help="Decisions before this time."),
        click.option("--from", "start", type=Moment(), help="Decisions from this time."),
    ):
        command = option(command)
    return command


def _criteria_options(command: F) -> F:
    outcomes = click.Choice(["refer", *overrides.OUTCOMES], case_sensitive=False)
    final_help = "Take the decisions that stand, underwriters' too, and not all of the models'."
    for option in (
        click.option("--seed", default=0, help="The same seed draws the same sample."),
        click.option(
            "--sample", "size", type=click.IntRange(1), metavar="N", help="Draw N at random."
        ),
        click.option("--applicant", "applicant_id", metavar="ID", help="One person's."),
        click.option("--application", "application_id", metavar="ID", help="One application's."),
        click.option("--max-score", type=float, help="This score or less."),
        click.option("--min-score", type=float, help="This score or more."),
        click.option("--reason", metavar="CODE", help="With this among the model's reasons."),
        click.option(
            "--outcome", type=outcomes, help="The model's, or with --final the final one."
        ),
        click.option("--final", is_flag=True, help=final_help),
        click.option("--version", type=click.IntRange(1, 2**31 - 1), help="One version."),
        period_options,
    ):
        command = option(command)
    return command


@click.command()
@_criteria_options
@click.option("--limit", type=click.IntRange(1), help=f"How many to list. By default {PAGE_SIZE}.")
@after_option
@json_option
@database_option
def search(
    size: int | None, seed: int, limit: int | None, after: str | None, as_json: bool, **given: Any
) -> None:
    """List decisions, oldest first, and count all that match.

    \b
    Example:
      scorestream audit search --outcome decline --reason annual_inc
      scorestream audit search --final --from 2027-01-01 --to 2027-04-01 --sample 50 --seed 7
    """
    criteria = Criteria(**given)
    sample = Sample(size, seed) if size else None
    with audit_log() as log:
        page = log.search(criteria, sample, after=after, limit=limit or size or PAGE_SIZE)
        population = log.count(criteria)
    if as_json:
        about = {
            "population": population,
            "seed": seed if sample else None,
            "final": criteria.final,
        }
        print_json({**about, "decisions": page.items, "next": page.next})
    if not page.items:
        nothing_found(_NO_MATCH)
    if not as_json:
        shown = _SHOWN_IF_FINAL if criteria.final else _SHOWN
        columns = [name.replace("_", " ").capitalize() for name in [*shown, "reasons"]]
        rows = [
            [*(each[name] for name in shown), ", ".join(r["code"] for r in each["reasons"])]
            for each in page.items
        ]
        print_table(columns, rows, _extent(len(page.items), population, criteria.final, sample))
    if page.next:
        say(f"There are more: add --after {page.next}, or use `scorestream audit export`.")


@click.command()
@_criteria_options
@table_output_option
@click.option(
    "--format",
    type=click.Choice(OUTPUT_FORMATS, case_sensitive=False),
    help="By default as the file's name ends, and otherwise csv.",
)
@click.option(
    "--cursor",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write only what was decided or erased since this file was last written, and move it on.",
)
@click.option(
    "--with-letters",
    is_flag=True,
    help="Write a .zip of final decisions, with their letters, versions, approvals and proof.",
)
@checkpoint_options
@database_option
def export(
    size: int | None,
    seed: int,
    output: Path | None,
    format: str | None,
    cursor: Path | None,
    with_letters: bool,
    checkpoint: Path | None,
    public_key: Path,
    **given: Any,
) -> None:
    """Write every matching decision, with its reasons and inputs.

    \b
    Example:
      scorestream audit export --final --outcome decline --output declines.xlsx
      scorestream audit export --cursor warehouse.cursor --output 2027-01-04.parquet
      scorestream audit export --outcome decline --with-letters --output examiner.zip
    """
    criteria = Criteria(**given)
    sample = Sample(size, seed) if size else None
    if cursor and (criteria != Criteria() or sample or with_letters):
        raise click.UsageError("--cursor gives every decision: it takes no filter or sample")
    if with_letters != (output is not None and output.suffix.lower() == ".zip"):
        raise click.UsageError("--with-letters and --output FILE.zip go together")
    if checkpoint and not with_letters:
        raise click.UsageError("--checkpoint goes with --with-letters")
    if cursor:
        with audit_log() as log, progress("Exporting") as advance:
            counts = log.export_feed(cursor, output, format=format, progress=advance)
        say(f"Wrote {counts.decisions} new decisions of models and {counts.tombstones} tombstones.")
    elif with_letters and output:
        _export_with_letters(criteria, sample, output, checkpoint, public_key)
    else:
        _export_table(criteria, sample, output, format)


def _export_table(
    criteria: Criteria, sample: Sample | None, output: Path | None, format: str | None
) -> None:
    with audit_log() as log, progress("Exporting") as advance:
        written, population = log.export(criteria, output, sample, format=format, progress=advance)
    if not written:
        nothing_found(_NO_MATCH)
    say(f"Wrote {_extent(written, population, criteria.final, sample)}.")
    if not criteria.final:
        say(
            "These are the models' own, including any that were reversed. For the decisions that "
            "stand, underwriters' too, add --final."
        )
    if criteria.applicant_id or criteria.application_id:
        say("For notices, overrides and dead letters too: `audit explain --output FILE.json`.")


def _export_with_letters(
    criteria: Criteria,
    sample: Sample | None,
    output: Path,
    checkpoint: Path | None,
    public_key: Path,
) -> None:
    with audit_log() as log, progress("Exporting") as advance:
        counts, population, verification = log.export_with_letters(
            criteria, output, sample, checkpoint=checkpoint, public_key=public_key, progress=advance
        )
    if not counts.decisions:
        nothing_found(_NO_MATCH)
    extent = _extent(counts.decisions, population, True, sample)
    say(f"Wrote {extent}, with {counts.letters} letters and {counts.versions} versions.")
    if counts.without_letter:
        say(f"Warning: {counts.without_letter} are owed a letter that has not been issued.")
    if verification.findings:
        say("The log FAILED verification, and the zip says so: run `scorestream audit verify`.")
        sys.exit(1)
    if verification.checkpoint_signed_at is None:
        say("It holds no signed checkpoint: give --checkpoint, or first run `audit checkpoint`.")


def _extent(shown: int, population: int, final: bool, sample: Sample | None) -> str:
    kind = "final decisions" if final else "decisions of models"
    if sample:
        return f"{shown} {kind} drawn with seed {sample.seed} from a population of {population}"
    return f"{shown} of {population} matching {kind}"
