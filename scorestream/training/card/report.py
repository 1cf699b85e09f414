"""The training report, as a document."""

from collections.abc import Sequence
from html import escape
from itertools import combinations, pairwise

from scorestream.reports import (
    Bars,
    BarsWithLine,
    Block,
    Column,
    Document,
    Facts,
    Figure,
    Headline,
    ScoreCounts,
    Section,
    Series,
    SignedBars,
    Table,
    Text,
    formatted,
    performance_sections,
    roc_chart,
)
from scorestream.reports.validation_layout import calibration_chart
from scorestream.training.card.summary import (
    BinCounts,
    BinSummary,
    Performance,
    Summary,
    VariableSummary,
)
from scorestream.training.data.bins import OTHER

_POINTS = ".10g"
_PAIRS_SHOWN = 15
_HIGH_CORRELATION = 0.7
_CRITERIA = {
    "marginal_contribution": "Marginal contribution",
    "score_test": "Score or Wald chi-square",
    "f_test": "F",
}


def document(
    summary: Summary, scores: Sequence[ScoreCounts | None], edges: list[float]
) -> Document:
    """Return the whole report. `scores` are those of the training set and of any test set."""
    sections = [
        Section("Scorecard", [_points_table(summary, with_risk=True)]),
        Section("Summary", [_headline(summary), *_notes(summary), _facts(summary)]),
    ]
    if summary.variables:
        sections.append(Section("Variables", _variables(summary)))
    if len(summary.variables) > 1:
        sections.append(Section("Correlations", _correlations(summary)))
    if summary.left_out:
        sections.append(Section("Left out", _left_out(summary)))
    if summary.criterion:
        sections.append(Section("Stepwise selection", [_steps(summary, summary.criterion)]))
    performances = {"Training": summary.training, "Test": summary.test}
    for (role, performance), counts in zip(performances.items(), scores, strict=False):
        if performance and counts:
            blocks = [*roc_chart(counts), *_calibration(performance)]
            sections.append(Section(f"{role} set: ROC and calibration", blocks))
            sections += performance_sections(counts, edges, f"{role} set: score bands")
    sections += [_bins(summary, variable) for variable in summary.variables if variable.bins]
    subtitle = f"Trained on {summary.data[0].name}. Target: {summary.target}"
    subtitle += "" if summary.bad is None else f". Bad value: {summary.bad}"
    subtitle += f". Warnings: {len(summary.warnings)}, under Summary" if summary.warnings else ""
    return Document("Scorecard training report", subtitle, sections)


def points_html(summary: Summary) -> str:
    """Return the points table as a bare HTML table, which takes a notebook's own style."""
    table = _points_table(summary, with_risk=True)

    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(row("td", cells) for cells in table.shown())
    return f"<table><thead>{row('th', table.names())}</thead><tbody>{body}</tbody></table>"


def overview(summary: Summary) -> Document:
    """Return the card and its main figures alone."""
    sections = [Section("", [_points_table(summary, with_risk=False), _headline(summary)])]
    return Document("Scorecard", sections=sections)


def _headline(summary: Summary) -> Headline:
    training = summary.training
    test = summary.test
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


def _points_table(summary: Summary, with_risk: bool) -> Table:
    """Return the card itself: these points add up to the score."""
    rows: list[Sequence[object]] = [("Base points", "", None, summary.base_points, None)]
    factor = summary.scale.factor if summary.scale else 1.0
    for variable in summary.variables:
        for row in _reachable(variable):
            counts = row.training
            rows.append((variable.name, row.label, counts.share, row.points, counts.rate))
        if variable.mean is not None and variable.coefficient is not None:
            label = f"for each unit above {variable.mean:{_POINTS}}"
            rows.append((variable.name, label, None, factor * variable.coefficient, None))
    columns: list[Column | str] = ["Variable", "Bin", Column("Share", ".1%")]
    columns.append(Column("Points", _POINTS))
    if with_risk:
        return Table([*columns, _risk_column(summary)], rows)
    return Table(columns, [row[:-1] for row in rows])


