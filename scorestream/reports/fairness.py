"""Approval rates between groups, and the characteristics behind a gap."""

from collections.abc import Mapping
from dataclasses import dataclass

from scorestream.errors import ScorestreamError
from scorestream.reports.render.document import (
    Bars,
    Block,
    Column,
    Document,
    Section,
    Series,
    SignedBars,
    Table,
    Text,
    Tone,
    score_format,
)
from scorestream.reports.statistics.drift import characteristic_drifts, mean_score
from scorestream.reports.statistics.stability import impact_ratio, psi
from scorestream.scoring.description import Description
from scorestream.scoring.tally import Tally

SMALLEST_GROUP = 30
FOUR_FIFTHS = 0.8
_MOST_CHARACTERISTICS = 8


@dataclass(frozen=True)
class GroupCounts:
    """A group's applications, and how many of them were approved."""

    applications: int
    approved: int
    """By the model."""
    finally_approved: int | None
    """After underwriters' decisions. None for a file, which has none."""
    tally: Tally
    """Of the applications that the described version scored, which need not be all."""


@dataclass(frozen=True)
class Dropped:
    """The model without one characteristic, or as it is if `characteristic` is None."""

    characteristic: str | None
    impact_ratios: dict[str, float | None]
    gini: float | None


@dataclass(frozen=True)
class Gap:
    """How a characteristic differs between a group and the reference group."""

    name: str
    points: float | None
    psi: float | None


@dataclass(frozen=True)
class Group:
    name: str
    applications: int
    approved: int
    approval_rate: float
    impact_ratio: float | None
    low: float | None
    high: float | None
    impact_ratio_after_overrides: float | None
    mean_score: float | None
    characteristics: list[Gap]


@dataclass(frozen=True)
class Fairness:
    """The fairness report. `--json` prints it."""

    model: str
    version: int | None
    """The version whose characteristics are compared. None for a file."""
    source: str
    """The file, or the period and the versions that decided in it."""
    high_is_bad: bool
    reference: str
    groups: list[Group]
    hidden_groups: int
    unmatched_labels: int
    without: list[Dropped]


def compare_groups(
    description: Description, counts: Mapping[str, GroupCounts], reference: str | None
) -> tuple[str, list[Group]]:
    """Return the reference group, by default the most approved, and the groups large enough."""
    shown = {name: c for name, c in sorted(counts.items()) if c.applications >= SMALLEST_GROUP}
    if not shown:
        raise ScorestreamError(f"no group has the {SMALLEST_GROUP} decisions needed to show it")
    if reference is None:
        chosen = max(shown, key=lambda name: shown[name].approved / shown[name].applications)
    else:
        chosen = next((name for name in shown if name.casefold() == reference.casefold()), "")
    if not chosen:
        raise ScorestreamError(
            f"--reference must be a group with {SMALLEST_GROUP} decisions: {', '.join(shown)}"
        )
    order = sorted(shown, key=lambda name: name != chosen)
    return chosen, [_group(description, name, shown[name], shown[chosen]) for name in order]


def _group(description: Description, name: str, own: GroupCounts, other: GroupCounts) -> Group:
    size = own.applications
    other_size = other.applications
    impact = impact_ratio(own.approved, size, other.approved, other_size)
    final = impact_ratio(own.finally_approved or 0, size, other.finally_approved or 0, other_size)
    interval = None if own is other else impact
    return Group(
        name=name,
        applications=size,
        approved=own.approved,
        approval_rate=own.approved / size,
        impact_ratio=impact.ratio if impact else None,
        low=interval.low if interval else None,
        high=interval.high if interval else None,
        impact_ratio_after_overrides=final.ratio if final else None,
        mean_score=mean_score(own.tally),
        characteristics=[] if own is other else _gaps(description, other.tally, own.tally),
    )


def _gaps(description: Description, reference: Tally, tally: Tally) -> list[Gap]:
    """Return the characteristics, with the one that costs the group most first."""
    drifts = characteristic_drifts(description, reference, tally)
    gaps = [
        Gap(
            drift.name, drift.points_shift, psi(then, now).value if any(then) and any(now) else None
        )
        for drift, then, now in zip(
            drifts, reference.characteristics, tally.characteristics, strict=True
        )
    ]
    sign = -1 if description.high_is_bad else 1
    return sorted(gaps, key=lambda gap: (sign * (gap.points or 0), -(gap.psi or 0)))


