"""Cut-offs, grades and knock-out rules."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from scorestream.errors import ScorestreamError
from scorestream.pmml.document import PmmlDocument
from scorestream.pmml.expressions import InputReference
from scorestream.pmml.inputs import InputField, Treatment
from scorestream.pmml.predicates import Test, compare
from scorestream.pmml.step_functions import Steps
from scorestream.pmml.values import by_folded, fold
from scorestream.scoring.config import Config, Policy, Rule, as_written
from scorestream.scoring.results import APPROVE, DECLINE, OUTCOMES, REFER


class Bands:
    """The outcome and the grade that go with each interval of scores."""

    def __init__(self, config: Config) -> None:
        policy = config.policy
        below = policy.decline_at_or_below, policy.refer_at_or_below
        above = policy.decline_at_or_above, policy.refer_at_or_above
        self.high_is_bad = _direction(below, above)
        self.decline, self.refer = above if self.high_is_bad else below
        self.gives_outcomes = self.high_is_bad is not None or bool(policy.rules)
        if len(set(config.grades.values())) < len(config.grades):
            raise ScorestreamError("model.toml [grades]: two grades have the same lowest score")
        self.grades = tuple(sorted(config.grades, key=config.grades.__getitem__, reverse=True))
        cut_offs = [c for c in (self.decline, self.refer) if c is not None]
        starts = cut_offs if self.high_is_bad else [math.nextafter(c, math.inf) for c in cut_offs]
        edges = sorted({*starts, *config.grades.values()})
        scores = [-math.inf, *edges]
        self.outcome_steps = Steps(edges, list(map(self.outcome, scores)), -1)
        grades = [
            next((at for at, name in enumerate(self.grades) if score >= config.grades[name]), -1)
            for score in scores
        ]
        self.grade_steps = Steps(edges, grades, -1)

    def outcome(self, score: float) -> int:
        """Return the outcome by score alone, or -1 if the version has no policy."""
        for outcome, cut_off in ((DECLINE, self.decline), (REFER, self.refer)):
            if cut_off is not None and (score >= cut_off if self.high_is_bad else score <= cut_off):
                return outcome
        return APPROVE if self.gives_outcomes else -1


def _direction(
    below: tuple[float | None, float | None], above: tuple[float | None, float | None]
) -> bool | None:
    if below == above == (None, None):
        return None
    if (None, None) not in (below, above):
        raise ScorestreamError(
            "model.toml [policy]: use either at_or_below or at_or_above, not both"
        )
    high_is_bad = below == (None, None)
    decline, refer = above if high_is_bad else below
    if decline is None or refer is None:
        return high_is_bad
    if refer > decline if high_is_bad else refer < decline:
        raise ScorestreamError(
            "model.toml [policy]: the referral cut-off lies among the declines; swap the two"
        )
    return high_is_bad


class KnockOut(NamedTuple):
    """A rule, ready to evaluate."""

    field: InputField
    test: Test
    outcome: int
    code: str


def knock_outs(policy: Policy, document: PmmlDocument, tidies: bool) -> list[KnockOut]:
    """Return the rules, those that decline first.

    A rule reads its field for itself: it must see the applicant's value, and not what the model
    puts in place of a missing or outlying one. `tidies` is for the fields that only rules read.
    """
    declared = {field.name: field for field in document.inputs}
    spellings = by_folded(declared)
    fields: dict[str, InputReference] = {}
    result = []
    for number, rule in enumerate(policy.rules, 1):
        name = rule.field
        if name not in declared:
            name = spellings.setdefault(fold(name), name.strip())
        try:
            if name not in fields:
                same = [other for other in policy.rules if fold(other.field) == fold(name)]
                fields[name] = InputReference(_rule_field(name, declared.get(name), same, tidies))
            written = _written(rule, declared.get(name))
            test = compare(fields[name], rule.operator or "", written, document.names)
        except ValueError as error:
            raise ScorestreamError(f"model.toml rule {number} ({rule.code}): {error}") from None
        result.append(KnockOut(fields[name].field, test, OUTCOMES.index(rule.outcome), rule.code))
    return sorted(result, key=lambda rule: -rule.outcome)


def _rule_field(
    name: str, declared: InputField | None, rules: Sequence[Rule], tidies: bool
) -> InputField:
    if declared is not None:
        mentioned = dict(declared.mentioned)
        return replace(declared, treatment=Treatment("asIs"), mentioned=mentioned, cuts=set())
    values = []
    for rule in rules:
        # A rule whose values do not fit its operator is refused in its own turn.
        with suppress(ValueError):
            values += rule.compared_values()
    if values and not any(isinstance(value, str) for value in values):
        return InputField(
            name, "boolean" if isinstance(values[0], bool) else "double", tidies=tidies
        )
    # If only its presence is tested, any value will do.
    treatment = Treatment() if values else Treatment("asValue", "given")
    return InputField(name, "string", missing={""}, treatment=treatment, tidies=tidies)


def _written(rule: Rule, declared: InputField | None) -> list[str]:
    spellings = by_folded(declared.categories if declared else ())
    return [spellings.get(fold(text), text) for text in map(as_written, rule.compared_values())]
