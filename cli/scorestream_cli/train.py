"""`scorestream train`."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from scorestream.runtime import prepare_for_files
from scorestream.tables import InputTable, TableOptions, read_table
from scorestream_cli.common.documents import print_document
from scorestream_cli.common.options import FILE
from scorestream_cli.common.output import json_option, print_json, say
from scorestream_cli.common.table_options import table_options

_Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _names(_context: click.Context, _option: click.Parameter, lists: tuple[str, ...]) -> list[str]:
    return [name.strip() for text in lists for name in text.split(",") if name.strip()]


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise click.BadParameter(f"the key {key!r} is given twice in one object")
    return dict(pairs)


def _json(_context: click.Context, _option: click.Parameter, given: str | Path | None) -> Any:
    text = given.read_bytes() if isinstance(given, Path) else given
    try:
        return json.loads(text, object_pairs_hook=_unique_keys) if text and text.strip() else None
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"it is not valid JSON: {error}") from None


def _names_option(flag: str, text: str) -> _Decorator:
    return click.option(flag, metavar="A,B", multiple=True, callback=_names, help=text)


def _choice_option(flag: str, choices: str, text: str) -> _Decorator:
    names = choices.split()
    kind = click.Choice(names, case_sensitive=False)
    return click.option(flag, type=kind, default=names[0], show_default=True, help=text)


@click.command()
@click.argument("file", type=FILE)
@click.option("--target", required=True, metavar="COLUMN", help="The outcome of each loan.")
@click.option("--bad", metavar="VALUE", multiple=True, help="A bad loan's target. May be repeated.")
@click.option(
    "--good",
    metavar="VALUE",
    multiple=True,
    help="A good loan's target; other rows are left out.  [default: the one other value]",
)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to write the model, its bins and the report.",
)
@click.option("--test", type=FILE, help="Other loans, on which the card is only measured.")
@click.option("--weight", metavar="COLUMN", help="How many loans each row stands for.")
@_choice_option(
    "--weight-kind", "sampling count", "Whether a row is one sampled loan, or sums up several."
)
@click.option("--rejects", type=FILE, help="Declined applications, whose outcomes are inferred.")
@_choice_option("--reject-method", "fuzzy parcelling", "How they are inferred.")
@click.option(
    "--reject-odds",
    type=float,
    metavar="N",
    help="A reject's odds of bad, over those of a booked loan with its score.  [default: 2]",
)
@_names_option("--features", "Use only these columns.")
@_names_option("--exclude", "Leave these columns out.")
@_names_option("--force", "Keep these columns in the model, whatever they add.")
@click.option("--bins", type=FILE, callback=_json, help="Bins of your own, as in bins.json.")
@_choice_option(
    "--binning",
    "auto monotone supervised equal-frequency equal-width",
    "How to bin the other numbers. auto is monotone unless the data show otherwise.",
)
@click.option("--max-bins", type=int, metavar="N", help="The most ranges or groups per variable.")
@click.option(
    "--min-share",
    type=float,
    metavar="SHARE",
    help="The least share of the loans in a range or group.  [default: 0.02, and 30 loans]",
)
@click.option("--max-variables", type=int, metavar="N", help="The most variables in the card.")
@_choice_option("--encoding", "dummy woe none", "A weight per bin, per WOE, or per plain number.")
@_choice_option("--loss", "logistic linear", "What the fit minimises.")
@_choice_option(
    "--optimizer", "auto lbfgs newton barrier sqp", "lbfgs and newton ignore constraints."
)
@click.option("--constraints", type=FILE, callback=_json, help="Constraints on weights, as JSON.")
@click.option(
    "--scale",
    metavar="JSON",
    callback=_json,
    help='The points at good:bad odds.  [default: {"scaledValue":600,"odds":50,"pdo":20}]',
)
@click.option("--decimals", type=int, metavar="N", help="Decimal places of points.  [default: 0]")
@click.option(
    "--selection",
    metavar="JSON",
    callback=_json,
    help='Select variables stepwise, such as {"max_step":10}.',
)
@table_options
@json_option
def train(
    file: Path,
    out: Path,
    test: Path | None,
    rejects: Path | None,
    reading: TableOptions,
    as_json: bool,
    **given: Any,
) -> None:
    """Train a scorecard from a table of past loans, and print its points.

    DIR gets model.pmml, model.toml, bins.json, report.html and report.json.

    \b
    Example:
      scorestream train loans.csv --target status --bad default --out card
      scorestream score card/model.pmml applications.csv --config card/model.toml
    """
    # These need the train extra.
    from scorestream import training
    from scorestream.training.card.report import overview

    prepare_for_files()
    options = training.Options(**{key: value for key, value in given.items() if value is not None})

    def table(path: Path | None) -> InputTable | None:
        return None if path is None else read_table(path, expected=[options.target], **reading)

    trained = training.train(table(file), options, table(test), table(rejects))
    kept = trained.save(out)
    if as_json:
        print_json(trained.summary)
    else:
        print_document(overview(trained.summary))
    for line in trained.summary.notes():
        say(line)
    if kept:
        say(f"The earlier model.toml had settings of its own, and is now {kept}")
    say(f"Wrote the card to {out}; open {out / 'report.html'} to review it")