def fairness_document(fairness: Fairness) -> Document:
    """Lay the report out: the findings first, then the characteristics behind each gap."""
    groups = fairness.groups
    rates = Series("Approved", [group.approval_rate for group in groups])
    blocks: list[Block] = [
        *(_finding(group, fairness.reference) for group in groups if _tone(group) != "plain"),
        _ratios(groups),
        Text(
            f"An impact ratio is a group's approval rate over that of {fairness.reference}."
            " Referrals count as not approved. This is a screen, not a verdict: a ratio under 0.8"
            " calls for study, and one above it does not show that lending is fair."
        ),
    ]
    if fairness.hidden_groups:
        text = (
            f"Groups hidden for having under {SMALLEST_GROUP} decisions: {fairness.hidden_groups}"
        )
        blocks.append(Text(f"{text}."))
    if fairness.unmatched_labels:
        text = f"Labels with no decision in the period: {fairness.unmatched_labels:,}"
        blocks.append(Text(f"{text}."))
    blocks.append(Bars("Approval rate", [group.name for group in groups], [rates], ".0%"))
    behind = [
        _behind(g, fairness.reference, fairness.high_is_bad) for g in groups if g.characteristics
    ]
    if behind and fairness.version is not None:
        version = f"{fairness.model}@{fairness.version}"
        blocks.append(Text(f"Mean scores and characteristics cover the decisions of {version}."))
    sections = [Section("", blocks), *_without(fairness.without), *behind]
    return Document(f"Fairness: {fairness.model}", fairness.source, sections)


def _without(dropped: list[Dropped]) -> list[Section]:
    if not dropped:
        return []
    columns = [Column("Without")]
    columns += [Column(f"Impact ratio: {name}", ".3f") for name in dropped[0].impact_ratios]
    rows: list[list[object]] = [
        [each.characteristic or "(nothing)", *each.impact_ratios.values()] for each in dropped
    ]
    text = (
        "Each row takes one characteristic's points away, and moves the cut-off so that as many"
        " are approved. The others are not refitted, so train again before you decide."
    )
    if dropped[0].gini is None:
        text += " With --target and --bad it also shows what that does to Gini."
    else:
        columns.append(Column("Gini", ".3f"))
        rows = [[*row, each.gini] for row, each in zip(rows, dropped, strict=True)]
    return [Section("Dropping a characteristic", [Text(text), Table(columns, rows)])]


def _tone(group: Group) -> Tone:
    if group.impact_ratio is None or group.high is None or group.impact_ratio >= FOUR_FIFTHS:
        return "plain"
    return "bad" if group.high < FOUR_FIFTHS else "warning"


def _finding(group: Group, reference: str) -> Text:
    text = f"{group.name} is approved at {group.impact_ratio:.2f} times the rate of {reference}."
    if _tone(group) == "warning":
        text += " The interval reaches above 0.8."
    return Text(text, _tone(group))


def _ratios(groups: list[Group]) -> Table:
    columns = {
        "name": Column("Group"),
        "applications": Column("Applications", ","),
        "approval_rate": Column("Approved", ".1%"),
        "impact_ratio": Column("Impact ratio", ".3f"),
        "low": Column("95% from", ".3f"),
        "high": Column("95% to", ".3f"),
        "impact_ratio_after_overrides": Column("After overrides", ".3f"),
        "mean_score": Column("Mean score", score_format(groups[0].mean_score)),
    }
    if groups[0].impact_ratio_after_overrides is None:
        del columns["impact_ratio_after_overrides"]
    return Table.of(groups, columns, tones=[_tone(group) for group in groups])


def _behind(group: Group, reference: str, high_is_bad: bool) -> Section:
    gaps = group.characteristics[:_MOST_CHARACTERISTICS]
    columns = [Column("Characteristic"), Column("Gap in mean points", "+.2f"), Column("PSI", ".3f")]
    blocks: list[Block] = [Table(columns, [[gap.name, gap.points, gap.psi] for gap in gaps])]
    if any(gap.points for gap in gaps):
        names = [gap.name for gap in gaps]
        points = [gap.points for gap in gaps]
        blocks.insert(0, SignedBars("Gap in mean points", names, points, "+.2f", high_is_bad))
    return Section(f"{group.name} against {reference}", blocks)
