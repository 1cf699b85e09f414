"""The training report, as a document."""

from collections.abc import Sequence
from itertools import pairwise

from scorestream.reports import (
    Bars,
    BarsWithLine,
    Block,
    Column,
    Document,
    Facts,
    Figure,
    Headline,
    Section,
    Series,
    SignedBars,
    Table,
    Text,
    formatted,
    performance_sections,
)
from scorestream.training.card.evaluation import Measured, edges_of
from scorestream.training.card.summary import BinCounts, BinRow, Summary, VariableRow

_POINTS = ".10g"
_CRITERIA = {
    "marginal_contribution": "Marginal contribution",
    "score_test": "Score or Wald chi-square",
    "f_test": "F",
}


def document(summary: Summary, sets: Sequence[Measured]) -> Document:
    sections = [Section("", [_headline(summary), *_notes(summary), _facts(summary)])]
    if summary.variables:
        sections.append(Section("Variables", _variables(summary)))
    if summary.left_out:
        table = Table(["Column", "Why"], list(summary.left_out.items()))
        sections.append(Section("Left out", [table]))
    if summary.criterion:
        sections.append(Section("Stepwise selection", [_steps(summary, summary.criterion)]))
    for role, measured in zip(("Training", "Test"), sets, strict=False):
        if measured.scores is not None:
            title = f"{role} set: score bands"
            sections += performance_sections(measured.scores, edges_of(sets[0]), title)
    sections.append(Section("Scorecard", [_points_table(summary)]))
    sections += [_bins(summary, variable) for variable in summary.variables if variable.bins]
    bad = "" if summary.bad is None else f". Bad value: {summary.bad}"
    return Document("Scorecard training report", f"Target: {summary.target}{bad}", sections)


def overview(summary: Summary) -> Document:
    """Return the card and its main figures alone."""
    sections = [Section("", [_points_table(summary), _headline(summary)])]
    return Document("Scorecard", sections=sections)


def _headline(summary: Summary) -> Headline:
    training, test = summary.training, summary.test
    rate = "" if training.bad_rate is None else f"{training.bad_rate:.2%} bad"
    figures = [
        Figure("Training loans", f"{training.count:,.0f}", note=rate),
        Figure("Variables", str(len(summary.variables))),
    ]
    measures = {"AUC": "auc", "Gini": "gini", "KS": "ks"} if rate else {"mean loss": "mean_loss"}
    for label, key in measures.items():
        trained = formatted(getattr(training, key), ".4f")
        if test is None:
            figures.append(Figure(f"Training {label}", trained))
        else:
            tested = formatted(getattr(test, key), ".4f")
            figures.append(Figure(f"Test {label}", tested, note=f"training {trained}"))
    return Headline(figures)


def _points_table(summary: Summary) -> Table:
    """Return the card itself: these points add up to the score."""
    rows: list[Sequence[object]] = [("Base points", "", None, summary.base_points)]
    factor = summary.scale.factor if summary.scale else 1.0
    for variable in summary.variables:
        for row in _reachable(variable):
            rows.append((variable.name, row.label, row.training.share, row.points))
        if variable.mean is not None and variable.coefficient is not None:
            label = f"for each unit above {variable.mean:{_POINTS}}"
            rows.append((variable.name, label, None, factor * variable.coefficient))
    return Table(["Variable", "Bin", Column("Share", ".1%"), Column("Points", _POINTS)], rows)


def _reachable(variable: VariableRow) -> list[BinRow]:
    """No number is "other" among ranges."""
    return [row for row in variable.bins if variable.grouped or row.index != -2]


def _notes(summary: Summary) -> list[Block]:
    return [
        *(Text(f"{warning}.", "warning") for warning in summary.warnings),
        *(Text(f"{message}.") for message in summary.messages),
    ]


def _facts(summary: Summary) -> Facts:
    scale = summary.scale
    words = "none: a score is the predicted target"
    if scale:
        words = f"{scale.scaled_value:g} at good:bad odds of {scale.odds:g}:1, PDO {scale.pdo:g}"
    return Facts(
        [
            ("Encoding", summary.encoding),
            ("Loss", summary.loss),
            ("Optimiser", summary.optimizer),
            ("Scale", words),
            ("Base points (the mean score)", summary.base_points),
            ("Intercept", summary.intercept),
        ]
    )


