"""The sections on ranking power, bands and cut-offs that several reports share."""

import numpy as np
from numpy.typing import NDArray

from scorestream.reports.render.document import (
    Bars,
    Block,
    Column,
    Figure,
    Headline,
    Lines,
    Section,
    Series,
    Table,
    Text,
    formatted,
)
from scorestream.reports.statistics.bands import (
    Band,
    Cutoff,
    Prices,
    band_edges,
    bands,
    best_cutoff,
    cutoffs,
)
from scorestream.reports.statistics.discrimination import ScoreCounts, auc, captured, gini, ks

_CURVE_POINTS = 200


def performance_sections(
    counts: ScoreCounts,
    edges: list[float],
    title: str = "Score bands",
    prices: Prices | None = None,
) -> list[Section]:
    """Return KS, Gini, the bands between `edges`, and what a cut-off at each edge would do."""
    rows = bands(counts, edges)
    options = cutoffs(counts, edges, prices)
    blocks: list[Block] = [_headline(counts)]
    power = gini(counts)
    if power is None:
        blocks.append(Text("KS and Gini need both good and bad outcomes.", "warning"))
    elif power < 0:
        risky = "High" if counts.high_is_bad else "Low"
        text = f"The score ranks backwards. {risky} scores should go bad more often, and do not."
        blocks.append(Text(text, "bad"))
    best = best_cutoff(counts, prices) if prices else None
    if prices:
        blocks.append(_best_cutoff_text(counts, best, prices))
        options = _with_best(options, best, counts.high_is_bad)
    blocks += _band_charts(counts, rows)
    blocks += _ranking_charts(counts, options)
    if prices and options:
        blocks.append(_profit_chart(counts, options, prices))
    blocks.append(_band_table(rows))
    if options:
        blocks.append(_cutoff_table(options, best, counts.high_is_bad))
    return [Section(title, blocks)]


def performance_figures(
    counts: ScoreCounts, edges: list[float], prices: Prices | None = None
) -> dict[str, object]:
    """Return what `performance_sections` shows, for printing as JSON."""
    return {
        "count": round(counts.total),
        "bads": round(counts.bad_total),
        "bad_rate": counts.bad_rate,
        "without_outcome": round(float(counts.unknown.sum())),
        "ks": ks(counts),
        "gini": gini(counts),
        "auc": auc(counts),
        "bands": bands(counts, edges),
        "cutoffs": cutoffs(counts, edges, prices),
        "best_cutoff": best_cutoff(counts, prices) if prices else None,
    }


def roc_chart(counts: ScoreCounts, title: str = "ROC curve") -> list[Block]:
    """Return the chart, or nothing if there are no goods or no bads."""
    shares = captured(counts)
    if shares is None:
        return []
    goods, bads = ([0.0, *share[_curve_points(counts)].tolist()] for share in shares)
    series = [Series("Bads declined", bads), Series("By chance", goods)]
    return [Lines(title, goods, series, ".0%", x_format=".0%", x_title="Goods declined")]


def _curve_points(counts: ScoreCounts) -> NDArray[np.intp]:
    return np.unique(np.linspace(0, len(counts.scores) - 1, _CURVE_POINTS).round().astype(np.intp))


def _with_best(options: list[Cutoff], best: Cutoff | None, high_is_bad: bool) -> list[Cutoff]:
    if best is None or best in options:
        return options
    return sorted([*options, best], key=lambda option: option.score, reverse=high_is_bad)


def _best_cutoff_text(counts: ScoreCounts, best: Cutoff | None, prices: Prices) -> Text:
    everyone = formatted(prices.earnings(counts).sum(), ",.0f")
    priced = (
        f"At a profit of {formatted(prices.profit)} on a good loan"
        f" and a loss of {formatted(prices.loss)} on a bad one"
    )
    if best is None:
        return Text(f"{priced}, approving everyone earns most: {everyone}.", "good")
    if not best.approval_rate:
        return Text(f"{priced}, no cut-off earns anything.", "bad")
    side = "above" if counts.high_is_bad else "below"
    return Text(
        f"{priced}, the best cut-off declines at or {side} {formatted(best.score)}."
        f" It approves {best.approval_rate:.1%} and earns {formatted(best.profit, ',.0f')},"
        f" against {everyone} for approving everyone.",
        "good",
    )


