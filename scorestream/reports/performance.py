"""The sections on ranking power, bands and cut-offs that several reports share."""

import numpy as np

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
from scorestream.reports.statistics.bands import Band, Cutoff, bands, cutoffs
from scorestream.reports.statistics.discrimination import ScoreCounts, auc, captured, gini, ks

_CURVE_POINTS = 200


def performance_sections(
    counts: ScoreCounts, edges: list[float], title: str = "Score bands"
) -> list[Section]:
    rows, options = bands(counts, edges), cutoffs(counts, edges)
    blocks: list[Block] = [_headline(counts)]
    power = gini(counts)
    if power is None:
        blocks.append(Text("KS and Gini need both good and bad outcomes.", "warning"))
    elif power < 0:
        risky = "High" if counts.high_is_bad else "Low"
        text = f"The score ranks backwards. {risky} scores should go bad more often, and do not."
        blocks.append(Text(text, "bad"))
    blocks += _band_charts(rows[counts.riskiest_first])
    blocks += _ranking_charts(counts, options)
    blocks.append(_band_table(rows))
    if options:
        blocks.append(_cutoff_table(options, counts.high_is_bad))
    return [Section(title, blocks)]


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


def _band_charts(ascending: list[Band]) -> list[Block]:
    labels = [band.label for band in ascending]
    shares = Series("Share", [band.share for band in ascending])
    rates = Series("Bad rate", [band.bad_rate for band in ascending])
    return [
        Bars("Distribution of scores", labels, [shares], ".0%"),
        Lines("Bad rate by score", labels, [rates], ".1%"),
    ]


def _ranking_charts(counts: ScoreCounts, options: list[Cutoff]) -> list[Block]:
    shares = captured(counts)
    if shares is None or not options:
        return []
    shown = np.unique(np.linspace(0, len(counts.scores) - 1, _CURVE_POINTS).round().astype(int))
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
    values = [[getattr(band, name) for name in columns] for band in rows]
    return Table(list(columns.values()), values, "Bands, riskiest first")


def _cutoff_table(options: list[Cutoff], high_is_bad: bool) -> Table:
    columns = [
        Column("Decline at or above" if high_is_bad else "Decline at or below"),
        Column("Approval rate", ".1%"),
        Column("Bad rate of approved", ".2%"),
        Column("Bads declined", ".1%"),
        Column("Goods declined", ".1%"),
    ]
    rows = [
        [row.score, row.approval_rate, row.bad_rate, row.bads_declined, row.goods_declined]
        for row in options
    ]
    return Table(columns, rows, "Cut-offs")
