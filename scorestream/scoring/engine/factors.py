"""A model's factors: a scorecard's characteristics, or any other model's input fields.

Each factor earns points in each row. Reasons, baselines, explanations and drift are all worked
out from those points, whatever the kind of model.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from scorestream.pmml.additive import Bounds, Part
from scorestream.pmml.evaluation import Trace
from scorestream.pmml.models.forest import Forest
from scorestream.pmml.models.regression import Regression
from scorestream.pmml.models.scorecard import CardCharacteristic, Scorecard
from scorestream.pmml.native.code import Code
from scorestream.pmml.native.memory import Numbers
from scorestream.pmml.native.registers import Number
from scorestream.scoring.engine.scale import Scale
from scorestream.scoring.engine.tree_credit import TreeCredit


@dataclass(eq=False)
class Factor:
    """One thing that can be a reason."""

    name: str
    fields: tuple[str, ...]
    limits: Bounds | None
    """The fewest and the most points that it can earn, if the file shows them."""
    characteristic: CardCharacteristic | None = None
    codes: Sequence[str] = ()
    """By attribute; a field has one."""
    shares: list[tuple[int, float]] = field(default_factory=list)
    """For a field, its share of each of a regression's terms, or of a TreeCredit's sources."""


@dataclass(eq=False)
class FactorGroup:
    """The factors of one part of the model."""

    part: Part
    factors: list[Factor]
    cost: float
    """shortfall = cost * (baseline - points)"""
    unit: float = 1.0
    """The points for each unit of the part's own sum."""
    first: int = 0
    """The position of its first factor among all of the model's."""
    inverted: bool = False
    """Whether the score falls as its points rise, so that the `max` baseline is their least."""
    points_per_unit: float = 1.0
    """The points for each unit of the sum to which the part adds, such as the log-odds."""
    credit: TreeCredit | None = None
    """For trees."""

    def emit_points(self, code: Code, trace: Trace) -> Sequence[Number]:
        """Emit each factor's points."""
        if isinstance(self.part.source, Scorecard):
            return trace.points
        lines: Sequence[Number] | Numbers = trace.points
        if self.credit is not None:
            lines = Numbers.temporary(code, len(self.credit.sources))
            self.credit.emit(trace, lines)
        return [
            sum((lines[at] * (share * self.unit) for at, share in factor.shares), code.number(0))
            for factor in self.factors
        ]


def factor_groups(
    alternatives: Sequence[Sequence[Part]],
    inputs: Sequence[str],
    scale: Scale,
    high_is_bad: bool,
    credit: Callable[[Forest], TreeCredit],
) -> list[list[FactorGroup]]:
    """Return a group for each part of each alternative, with every factor named uniquely."""
    result = [
        [_factor_group(part, inputs, scale, high_is_bad, credit) for part in alternative]
        for alternative in alternatives
    ]
    result = [[group for group in alternative if group.factors] for alternative in result]
    flat = [group for alternative in result for group in alternative]
    first = 0
    for group in flat:
        group.first = first
        first += len(group.factors)
    _name_uniquely(flat)
    return result


def _factor_group(
    part: Part,
    inputs: Sequence[str],
    scale: Scale,
    high_is_bad: bool,
    credit_for: Callable[[Forest], TreeCredit],
) -> FactorGroup:
    source = part.source
    weight = -part.weight if scale.falls else part.weight
    # Whether more of the model's raw output is worse, which a scale may then turn round.
    sign = -1 if high_is_bad or scale.output != "points" else 1
    if isinstance(source, Scorecard):
        cost = sign * weight
        if source.uses_codes:
            cost = abs(weight) * (1 if source.algorithm == "pointsBelow" else -1)
        return FactorGroup(
            part, [_of_characteristic(c, source) for c in source.characteristics], cost
        )
    points_per_unit = 1.0
    if scale.factor and (
        scale.output == "log_odds" or (part.log_odds and scale.output != "points")
    ):
        points_per_unit = -scale.factor
        sign = -1 if high_is_bad else 1
    unit = points_per_unit * weight
    credit = credit_for(source) if isinstance(source, Forest) else None
    if credit is not None:
        factors = _of_fields(credit.sources, inputs)
    else:
        assert isinstance(source, Regression)
        factors = _of_terms(source, inputs, unit)
    inverted = sign < 0 and not high_is_bad
    return FactorGroup(part, factors, sign, unit, 0, inverted, points_per_unit, credit)


def _of_characteristic(characteristic: CardCharacteristic, card: Scorecard) -> Factor:
    fields = tuple(sorted(characteristic.inputs))
    plain = fields[0] if len(fields) == 1 else characteristic.name or ", ".join(fields)
    plain = plain or f"line {characteristic.line}"
    attributes = characteristic.attributes
    if steps := characteristic.steps:
        attributes = [attributes[at] for at in {*steps.results, int(steps.missing)} if at >= 0]
    earned = [{a.points} if a.formula is None else a.formula.outcomes() for a in attributes]
    return Factor(
        (characteristic.name if card.uses_codes else None) or plain,
        fields,
        _limits(earned, 1.0),
        characteristic,
        [attribute.code or plain for attribute in characteristic.attributes],
    )


def _of_fields(sources: Sequence[frozenset[str]], inputs: Sequence[str]) -> list[Factor]:
    """A factor for each input, which has an equal share of each line that depends on it."""
    shares: dict[str, list[tuple[int, float]]] = {name: [] for name in inputs}
    for line, names in enumerate(sources):
        for name in names:
            shares[name].append((line, 1 / len(names)))
    return [Factor(name, (name,), None, None, [name], own) for name, own in shares.items() if own]


def _of_terms(regression: Regression, inputs: Sequence[str], unit: float) -> list[Factor]:
    """A term that holds an earlier model's prediction is explained by that model's factors."""
    terms = regression.terms
    factors = _of_fields([frozenset() if term.chained else term.inputs for term in terms], inputs)
    for factor in factors:
        if len(factor.shares) == 1:
            ((line, share),) = factor.shares
            factor.limits = _limits([terms[line].outcomes()], share * unit)
    return factors


def _limits(earned: Sequence[set[float] | None], unit: float) -> Bounds | None:
    if None in earned:
        return None
    points = [unit * p for values in earned for p in values or () if math.isfinite(p)]
    return (min(points), max(points)) if points else None


def _name_uniquely(factor_groups: Sequence[FactorGroup]) -> None:
    factors = [(group.part.segment, f) for group in factor_groups for f in group.factors]
    uses = Counter((segment, factor.name) for segment, factor in factors)
    for segment, factor in factors:
        if uses[segment, factor.name] > 1 and factor.characteristic:
            factor.name = factor.characteristic.name or factor.name
    uses_of_name = Counter(factor.name for _, factor in factors)
    taken: set[str] = set()
    for segment, factor in factors:
        if uses_of_name[factor.name] > 1 and segment is not None:
            factor.name = f"{segment}/{factor.name}"
        name = factor.name
        copy = 1
        while factor.name in taken:
            copy += 1
            factor.name = f"{name} ({copy})"
        taken.add(factor.name)
