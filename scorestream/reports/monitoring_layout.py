"""The monitoring pack, laid out for a reader: the verdict first, then the evidence."""

from dataclasses import astuple

from scorestream.reports.monitoring import Baseline, Pack, Rate
from scorestream.reports.performance import performance_sections
from scorestream.reports.render.document import (
    Bars,
    Block,
    Column,
    Document,
    Facts,
    Figure,
    Headline,
    Lines,
    Section,
    Series,
    SignedBars,
    Table,
    Text,
    formatted,
    score_format,
)
from scorestream.reports.statistics.bands import band_edges
from scorestream.reports.statistics.discrimination import ScoreCounts
from scorestream.reports.statistics.drift import BinDrift, Drift
from scorestream.reports.statistics.stability import PSI_ACT, TOO_FEW
from scorestream.reports.verdict import FEW_BADS, psi_tone
from scorestream.reports.vintages import vintage_blocks

_CHARTED = 4
_MOST_SHIFTS = 12
_TIME = "%Y-%m-%d %H:%M:%S"


def pack_document(pack: Pack, loans: ScoreCounts) -> Document:
    """Lay the pack out. `loans` are those of its period that have an outcome."""
    ranked = sorted(pack.characteristics, key=lambda drift: -(drift.psi or 0))
    sections = [
        Section("", _summary(pack)),
        Section("Drift", _drift(pack, ranked, loans.high_is_bad)),
        Section("Characteristics", _characteristics(ranked) if pack.baseline else []),
        Section("Other cards", _characteristics(pack.other_cards)),
        Section("Decisions and data", _decisions(pack)),
        _performance(pack, loans),
        Section("Vintages", vintage_blocks(pack.vintages)),
        Section("Champion and challengers", _versions(pack)),
        Section("Deployments and alerts", _events(pack)),
    ]
    return Document(
        f"Monitoring: {pack.model}@{pack.version}",
        f"Decisions from {pack.first_at:{_TIME}} to {pack.last_at:{_TIME}} UTC",
        [section for section in sections if section.blocks],
    )


def _summary(pack: Pack) -> list[Block]:
    scores = score_format(pack.mean_score)
    figures = [
        Figure("Decisions", f"{pack.decisions:,}", note=f"{pack.dead_letters:,} dead letters"),
        *(
            Figure("Approved", formatted(r.rate, ".1%"), note=_was(r.baseline_rate, ".1%"))
            for r in pack.outcomes[:1]
        ),
        Figure(
            "Mean score",
            formatted(pack.mean_score, scores) or "n/a",
            note=_was(pack.baseline.mean_score if pack.baseline else None, scores),
        ),
        Figure("Score PSI", formatted(pack.psi, ".3f") or "n/a", psi_tone(pack.psi), "act at 0.25"),
        Figure("Gini", formatted(pack.gini, ".3f") or "n/a"),
    ]
    blocks: list[Block] = [Headline(figures), *pack.verdict.blocks(), *_lately(pack)]
    if pack.baseline:
        few = pack.baseline.decisions < TOO_FEW
        caution = " That is too few to rely on." if few else ""
        blocks.append(Text(_baseline(pack.baseline) + caution, "warning" if few else "plain"))
    if pack.smoothed:
        blocks.append(Text("A score band is empty on one side, so 0.5 was added to every count."))
    return blocks


def _was(value: float | None, spec: str) -> str:
    return "" if value is None else f"baseline {formatted(value, spec)}"


def _lately(pack: Pack) -> list[Block]:
    """A long, calm period can hide a change at its end."""
    if len(pack.over_time) < 2:
        return []
    step = pack.over_time[-1]
    known = pack.moved()
    indexes = {"the score": step.psi, **step.characteristics}
    moved = [name for name, psi in indexes.items() if psi_tone(psi) == "bad" and name not in known]
    text = f"From {step.label} alone, PSI has reached {PSI_ACT} for {', '.join(moved)}."
    return [Text(text, "bad")] if moved else []


def _baseline(baseline: Baseline) -> str:
    if baseline.source == "sample":
        return f"The baseline is the version's sample of {baseline.decisions:,} applications."
    text = (
        f"The baseline is {baseline.decisions:,} decisions from {baseline.first_at:{_TIME}}"
        f" to {baseline.last_at:{_TIME}} UTC."
    )
    if baseline.source == "first half":
        text += " The version has no sample, so each PSI compares the later decisions with those."
    return text


def _shares(title: str, bins: list[BinDrift]) -> Bars:
    shown = [bin for bin in bins if bin.count or bin.baseline_count]
    series = [
        Series("Baseline", [bin.baseline_share for bin in shown]),
        Series("This period", [bin.share for bin in shown]),
    ]
    return Bars(title, [bin.label for bin in shown], series, ".0%")


