"""A version's knock-out rules, and its referral for thin data, as look-ups for the SQL export."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from scorestream.errors import ScorestreamError
from scorestream.pmml.inputs import INVALID, MISSING, InputField, Reading, Treatment
from scorestream.pmml.values import NUMERIC, Value, fold, to_value
from scorestream.points_tables.partition import Partition, partition
from scorestream.scoring import Model
from scorestream.scoring.config import Rule, Scalar

_ORDERINGS: dict[str, Callable[[float, float], bool]] = {
    "lessThan": operator.lt,
    "lessOrEqual": operator.le,
    "greaterThan": operator.gt,
    "greaterOrEqual": operator.ge,
}


class RuleLookup(NamedTuple):
    """A rule, and for each value of its field whether it fires; None where that is an error."""

    rule: Rule
    fires: Partition[bool | None]


def rule_lookups(model: Model) -> list[RuleLookup]:
    """Return the rules in the order of their reasons: those that decline first."""
    rules = sorted(model.config.policy.rules, key=lambda rule: rule.outcome != "decline")
    return [RuleLookup(rule, _fires(rule, _field_of(rule, model))) for rule in rules]


def absence_lookup(model: Model, position: int) -> Partition[bool]:
    """Return for each value of one of the card's inputs whether it counts towards thin data."""
    name = model.card.inputs[position].name
    field = next(each for each in model.scorer.engine.document.inputs if each.name == name)
    absent = (MISSING, INVALID) if field.treatment.invalid == "asMissing" else (MISSING,)
    return partition(field, lambda reading: reading.state in absent)


def _values(rule: Rule) -> list[Scalar]:
    if rule.value is None:
        return []
    return rule.value if isinstance(rule.value, list) else [rule.value]


def _field_of(rule: Rule, model: Model) -> InputField:
    """Return a rule's field, which sees the applicant's value and no replacement for it."""
    if rule.when:
        raise ScorestreamError(f"the rule {rule.code} is a formula")
    name = next((each.name for each in model.inputs if fold(each.name) == fold(rule.field)), None)
    if name is None:
        raise ScorestreamError(f"the rule {rule.code} reads a derived field")
    for field in model.scorer.engine.document.inputs:
        if field.name == name:
            return replace(field, treatment=Treatment("asIs"))
    same_field = [other for other in model.config.policy.rules if fold(other.field) == fold(name)]
    values = [value for other in same_field for value in _values(other)]
    if not values or any(isinstance(value, str) for value in values):
        return InputField(name, "string", missing={""})
    return InputField(name, "boolean" if isinstance(values[0], bool) else "double")


def _fires(rule: Rule, field: InputField) -> Partition[bool | None]:
    if field.type not in (*NUMERIC, "string", "boolean"):
        raise ScorestreamError(f"the rule {rule.code} compares a {field.type}")
    if rule.operator in _ORDERINGS and field.type not in NUMERIC:
        raise ScorestreamError(f"the rule {rule.code} puts categories in order")
    kind = "double" if field.type == "integer" else field.type
    values = [to_value(value, kind) for value in _values(rule)]
    known = set(map(fold, field.categories))

    def fires(reading: Reading) -> bool | None:
        if reading.error:
            return None
        if rule.operator in ("isMissing", "isNotMissing"):
            return (reading.value is None) == (rule.operator == "isMissing")
        if reading.value is None:
            return False
        if rule.operator in _ORDERINGS:
            return _ORDERINGS[rule.operator](float(reading.value), float(values[0] or 0))
        is_listed = _comparable(reading.value) in map(_comparable, values)
        return is_listed == (rule.operator in ("equal", "isIn"))

    return partition(field, fires, [value for value in values if _comparable(value) not in known])


def _comparable(value: Value | None) -> Value | None:
    return fold(value) if isinstance(value, str) else value
