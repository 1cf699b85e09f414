"""A version in a modeller's terms: what `model show` prints, and the paper for its validator."""

from collections.abc import Sequence

from scorestream.reports.render.document import (
    Bars,
    Block,
    Document,
    Facts,
    Section,
    Series,
    Table,
    Text,
    Tone,
    formatted,
)
from scorestream.reports.version_diff import flat_settings, rule_condition
from scorestream.scoring import OUTCOMES, Model, check

LabelledValues = Sequence[tuple[str, object]]

# The parts of model.toml that have a table or a line of their own.
_SHOWN_APART = ("about", "values", "offer", "rules")
_TONES: dict[str, Tone] = {"error": "bad", "defect": "warning"}


def describe(model: Model, name: str, facts: LabelledValues = ()) -> Document:
    """A version's points, policy and wording. `facts` are what the registry knows of it."""
    return Document(name, sections=[_summary(model, facts), *_contents(model)])


def review_paper(
    model: Model, name: str, facts: LabelledValues = (), record: Sequence[Section] = ()
) -> Document:
    """The description, with the checks and the sample, and then the registry's `record`."""
    sections = [_summary(model, facts), _checks(model), *_sample(model), *_contents(model), *record]
    return Document(name, "Review paper", sections)


def _summary(model: Model, facts: LabelledValues) -> Section:
    about = model.config.about
    summary = [
        ("Purpose", about.purpose),
        ("Owner", about.owner),
        ("Next review", about.next_review),
        *facts,
        *_card_facts(model),
        ("Other cards", ", ".join(model.cards) or None),
        ("Digest", model.definition.digest),
    ]
    blocks: list[Block] = [Facts(summary)]
    if fixes := model.definition.missing_fixes:
        lacking = f"This version is from an earlier release. An amended one {'; '.join(fixes)}."
        blocks.append(Text(lacking, "warning"))
    return Section("", blocks)


def _card_facts(model: Model) -> LabelledValues:
    description = model.description
    limits = description.score_range
    return [
        ("Kind", description.kind),
        ("Scores", limits and " to ".join(map(formatted, limits))),
        ("A high score is", "bad" if model.high_is_bad else "good"),
        ("Initial score", description.initial_score),
    ]


def _contents(model: Model) -> list[Section]:
    sections = [Section("Points", [_points(model)])]
    if policy := _policy(model):
        sections.append(Section("Rules and offer", policy))
    sections.append(Section("Scale, cut-offs and wording", [_settings(model)]))
    for name, card in model.cards.items():
        blocks = [Facts(_card_facts(card)), _points(card), *_policy(card), _settings(card)]
        sections.append(Section(f"Card {name}", blocks))
    return sections


def _points(model: Model) -> Table:
    rows = []
    for characteristic in model.characteristics:
        heading = (characteristic.name, characteristic.baseline)
        for number, each in enumerate(characteristic.bins):
            rows.append(
                [*(("", None) if number else heading), each.label, each.mean_points, each.code]
            )
    fixed = all(each.points is not None for item in model.characteristics for each in item.bins)
    points = "Points" if fixed else "Points (sample mean, where they vary)"
    return Table(["Characteristic", "Baseline", "Attribute", points, "Reason code"], rows)


def _policy(model: Model) -> list[Block]:
    config = model.config
    blocks: list[Block] = []
    if config.values:
        blocks.append(Table(["Value", "Formula"], list(config.values.items())))
    if config.policy.rules:
        blocks.append(_rules(model))
    terms = [(key, value) for (part, key), value in flat_settings(model).items() if part == "offer"]
    if terms:
        blocks.append(Table(["Offer", "Value or formula"], terms))
    return blocks


def _rules(model: Model) -> Table:
    """The rules in their order, with how each fared on the sample, if that was counted."""
    config = model.config
    columns = ["Rule", "When", "Outcome", "Reason"]
    rows: list[list[object]] = [
        [rule.code, rule_condition(rule), rule.outcome, config.reasons.get(rule.code)]
        for rule in config.policy.rules
    ]
    counts = config.reference.rules if config.reference else ()
    if len(counts) == len(rows):
        columns += ["Fired in the sample", "Unknown"]
        for row, count in zip(rows, counts, strict=True):
            row += [count.fired, count.unknown]
    return Table(columns, rows)


def _settings(model: Model) -> Table:
    rows = [
        (f"[{part}]", key, value)
        for (part, key), value in flat_settings(model).items()
        if part not in _SHOWN_APART
    ]
    return Table(["Section", "Key", "Value"], rows)


def _checks(model: Model) -> Section:
    findings = check(model)
    if not findings:
        return Section("Checks", [Text("The model check finds nothing to report.", "good")])
    rows = [(each.severity, each.place, each.message, each.fix) for each in findings]
    tones = {row: _TONES.get(each.severity, "plain") for row, each in enumerate(findings)}
    return Section(
        "Checks", [Table(["Severity", "Where", "Finding", "What to do"], rows, tones=tones)]
    )


def _sample(model: Model) -> list[Section]:
    """How the version decides the sample that it was registered with.

    An amendment without a sample leaves the outcomes uncounted, and only the scores are shown.
    """
    tally = model.reference
    if tally is None or not (scored := tally.volume):
        return []
    shares = [
        (outcome.capitalize(), f"{count:,} ({count / scored:.1%})")
        for outcome, count in zip(OUTCOMES, tally.outcomes, strict=False)
        if count
    ]
    bands = Series("Share", [count / scored for count in tally.scores])
    chart = Bars("Scores", model.description.score_labels, [bands], ".0%")
    return [Section("The sample", [Facts([("Applications", f"{tally.volume:,}"), *shares]), chart])]
