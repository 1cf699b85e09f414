"""`scorestream model check`."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from scorestream import scoring
from scorestream.scoring.config import RuleCount
from scorestream.tables import TableOptions
from scorestream_cli.common.options import FILE
from scorestream_cli.common.output import (
    cell,
    json_option,
    print_facts,
    print_json,
    print_table,
    printable,
)
from scorestream_cli.common.table_options import table_options


@click.command()
@click.argument("file", type=FILE)
@click.option("--config", type=FILE, help="model.toml: scale, baselines, cut-offs and wording.")
@click.option("--sample", type=FILE, help="Typical applicants, for baselines.")
@click.option("--expect", type=FILE, help="Inputs with the modeller's own scores.")
@table_options
@json_option
def check(
    file: Path,
    config: Path | None,
    sample: Path | None,
    expect: Path | None,
    reading: TableOptions,
    as_json: bool,
) -> None:
    """Find faults in a PMML file before registering it.

    Looks for gaps, overlaps, attributes that can never match, declines without a worded reason,
    protected fields, and results that differ from the modeller's. With a sample, shows how often
    each rule fires. Exits 1 on an error, which `model register` would refuse, or on a defect,
    which it would not; 0 on warnings alone.

    \b
    Example:
      scorestream model check card.pmml --config model.toml --sample past.csv
    """
    model = scoring.load(file, config, sample, **reading)
    findings = scoring.check(model, expect, **reading)
    description = model.description
    counts = Counter(finding.severity for finding in findings)
    rule_counts = model.config.reference.rules if model.config.reference else ()
    if as_json:
        summary: dict[str, object] = {
            "kind": description.kind,
            "score_range": description.score_range,
        }
        summary["high_is_bad"] = model.high_is_bad
        print_json({**summary, "rules": rule_counts, "findings": findings})
    else:
        limits = description.score_range
        print_facts(
            [
                ("Kind", description.kind),
                ("Characteristics", len(description.characteristics)),
                ("Score range", " to ".join(map(cell, limits)) if limits else "unbounded"),
                ("A high score is", "bad" if model.high_is_bad else "good"),
                ("Errors", counts["error"]),
                ("Defects", counts["defect"]),
                ("Warnings", counts["warning"]),
            ],
            title=file.name,
        )
        if rule_counts and model.reference:
            _print_rules(rule_counts, model.reference.volume)
        for finding in findings:
            click.echo(printable(str(finding)))
    sys.exit(1 if counts["error"] or counts["defect"] else 0)


def _print_rules(counts: Sequence[RuleCount], rows: int) -> None:
    def share(count: int) -> str:
        return f"{count:,} ({count / rows:.1%})"

    click.echo(f"\nRules, on the sample's {rows:,} rows")
    print_table(
        ["Rule", "Condition", "Fires", "Unknown"],
        [(each.code, each.condition, share(each.fired), share(each.unknown)) for each in counts],
    )
