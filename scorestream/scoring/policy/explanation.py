"""The working of one decision under a policy: each card's, then the values and the rules."""

import math

from msgspec.structs import replace

from scorestream.scoring.card import Card
from scorestream.scoring.inputs.records import Record
from scorestream.scoring.policy.lending_policy import Evidence, LendingPolicy
from scorestream.scoring.policy.parts import PolicyRule
from scorestream.scoring.results import OUTCOMES, REFER, Conversion, Explanation, FiredRule, Value


def explain(scorer: Card | LendingPolicy, record: Record) -> Explanation:
    """Score one application and show the working. Raises InvalidApplication."""
    if isinstance(scorer, Card):
        return scorer.explain(record)
    result = scorer.score(record)
    evidence = scorer.read([record])
    named = scorer.formulas.named_values(evidence.lines, evidence.features)
    own = scorer.card.explain(scorer.as_sent_to(scorer.card, record))
    # A field that the card has too is described as the card read it.
    fields = {f.name: f for f in scorer.formulas.fields if not scorer.card.names.meaning(f.name)}
    spellings = {scorer.formulas.program.reader.names.meaning(name): name for name in record}
    conversions = []
    missing = []
    for name, field in fields.items():
        feature = name if name in record else spellings.get(name, name)
        reading = field.read(record.get(feature))
        if reading.value is None:
            missing.append(name)
        if reading.note and field.treatment.invalid != "asValue":
            used = named.get(name)
            conversions.append(Conversion(name, feature, record.get(feature), used, reading.note))
    return replace(
        own,
        result=result,
        conversions=[*own.conversions, *conversions],
        missing=[*own.missing, *missing],
        rules=_rules(scorer, evidence, named),
        values={name: named[name] for name in scorer.formulas.value_names},
        cards={
            name: explain(other, scorer.as_sent_to(other, record))
            for name, other in scorer.others.items()
        },
    )


def _rules(
    scorer: LendingPolicy, evidence: Evidence, named: dict[str, Value | None]
) -> list[FiredRule]:
    """Return the rules that declined, then those that referred, then the unknown ones."""
    states = list(zip(scorer.formulas.rules, evidence.lines[:, 0].tolist(), strict=False))
    fired = sorted((rule for rule, state in states if state == 1), key=lambda rule: -rule.outcome)
    unknown = [rule for rule, state in states if math.isnan(state) and rule.refers_if_unknown]
    return [
        *(_described(rule, named, unknown=False) for rule in fired),
        *(_described(rule, named, unknown=True) for rule in unknown),
    ]


def _described(rule: PolicyRule, named: dict[str, Value | None], unknown: bool) -> FiredRule:
    values = {name: named[name] for name in rule.names}
    return FiredRule(
        field=", ".join(rule.names),
        value=values[rule.names[0]] if len(values) == 1 else values,
        condition=rule.condition,
        outcome=OUTCOMES[REFER if unknown else rule.outcome],
        code=rule.code,
        unknown=unknown,
    )
