"""Explanations as a document, for the terminal or a page."""

from collections.abc import Iterator, Mapping, Sequence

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
from scorestream_registry.compliance.history.workings import Details

_TONES: dict[str, Tone] = {
    "approve": "good",
    "refer": "warning",
    "counteroffer": "warning",
    "incomplete": "warning",
    "decline": "bad",
}
_WAITING = {
    "scoring": "It could not be scored. An answer is due by {}.",
    "underwriter": "It awaits an underwriter. An answer is due by {}.",
    "notice": "An adverse-action notice is due by {}.",
    "sending": "Its notice is issued, and must be sent by {}.",
}


def explanation_document(title: str, applications: Sequence[Explained]) -> Document:
    """What stands on each application, and then its records in the order of time."""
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
        several = len({each["applicant_id"] for each in application.standing}) > 1
        person = f" for {standing['applicant_id']}" if several else ""
        by_hand = ", by an underwriter" if standing["decided_by"] == "underwriter" else ""
        text = f"{standing['model'] or 'No model'}{person}: {outcome}{by_hand}."
        for step in standing["pending_steps"]:
            waiting = _WAITING[step]
            if step == "notice" and outcome == "incomplete":
                waiting = "A notice of what is needed is due by {}."
            text += " " + waiting.format(standing["due_on"])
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


def _decision(decision: Details) -> Section:
    blocks = [*_warnings(decision), _headline(decision), _provenance(decision)]
    if decision["applicants"]:
        people = [
            (each["applicant_id"], each["language"], _shown(each["credit_report"]))
            for each in decision["applicants"]
        ]
        blocks.append(Table(["Applicant", "Language", "Credit report"], people, "Joint applicants"))
    if decision["offer"]:
        blocks.append(_named_values(decision["offer"], "Term", "Offer"))
    if reasons := decision["reasons"]:
        rows = [(rank, r.text, r.code, r.points) for rank, r in enumerate(reasons, 1)]
        blocks.append(Table(["Rank", "Reason", "Code", Column("Points lost", ".1f")], rows))
    blocks += [*_to_approve(decision), *_rules(decision), *_points(decision), *_inputs(decision)]
    for name, card in (decision["cards"] or {}).items():
        verdict = f"The card {name} scored {formatted(card['score'])}"
        verdict += f": {card['outcome']}." if card["outcome"] else "."
        blocks += [
            Text(verdict, _TONES.get(card["outcome"], "plain")),
            *_rules(card),
            *_points(card),
        ]
    if decision["shadows"]:
        columns = "version", "score", "outcome", "error"
        blocks.append(_listed(decision["shadows"], "Shadow scores, which had no effect", *columns))
    version = f"{decision['model']}@{decision['version']}"
    return Section(f"Decision by {version}, {formatted(decision['decided_at'])}", blocks)


def _warnings(decision: Details) -> Iterator[Block]:
    if decision["problem"]:
        yield Text(f"Its points cannot be shown: {decision['problem']}", "bad")
    elif not decision["reproduced"]:
        problem = "These inputs and this version no longer give this result"
        yield Text(f"{problem}: run `scorestream audit verify`.", "bad")
    if decision["inputs_changed"]:
        yield Text(
            "An underwriter had seen other inputs or applicants, so this was referred.", "warning"
        )
    elif decision["inputs_changed"] is not None:
        yield Text("An underwriter had decided on the same inputs, and that decision stood.")
    if again := decision["redecided"]:
        yield Text(f"Decided again by {again['actor']}: {again['reason']}")


def _to_approve(decision: Details) -> Iterator[Block]:
    if changes := decision["to_approve"]:
        rows = [(each.field, _shown(each.current), _shown(each.value)) for each in changes]
        yield Table(
            ["Input", "Was", "Would do"], rows, "The smallest change that would have passed"
        )
    if note := decision["to_approve_note"]:
        yield Text(note)


def _rules(card: Details) -> Iterator[Block]:
    if card["values"]:
        yield _named_values(card["values"], "Formula", "Values")
    fired = [
        (
            rule.field,
            _shown(rule.value),
            f"{rule.condition} (could not be evaluated)" if rule.unknown else rule.condition,
            rule.outcome,
        )
        for rule in card["rules"]
    ]
    if fired:
        yield Table(["Field", "Value", "Rule", "Outcome"], fired, "Knock-out rules fired")


