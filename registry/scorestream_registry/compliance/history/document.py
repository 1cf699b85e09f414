"""Explanations as a document, for the terminal or a page."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from scorestream.reports.render.document import (
    Block,
    Column,
    Document,
    Facts,
    Figure,
    Headline,
    Section,
    SignedBars,
    Table,
    Text,
    Tone,
    formatted,
)
from scorestream_registry.compliance.history.explanation import Explained

Record = dict[str, Any]

_TONES: dict[str, Tone] = {"approve": "good", "refer": "warning", "decline": "bad"}
_WAITING = {
    "scoring": "It could not be scored. An answer is due by {}.",
    "underwriter": "It awaits an underwriter. An answer is due by {}.",
    "notice": "An adverse-action notice is due by {}.",
    "sending": "Its notice is issued, and must be sent by {}.",
}


def explanation_document(title: str, applications: Sequence[Explained]) -> Document:
    sections = []
    for application in applications:
        name = application.application_id or "without an id"
        heading = f"Application {name}" if len(applications) > 1 else ""
        if summary := list(_summary(application)):
            sections.append(Section(heading, summary))
        sections += _history(application)
    return Document(title, sections=sections)


def _summary(application: Explained) -> Iterator[Block]:
    for standing in application.standing:
        outcome = standing["outcome"] or "no outcome"
        text = f"{standing['model'] or 'No model'}: {outcome}."
        if standing["waiting_for"]:
            text += " " + _WAITING[standing["waiting_for"]].format(standing["due_on"])
        yield Text(text, _TONES.get(outcome, "plain"))
    if application.loan_outcomes:
        yield _listed(application.loan_outcomes, "Loan outcomes", "model", "bad", "observed_at")
    if application.holds:
        columns = "placed_at", "placed_by", "reason", "released_at"
        yield _listed(application.holds, "Legal holds", *columns)


def _history(application: Explained) -> list[Section]:
    """A section for each record, in the order in which they were made."""
    dated = [(each["recorded_at"], _dead_letter(each)) for each in application.dead_letters]
    dated += [(each["decided_at"], _decision(each)) for each in application.decisions]
    dated += [(each["recorded_at"], _override(each)) for each in application.overrides]
    dated += [(each["recorded_at"], _notice(each)) for each in application.notices]
    return [section for _, section in sorted(dated, key=lambda pair: pair[0])]


def _decision(decision: Record) -> Section:
    blocks = [_headline(decision), _provenance(decision)]
    if not decision["reproduced"]:
        problem = "These inputs and this version no longer give this result"
        blocks.insert(0, Text(f"{problem}: run `scorestream audit verify`.", "bad"))
    if reasons := decision["reasons"]:
        rows = [(rank, r.text, r.code, r.points) for rank, r in enumerate(reasons, 1)]
        blocks.append(Table(["Rank", "Reason", "Code", Column("Points lost", ".1f")], rows))
    if rules := decision["rules"]:
        fired = [(r.field, _shown(r.value), r.condition, r.outcome) for r in rules]
        blocks.append(Table(["Field", "Value", "Rule", "Outcome"], fired, "Knock-out rules fired"))
    blocks += [*_points(decision), *_inputs(decision)]
    if decision["shadows"]:
        columns = "version", "score", "outcome", "error"
        blocks.append(_listed(decision["shadows"], "Shadow scores, which had no effect", *columns))
    version = f"{decision['model']}@{decision['version']}"
    return Section(f"Decision by {version}, {formatted(decision['decided_at'])}", blocks)


def _headline(decision: Record) -> Block:
    cutoffs = [
        f"{name.replace('_', ' ')} {formatted(value)}"
        for name, value in decision["policy"].items()
        if "_at_or_" in name
    ]
    figures = [Figure("Score", formatted(decision["score"]), note=", ".join(cutoffs))]
    if outcome := decision["outcome"]:
        figures.insert(0, Figure("Outcome", outcome, _TONES.get(outcome, "plain")))
    if decision["grade"]:
        figures.append(Figure("Grade", decision["grade"]))
    if decision["bad_probability"] is not None:
        figures.append(Figure("Bad probability", f"{decision['bad_probability']:.2%}"))
    return Headline(figures)


def _provenance(decision: Record) -> Block:
    scaled = decision["raw_score"] != decision["score"]
    return Facts(
        [
            ("Event", decision["event_id"]),
            ("Applicant", decision["applicant_id"]),
            ("Submitted", decision["submitted_at"]),
            ("Language", decision["language"]),
            ("Credit report", _shown(decision["credit_report"])),
            ("Raw score", decision["raw_score"] if scaled else None),
            ("Initial score", decision["initial_score"] or None),
            ("Version made by", decision["registered_by"]),
            ("Version approved by", _actor(decision, "approved_by")),
            ("Version digest", decision["digest"]),
        ]
    )


def _points(decision: Record) -> Iterator[Block]:
    if not (parts := decision["characteristics"]):
        return
    high_is_bad = decision["high_is_bad"]
    if all(part.baseline is not None for part in parts):
        title, values = "Points against the baseline", [p.points - p.baseline for p in parts]
    else:
        title, values = "Points", [part.points for part in parts]
    bars = sorted(zip(values, (part.name for part in parts), strict=True), reverse=high_is_bad)
    labels, values = [name for _, name in bars], [value for value, _ in bars]
    yield SignedBars(title, labels, values, high_is_bad=high_is_bad)
    rows = [(p.name, _shown(p.value), p.bin, p.points, p.baseline) for p in parts]
    yield Table(["Characteristic", "Value", "Bin", "Points", Column("Baseline", ".1f")], rows)


def _inputs(decision: Record) -> Iterator[Block]:
    """What the table of characteristics does not already show as it was received."""
    notes = {each.feature: each.note for each in decision["conversions"]}
    shown = {part.field for part in decision["characteristics"]} - notes.keys()
    rows = [
        (name, _shown(value), notes.get(name))
        for name, value in decision["inputs"].items()
        if name not in shown
    ]
    if rows:
        yield Table(["Input", "As received", "Note"], rows)
    if decision["missing"]:
        yield Text(f"Treated as missing: {', '.join(decision['missing'])}.")


def _override(override: Record) -> Section:
    facts = [
        ("Outcome", override["outcome"]),
        ("Event", override["event_id"]),
        ("By", _actor(override)),
        ("Why", override["reason"]),
        *(("Reason for the notice", reason) for reason in override["notice_reasons"]),
    ]
    return Section(f"Override, {formatted(override['recorded_at'])}", [Facts(facts)])


def _notice(notice: Record) -> Section:
    facts = [("Issued by", _actor(notice)), ("Due", notice["due_on"]), ("Late", notice["late"])]
    for sending in notice["sendings"]:
        how = f" by {sending['channel']}" if sending["channel"] else ""
        facts.append(("Sent", f"{formatted(sending['sent_at'])}{how}, says {_actor(sending)}"))
    reasons = Table(["Rank", "Reason in the letter"], list(enumerate(notice["reasons"], 1)))
    return Section(f"Notice, {formatted(notice['recorded_at'])}", [Facts(facts), reasons])


def _dead_letter(letter: Record) -> Section:
    facts = [
        ("Event", letter["event_id"]),
        ("Model", letter["model"]),
        ("Code", letter["code"]),
        ("Cause", letter["message"]),
    ]
    return Section(f"Could not be scored, {formatted(letter['recorded_at'])}", [Facts(facts)])


def _listed(records: Sequence[Record], title: str, *names: str) -> Table:
    columns = [name.replace("_", " ").capitalize() for name in names]
    return Table(columns, [[record[name] for name in names] for record in records], title)


def _actor(act: Record, name: str = "actor") -> str:
    return f"{act[name]}{' (self-declared)' if act['self_declared'] else ''}"


def _shown(value: object) -> str | None:
    """A value in full, without the rounding that a report gives its own numbers."""
    if value is None or isinstance(value, str):
        return value
    return msgspec.json.encode(value).decode().removesuffix(".0")