def _profit_chart(counts: ScoreCounts, options: list[Cutoff], prices: Prices) -> Lines:
    everyone = float(prices.earnings(counts).sum())
    return Lines(
        "Profit",
        [1.0, *(option.approval_rate or 0.0 for option in options)],
        [Series("Profit", [everyone, *(option.profit for option in options)])],
        format=",.0f",
        x_format=".0%",
        x_title="Approval rate",
    )


def _headline(counts: ScoreCounts) -> Headline:
    unknown = counts.unknown.sum()
    waiting = f"{unknown:,.0f} without an outcome" if unknown else ""
    bads = f"{counts.bad_total:,.0f} bad"
    measures = {"KS": ks(counts), "Gini": gini(counts), "AUC": auc(counts)}
    return Headline(
        [
            Figure("Accounts", f"{counts.total:,.0f}", note=waiting),
            Figure("Bad rate", formatted(counts.bad_rate, ".2%") or "n/a", note=bads),
            *(Figure(name, formatted(value, ".4f") or "n/a") for name, value in measures.items()),
        ]
    )


def _band_charts(counts: ScoreCounts, rows: list[Band]) -> list[Block]:
    # Bands of equal frequency would draw any distribution as flat.
    even = bands(counts, band_edges(counts, "width", max(len(rows), 1)))[counts.riskiest_first]
    shares = Series("Share", [band.share for band in even])
    ascending = rows[counts.riskiest_first]
    rates = Series("Bad rate", [band.bad_rate for band in ascending])
    return [
        Bars("Distribution of scores", [band.label for band in even], [shares], ".0%"),
        Lines("Bad rate by score", [band.label for band in ascending], [rates], ".1%"),
    ]


def _ranking_charts(counts: ScoreCounts, options: list[Cutoff]) -> list[Block]:
    shares = captured(counts)
    if shares is None or not options:
        return []
    shown = _curve_points(counts)
    goods, bads = (share[shown].tolist() for share in shares)
    return [
        Lines(
            "Goods and bads declined at each cut-off",
            counts.scores[counts.riskiest_first][shown].tolist(),
            [Series("Goods", goods), Series("Bads", bads)],
            format=".0%",
            x_title="Cut-off score",
        ),
        Lines(
            "Bad rate of those approved",
            [1.0, *(option.approval_rate or 0.0 for option in options)],
            [Series("Bad rate", [counts.bad_rate, *(option.bad_rate for option in options)])],
            format=".1%",
            x_format=".0%",
            x_title="Approval rate",
        ),
    ]


def _band_table(rows: list[Band]) -> Table:
    columns = {
        "label": Column("Score"),
        "count": Column("Count", ",.0f"),
        "share": Column("Share", ".1%"),
        "bads": Column("Bads", ",.0f"),
        "bad_rate": Column("Bad rate", ".2%"),
        "cumulative_share": Column("Cum. share", ".1%"),
        "cumulative_bad_share": Column("Cum. bads", ".1%"),
        "cumulative_good_share": Column("Cum. goods", ".1%"),
        "cumulative_bad_rate": Column("Cum. bad rate", ".2%"),
        "ks": Column("KS", ".3f"),
    }
    return Table.of(rows, columns, "Bands, riskiest first")


def _cutoff_table(options: list[Cutoff], best: Cutoff | None, high_is_bad: bool) -> Table:
    columns = {
        "score": Column("Decline at or above" if high_is_bad else "Decline at or below"),
        "approval_rate": Column("Approval rate", ".1%"),
        "bad_rate": Column("Bad rate of approved", ".2%"),
        "bads_declined": Column("Bads declined", ".1%"),
        "goods_declined": Column("Goods declined", ".1%"),
    }
    if options[0].profit is not None:
        columns["profit"] = Column("Profit", ",.0f")
    table = Table.of(options, columns, "Cut-offs")
    if best is None:
        return table
    marked = options.index(best)
    rows = [[*row, "best" if number == marked else ""] for number, row in enumerate(table.rows)]
    return Table([*table.columns, "Note"], rows, table.title, {marked: "good"})