def _filled(columns: dict[Column, list[object]]) -> Table:
    """Return a table of those columns that have something in them."""
    shown = {c: values for c, values in columns.items() if any(v is not None for v in values)}
    return Table(list(shown), list(zip(*shown.values(), strict=True)))


def _variables(summary: Summary) -> list[Block]:
    rows = sorted(summary.variables, key=lambda row: -row.training.marginal_contribution)
    contributions = [row.training.marginal_contribution for row in rows]
    tested = [row.test.marginal_contribution if row.test else None for row in rows]
    names = [row.name for row in rows]
    table = _filled(
        {
            Column("Variable"): [*names],
            Column("Bins", "d"): [len(_reachable(row)) or None for row in rows],
            Column("Information value", ".4f"): [row.training.information_value for row in rows],
            Column("Marginal contribution", ".6f"): [*contributions],
            Column("Test IV", ".4f"): [row.test and row.test.information_value for row in rows],
            Column("Test contribution", ".6f"): [*tested],
            Column("Coefficient", ".6g"): [row.coefficient for row in rows],
            Column("Standard error", ".4g"): [row.standard_error for row in rows],
            Column("p-value", ".3g"): [row.p_value for row in rows],
        }
    )
    blocks: list[Block] = [SignedBars("Marginal contribution", names, contributions, ".5f")]
    if summary.test:
        blocks.append(SignedBars("Marginal contribution on the test set", names, tested, ".5f"))
    text = "A marginal contribution is the rise in mean loss when the model is refitted without it."
    if all(row.p_value is None for row in rows):
        text += " There are no p-values: they do not hold for smoothed or constrained weights."
    elif summary.criterion or summary.encoding == "woe":
        text += " The p-values are optimistic: the same loans chose the variables or their WOE."
    return [*blocks, table, Text(text)]


def _steps(summary: Summary, criterion: str) -> Table:
    steps = summary.steps
    tests = [
        (before.enter if step.action[0] == "+" else before.stay)[step.action[1:]]
        for before, step in pairwise(steps)
    ]
    return _filled(
        {
            Column("Step", "d"): [*range(len(steps))],
            Column("Move"): [step.action for step in steps],
            Column(_CRITERIA[criterion], ".6g"): [None, *(test.statistic for test in tests)],
            Column("p-value", ".3g"): [None, *(test.p for test in tests)],
            Column("Mean loss", ".6g"): [step.mean_loss for step in steps],
            Column("Variables", "d"): [len(step.variables) for step in steps],
        }
    )


def _bins(summary: Summary, variable: VariableRow) -> Section:
    rows, binary = _reachable(variable), summary.bad is not None
    rate, form = ("Bad rate", ".1%") if binary else ("Mean target", ".4g")
    sets: dict[str, list[BinCounts]] = {"": [row.training for row in rows]}
    if summary.test:
        sets["Test "] = [row.test for row in rows if row.test]
    labels = [row.label for row in rows]
    columns: dict[Column, list[object]] = {
        Column("No.", "d"): [row.index for row in rows],
        Column("Bin"): [*labels],
        Column("Points", _POINTS): [row.points for row in rows],
        Column("Weight", ".4f"): [row.weight for row in rows],
    }
    for role, counts in sets.items():
        columns[Column(f"{role}Count".capitalize(), ",.0f")] = [c.count for c in counts]
        columns[Column(f"{role}{rate}".capitalize(), form)] = [c.rate for c in counts]
        columns[Column(f"{role}WOE", ".3f")] = [c.woe for c in counts]
    shares, rates = [c.share for c in sets[""]], [c.rate for c in sets[""]]
    woe = [Series(role.strip() or "Training", [c.woe for c in sets[role]]) for role in sets]
    woe.append(Series("Fitted weight", [row.weight for row in rows]))
    blocks: list[Block] = [
        BarsWithLine(
            "Loans and risk", labels, Series("Share", shares), Series(rate, rates), ".0%", form
        ),
        Bars("WOE and fitted weight", labels, woe, ".2f"),
        _filled(columns),
    ]
    if variable.constraints:
        listed = "; ".join(variable.constraints)
        ignored = Text(f"Constraints IGNORED by {summary.optimizer}: {listed}", "bad")
        blocks.append(ignored if summary.constraints_ignored else Text(f"Constraints: {listed}"))
    return Section(variable.name, blocks)