def _risk_column(summary: Summary) -> Column:
    return Column("Mean target", ".4g") if summary.bad is None else Column("Bad rate", ".1%")


def _reachable(variable: VariableSummary) -> list[BinSummary]:
    """No number is "any other" among ranges."""
    return [row for row in variable.bins if variable.grouped or row.index != OTHER]


def _notes(summary: Summary) -> list[Block]:
    blocks: list[Block] = [Text(f"{warning}.", "warning") for warning in summary.warnings]
    if summary.rejects:
        scope = (
            "The bins' counts and bad rates include them. AUC, Gini, KS, calibration and score "
            "bands are of booked loans alone, which the card may now expect to be worse than they "
            "were."
        )
        blocks.append(Text(f"{summary.rejects.assumption()}. {scope}", "warning"))
    return [*blocks, *(Text(f"{message}.") for message in summary.messages)]


def _facts(summary: Summary) -> Facts:
    scale = summary.scale
    words = "none: a score is the predicted target"
    if scale:
        words = f"{scale.scaled_value:g} at good:bad odds of {scale.odds:g}:1, PDO {scale.pdo:g}"
    tables = [
        (f"{t.role.capitalize()} data", f"{t.name}, {t.rows:,} rows, SHA-256 {t.sha256}")
        for t in summary.data
    ]
    return Facts(
        [
            *tables,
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


def _correlations(summary: Summary) -> list[Block]:
    pairs = [(a, b, summary.correlations[a][b]) for a, b in combinations(summary.selected, 2)]
    pairs = sorted(pairs, key=lambda pair: -abs(pair[2]))[:_PAIRS_SHOWN]
    high = [row for row, pair in enumerate(pairs) if abs(pair[2]) >= _HIGH_CORRELATION]
    columns: list[Column | str] = ["Variable", "With", Column("Correlation of points", ".2f")]
    text = f"The highest, marked from {_HIGH_CORRELATION}. report.json has every pair."
    return [Table(columns, pairs, tones=dict.fromkeys(high, "warning")), Text(text)]


def _left_out(summary: Summary) -> list[Block]:
    values = summary.left_out_information_values
    names = sorted(summary.left_out, key=lambda name: -(values[name] or 0))
    rows = [(name, values[name], summary.left_out[name]) for name in names]
    text = "These values are over narrow bins, where even noise has some."
    return [Table(["Column", Column("Information value", ".4f"), "Why"], rows), Text(text)]


def _calibration(performance: Performance) -> list[Block]:
    return [calibration_chart(performance.calibration)] if performance.calibration else []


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


def _bins(summary: Summary, variable: VariableSummary) -> Section:
    rows = _reachable(variable)
    risk = _risk_column(summary)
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
        columns[Column(f"{role}{risk.name}".capitalize(), risk.format)] = [c.rate for c in counts]
        columns[Column(f"{role}WOE", ".3f")] = [c.woe for c in counts]
    shares = Series("Share", [c.share for c in sets[""]])
    rates = Series(risk.name, [c.rate for c in sets[""]])
    woe = [Series(role.strip() or "Training", [c.woe for c in sets[role]]) for role in sets]
    woe.append(Series("Fitted weight", [row.weight for row in rows]))
    blocks: list[Block] = [
        BarsWithLine("Loans and risk", labels, shares, rates, ".0%", risk.format),
        Bars("WOE and fitted weight", labels, woe, ".2f"),
        _filled(columns),
    ]
    if variable.constraints:
        listed = "; ".join(variable.constraints)
        ignored = Text(f"Constraints IGNORED by {summary.optimizer}: {listed}", "bad")
        blocks.append(ignored if summary.constraints_ignored else Text(f"Constraints: {listed}"))
    return Section(variable.name, blocks)