def _drift(pack: Pack, ranked: list[Drift], high_is_bad: bool) -> list[Block]:
    blocks: list[Block] = [_shares("Distribution of scores", pack.score_bins)]
    shifts = {c.name: c.points_shift for c in ranked if c.points_shift is not None}
    largest = sorted(shifts, key=lambda name: -abs(shifts[name]))[:_MOST_SHIFTS]
    if largest:
        values = [shifts[name] for name in largest]
        blocks.append(SignedBars("Shift in mean points", largest, values, "+.2f", high_is_bad))
    steps = pack.over_time
    if len(steps) < 2:
        return blocks
    labels = [step.label for step in steps]
    indexes = [Series("Score", [step.psi for step in steps])] + [
        Series(drift.name, [step.characteristics[drift.name] for step in steps])
        for drift in ranked[:3]
    ]
    rates = [
        Series("Approved", [step.approval_rate for step in steps]),
        Series("Declined", [step.decline_rate for step in steps]),
    ]
    blocks.append(Lines("PSI over time", labels, indexes, ".2f", marks={"act": PSI_ACT}))
    if pack.outcomes:
        blocks.append(Lines("Outcomes over time", labels, rates, ".0%"))
    scores = score_format(pack.mean_score)
    columns = [Column("From"), Column("Decisions", ","), Column("Approved", ".1%")]
    columns += [Column("Declined", ".1%"), Column("Mean score", scores), Column("Score PSI", ".3f")]
    rows = [
        [s.label, s.decisions, s.approval_rate, s.decline_rate, s.mean_score, s.psi] for s in steps
    ]
    tones = {row: psi_tone(step.psi) for row, step in enumerate(steps)}
    return [*blocks, Table(columns, rows, "Over time (UTC)", tones)]


def _characteristics(ranked: list[Drift]) -> list[Block]:
    if not ranked:
        return []
    columns = [Column("Characteristic"), Column("PSI", ".3f"), Column("Shift in points", "+.2f")]
    columns += [
        Column("Bin that grew most"),
        Column("Baseline", ".1%"),
        Column("This period", ".1%"),
    ]
    rows = []
    for drift in ranked:
        grown = max(drift.bins, key=lambda bin: (bin.share or 0) - (bin.baseline_share or 0))
        name = f"{drift.name} *" if drift.smoothed else drift.name
        figures = [drift.psi, drift.points_shift, grown.label, grown.baseline_share, grown.share]
        rows.append([name, *figures])
    tones = {row: psi_tone(drift.psi) for row, drift in enumerate(ranked)}
    blocks: list[Block] = [Table(columns, rows, tones=tones)]
    if any(drift.smoothed for drift in ranked):
        blocks.append(Text("* A bin is empty on one side, so 0.5 was added to every count."))
    charted = [d for row, d in enumerate(ranked) if row < _CHARTED or tones[row] != "plain"]
    return blocks + [_shares(drift.name, drift.bins) for drift in charted]


def _rates(title: str, subject: str, rates: list[Rate]) -> list[Block]:
    columns = [
        Column(subject),
        Column("Count", ","),
        Column("Share", ".1%"),
        Column("Baseline", ".1%"),
    ]
    return [Table(columns, [astuple(rate) for rate in rates], title)] if rates else []


def _decisions(pack: Pack) -> list[Block]:
    blocks = _rates("Outcomes", "Outcome", pack.outcomes)
    if pack.overrides:
        columns = [
            Column("Model's outcome"),
            Column("Underwriter's"),
            Column("Count", ","),
            Column("Share", ".2%"),
        ]
        decided = {rate.name: rate.count for rate in pack.outcomes}
        rows = [
            [*astuple(row), row.count / (decided.get(row.model_outcome or "") or pack.decisions)]
            for row in pack.overrides
        ]
        blocks.append(Table(columns, rows, "Overrides, as a share of the model's outcome"))
    else:
        blocks.append(Text("No decision was overridden."))
    blocks += _rates("Reasons given", "Reason", pack.reasons)
    blocks += _rates("Missing values", "Field", pack.missing)
    return blocks + _rates("Invalid values", "Field", pack.invalid)


def _performance(pack: Pack, loans: ScoreCounts) -> Section:
    too_young = (
        f"{pack.unmatured_loans:,} loans have an outcome, but were decided after --matured-by"
        " and are left out."
    )
    if not loans.total:
        none = "No loan of this period has an outcome yet. Record them with `scorestream outcomes`."
        return Section("Performance", [Text(too_young if pack.unmatured_loans else none)])
    [section] = performance_sections(loans, band_edges(loans), "Performance")
    headline, *rest = section.blocks
    scale = [
        ("Observed over expected bads", formatted(pack.calibration, ".4f") or None),
        ("Points to double the odds, as seen", formatted(pack.observed_pdo, ".2f") or None),
        ("Points to double the odds, as designed", pack.pdo),
    ]
    notes = [Text("Only loans with an outcome are counted here, also in approval rates.")]
    if pack.unmatured_loans:
        notes.append(Text(too_young))
    if loans.total < TOO_FEW or loans.bad_total < FEW_BADS:
        notes.append(Text("There are too few loans, or too few bads, to rely on.", "warning"))
    return Section(section.title, [headline, Facts(scale), *notes, *rest])


def _versions(pack: Pack) -> list[Block]:
    if len(pack.versions) < 2:
        return []
    scores = score_format(pack.mean_score)
    columns = [
        Column("Version"),
        Column("Served as"),
        Column("Decisions", ","),
        Column("Approved", ".1%"),
    ]
    columns += [Column("Declined", ".1%"), Column("Mean score", scores), Column("Loans", ",")]
    columns += [Column("Bad rate", ".2%"), Column("KS", ".3f"), Column("Gini", ".3f")]
    return [Table(columns, [astuple(version) for version in pack.versions])]


def _events(pack: Pack) -> list[Block]:
    rows = [[f"{e.at:{_TIME}}", e.version, e.event, e.detail] for e in pack.events]
    return [Table(["Time (UTC)", "Version", "Event", "Detail"], rows)] if rows else []
