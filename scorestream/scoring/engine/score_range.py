"""The scores that a model can give, worked out from the file and not from applicants."""

import math
from collections.abc import Callable, Mapping

from scorestream.pmml.additive import Bounds, Source, bounds
from scorestream.pmml.models.forest import Forest
from scorestream.pmml.models.regression import Regression
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.factors import Factor

UNBOUNDED = (-math.inf, math.inf)


def score_range(engine: CompiledModel) -> Bounds | None:
    """Return limits on the score. Characteristics on one field may not reach them together."""
    low, high = _scores(engine, lambda factor: factor.limits or UNBOUNDED, lambda f: f.bounds)
    return (low, high) if math.isfinite(low) and math.isfinite(high) else None


def baseline_scores(engine: CompiledModel, baselines: Mapping[str, float]) -> Bounds:
    """Return the lowest and highest score of an applicant who is at every baseline."""

    def of_factor(factor: Factor) -> Bounds:
        value = baselines.get(factor.name)
        return factor.limits or UNBOUNDED if value is None else (value, value)

    factor_groups = {group.part.source: group for group in engine.factor_groups}

    def of_forest(forest: Forest) -> Bounds:
        group = factor_groups.get(forest)
        if group is None or group.credit is None or group.factors[0].name not in baselines:
            return forest.bounds
        points = sum(baselines[factor.name] for factor in group.factors)
        total = group.credit.mean + points / (group.unit or 1)
        return total, total

    return _scores(engine, of_factor, of_forest)


def _scores(
    engine: CompiledModel,
    of_factor: Callable[[Factor], Bounds],
    of_forest: Callable[[Forest], Bounds],
) -> Bounds:
    factor_groups = {group.part.source: group for group in engine.factor_groups}

    def of_source(source: Source) -> Bounds:
        if isinstance(source, Forest):
            return of_forest(source)
        if engine.non_additive_element:
            return UNBOUNDED
        low = high = source.initial if isinstance(source, Scorecard) else _constant(source)
        for factor in factor_groups[source].factors if source in factor_groups else ():
            ends = [end / (factor_groups[source].unit or 1) for end in of_factor(factor)]
            low += min(ends)
            high += max(ends)
        return low, high

    return engine.scores_between(bounds(engine.subject, of_source))


def _constant(regression: Regression) -> float:
    constants = [term.outcomes() for term in regression.terms if not term.inputs]
    return regression.intercept + sum(min(values) for values in constants if values)