def _named_values(values: Mapping[str, object], heading: str, title: str) -> Table:
    rows = [(name, "unknown" if v is None else formatted(v)) for name, v in values.items()]
    return Table([heading, "Value"], rows, title)


def _headline(decision: Details) -> Block:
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


def _provenance(decision: Details) -> Block:
    scaled = decision["raw_score"] != decision["score"]
    return Facts(
        [
            ("Event", decision["event_id"]),
            ("Applicant", decision["applicant_id"]),
            ("Submitted", decision["submitted_at"]),
            ("Language", decision["language"]),
            (
                "Credit report",
                None if decision["applicants"] else _shown(decision["credit_report"]),
            ),
            ("Raw score", decision["raw_score"] if scaled else None),
            ("Initial score", decision["initial_score"] or None),
            ("Version made by", decision["registered_by"]),
            ("Version approved by", _actor(decision, "approved_by")),
            ("Version digest", decision["digest"]),
        ]
    )


def _points(decision: Details) -> Iterator[Block]:
    if not (parts := decision["characteristics"]):
        return
    high_is_bad = decision["high_is_bad"]
    if all(part.baseline is not None for part in parts):
        title = "Points against the baseline"
        values = [part.points - part.baseline for part in parts]
    else:
        title = "Points"
        values = [part.points for part in parts]
    bars = sorted(zip(values, (part.name for part in parts), strict=True), reverse=high_is_bad)
    labels = [name for _, name in bars]
    values = [value for value, _ in bars]
    yield SignedBars(title, labels, values, high_is_bad=high_is_bad)
    rows = [(p.name, _shown(p.value), p.bin, p.points, p.baseline) for p in parts]
    yield Table(["Characteristic", "Value", "Bin", "Points", Column("Baseline", ".1f")], rows)


def _inputs(decision: Details) -> Iterator[Block]:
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


def _override(override: Details) -> Section:
    told = "Needed" if override["outcome"] == "incomplete" else "Reason for the notice"
    facts = [
        ("Outcome", override["outcome"]),
        ("Event", override["event_id"]),
        ("By", _actor(override)),
        ("Why", override["reason"]),
        *((told, text) for text in override["notice_reasons"]),
        *((f"Term: {name}", value) for name, value in (override["offer"] or {}).items()),
    ]
    return Section(f"Override, {formatted(override['recorded_at'])}", [Facts(facts)])


def _notice(notice: Details) -> Section:
    facts = [
        ("Letter", notice["letter_id"]),
        ("To", notice["applicant_id"]),
        ("Issued by", _actor(notice)),
        ("Due", notice["due_on"]),
        ("Late", notice["late"]),
        ("Withdrawn before it went out", notice["withdrawn"] or None),
    ]
    for sending in notice["sendings"]:
        how = f" by {sending['channel']}" if sending["channel"] else ""
        facts.append(("Sent", f"{formatted(sending['sent_at'])}{how}, says {_actor(sending)}"))
    reasons = Table(["Rank", "Reason in the letter"], list(enumerate(notice["reasons"], 1)))
    return Section(f"Notice, {formatted(notice['recorded_at'])}", [Facts(facts), reasons])


def _dead_letter(letter: Details) -> Section:
    facts = [
        ("Event", letter["event_id"]),
        ("Applicant", letter["applicant_id"]),
        ("Model", letter["model"]),
        ("Credit report", _shown(letter["credit_report"])),
        ("Code", letter["code"]),
        ("Cause", letter["message"]),
    ]
    blocks: list[Block] = [Facts(facts)]
    if inputs := letter["inputs"]:
        rows = [(name, _shown(value)) for name, value in inputs.items()]
        blocks.append(Table(["Input", "As received"], rows))
    return Section(f"Could not be scored, {formatted(letter['recorded_at'])}", blocks)


def _listed(records: Sequence[Details], title: str, *names: str) -> Table:
    columns = [name.replace("_", " ").capitalize() for name in names]
    return Table(columns, [[record[name] for name in names] for record in records], title)


def _actor(action: Details, name: str = "actor") -> str:
    return f"{action[name]}{' (self-declared)' if action['self_declared'] else ''}"


def _shown(value: object) -> str | None:
    """A value in full, without the rounding that a report gives its own numbers."""
    if value is None or isinstance(value, str):
        return value
    return msgspec.json.encode(value).decode().removesuffix(".0")
