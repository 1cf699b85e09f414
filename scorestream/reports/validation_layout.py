"""The validation report, laid out for a reader: the verdict first, then the evidence."""

from collections.abc import Sequence

from scorestream.reports.performance import roc_chart
from scorestream.reports.render.document import (
    Block,
    Column,
    Document,
    Figure,
    Headline,
    Lines,
    Section,
    Series,
    Table,
    Text,
    formatted,
)
from scorestream.reports.statistics.discrimination import ScoreCounts
from scorestream.reports.statistics.intervals import Estimate
from scorestream.reports.statistics.stability import TOO_FEW
from scorestream.reports.validation import CalibrationBand, SegmentResult, Validation
from scorestream.reports.verdict import TONES, psi_tone

_BAND_COLUMNS = {
    "label": Column("Score"),
    "loans": Column("Loans", ","),
    "bads": Column("Bads", ","),
    "expected_bads": Column("Expected", ",.1f"),
    "bad_rate": Column("Bad rate", ".2%"),
    "expected_bad_rate": Column("Expected rate", ".2%"),
}


def validation_document(
    validation: Validation, counts: ScoreCounts, model_name: str, source: str, by: str | None
) -> Document:
    """Lay the report out. `source` names the file, and `by` the column of its segments."""
    whole = validation.whole
    charts = [*roc_chart(counts), calibration_chart(whole.bands)]
    sections = [
        Section("", [_headline(validation), *validation.verdict.blocks()]),
        Section("Ranking and calibration", [*charts, _band_table(whole, "Bands, riskiest first")]),
        Section(f"By {by}", _segments(validation.segments)),
        Section("Stability", _stability(validation)),
        Section(f"Bands by {by}", [_band_table(each, each.name) for each in validation.segments]),
    ]
    shown = [section for section in sections if section.blocks]
    return Document(f"Validation of {model_name}", source, shown)


def calibration_chart(bands: Sequence[CalibrationBand]) -> Lines:
    """Return the observed and expected bad rates of each band, as two lines."""
    series = [
        Series("Observed", [band.bad_rate for band in bands]),
        Series("Expected", [band.expected_bad_rate for band in bands]),
    ]
    return Lines("Bad rate, riskiest band first", [band.label for band in bands], series, ".1%")


def _headline(validation: Validation) -> Headline:
    whole = validation.whole
    unknown = validation.without_outcome
    return Headline(
        [
            Figure(
                "Loans", f"{whole.rows:,}", note=f"{unknown:,} without an outcome" * (unknown > 0)
            ),
            Figure(
                "Bad rate", formatted(whole.bad_rate, ".2%") or "n/a", note=f"{whole.bads:,} bad"
            ),
            _figure("Gini", whole.gini, ".3f"),
            _figure("KS", whole.ks, ".3f"),
            _figure("Bads over expected", whole.calibration, ".2f"),
            Figure("Score PSI", formatted(whole.psi, ".3f") or "n/a", psi_tone(whole.psi)),
        ]
    )


def _figure(label: str, estimate: Estimate | None, spec: str) -> Figure:
    if estimate is None:
        return Figure(label, "n/a")
    return Figure(label, formatted(estimate.value, spec), note=_interval(estimate, spec))


def _interval(estimate: Estimate, spec: str) -> str:
    return f"{formatted(estimate.low, spec)} to {formatted(estimate.high, spec)}"


def _cell(estimate: Estimate | None, spec: str) -> str:
    return f"{formatted(estimate.value, spec)} ({_interval(estimate, spec)})" if estimate else ""


def _band_table(segment: SegmentResult, title: str) -> Table:
    return Table.of([band for band in segment.bands if band.loans], _BAND_COLUMNS, title)


def _segments(segments: list[SegmentResult]) -> list[Block]:
    if not segments:
        return []
    columns: list[Column | str] = ["Segment", Column("Loans", ","), Column("Bad rate", ".2%")]
    columns += ["Gini", "KS", "Bads over expected", Column("Score PSI", ".3f"), "Result"]
    rows = [
        [
            each.name,
            each.rows,
            each.bad_rate,
            _cell(each.gini, ".3f"),
            _cell(each.ks, ".3f"),
            _cell(each.calibration, ".2f"),
            each.psi,
            each.verdict.level,
        ]
        for each in segments
    ]
    tones = {row: TONES[each.verdict.level] for row, each in enumerate(segments)}
    return [Table(columns, rows, tones=tones), Text("Intervals are at 95%.")]


def _stability(validation: Validation) -> list[Block]:
    whole = validation.whole
    parts = [whole, *validation.segments]
    text = "Each PSI compares with the model's sample."
    if validation.baseline != "sample":
        text = "The model has no sample, so a segment's PSI compares it with the whole file."
        parts = validation.segments
    if not parts:
        return [Text("The model has no sample to compare the file with: give it with --sample.")]
    psis = {name: [each.characteristics[name] for each in parts] for name in whole.characteristics}
    rows: list[list[object]] = [["The score", *(each.psi for each in parts)]]
    rows += [[name, *values] for name, values in psis.items()]
    columns = [Column("PSI"), *(Column(each.name, ".3f") for each in parts)]
    first_column = [parts[0].psi, *(values[0] for values in psis.values())]
    tones = dict(enumerate(map(psi_tone, first_column))) if parts[0] is whole else {}
    text += f" It is blank under {TOO_FEW} loans."
    return [Text(text), Table(columns, rows, tones=tones)]
