"""A model as a sum of parts, which is what reasons and score ranges are worked out from."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scorestream.pmml.expressions import Expression
from scorestream.pmml.models.base import Predictor
from scorestream.pmml.models.regression import Regression, Term
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.models.segmentation import CHOICES, Segmentation
from scorestream.pmml.models.trees import Forest
from scorestream.pmml.outputs import Either, Predicted

Bounds = tuple[float, float]
Source = Scorecard | Regression | Forest


class Part(NamedTuple):
    """A scorecard, a regression's own terms or a set of trees, within the whole."""

    source: Source
    weight: float
    """What the prediction, or its log-odds, gains for each unit of the part's sum."""
    log_odds: bool
    segment: str | None


class NotAdditive(Exception):
    """The prediction is no steady function of a sum. The argument says where."""


def alternatives(model: Predictor) -> list[list[Part]]:
    """Return the parts, in groups of which each row meets one. Raises NotAdditive."""
    return _Walk().visit(model, 1.0, False, None)


def upstream(term: Term) -> list[Predictor]:
    """Return the models whose prediction is all that a term multiplies, if there are any."""
    if len(term.factors) > 1 or term.exponent != 1:
        return []
    return _predictors(term.factors[0])


def bounds(model: Predictor, of_source: Callable[[Source], Bounds]) -> Bounds:
    """Return limits on a prediction, given limits on the sum of each source's own parts."""
    known: dict[Predictor, Bounds] = {}

    def visit(model: Predictor) -> Bounds:
        if model not in known:
            ends = model.finish(np.array(combined(model)))
            known[model] = float(ends.min()), float(ends.max())
        return known[model]

    def combined(model: Predictor) -> Bounds:
        if isinstance(model, Segmentation):
            return _segment_bounds(model, visit)
        assert isinstance(model, Source)
        low, high = of_source(model)
        for term in model.terms if isinstance(model, Regression) else ():
            if ends := [term.coefficient * e for inner in upstream(term) for e in visit(inner)]:
                low, high = low + min(ends), high + max(ends)
        return low, high

    with np.errstate(all="ignore"):
        return visit(model)


def _segment_bounds(model: Segmentation, visit: Callable[[Predictor], Bounds]) -> Bounds:
    limits = []
    for segment in model.deciding:
        low, high = visit(segment.model)
        limits.append((1 - high, 1 - low) if model.reverses(segment) else (low, high))
    averaged = model.method in ("average", "weightedAverage")
    if model.method in CHOICES or (averaged and not all(s.always for s in model.segments)):
        return min(low for low, _ in limits), max(high for _, high in limits)
    least = most = 0.0
    for segment, (low, high) in zip(model.segments, limits, strict=True):
        least += model.share(segment) * (low if segment.always else min(low, 0))
        most += model.share(segment) * (high if segment.always else max(high, 0))
    return least, most


def _predictors(expression: Expression) -> list[Predictor]:
    origin = expression.origin
    if isinstance(origin, Either):
        found = [_predictors(field) for field in origin.fields]
        return [model for models in found for model in models] if all(found) else []
    return [origin.model] if isinstance(origin, Predicted) else []


class _Walk:
    def __init__(self) -> None:
        self._seen: set[Predictor] = set()

    def visit(
        self, model: Predictor, weight: float, log_odds: bool, segment: str | None
    ) -> list[list[Part]]:
        if model in self._seen or (isinstance(model, Forest) and model.chained):
            raise NotAdditive(model.place)
        self._seen.add(model)
        if model.target:
            # A scorecard's reasons are in its own points, whatever its Target makes of the sum.
            factor = model.target.factor
            weight *= math.copysign(1, factor) if isinstance(model, Scorecard) else factor
        if isinstance(model, Segmentation):
            return self._segments(model, weight, log_odds, segment)
        if isinstance(model, Regression):
            return [self._regression(model, weight, log_odds, segment)]
        assert isinstance(model, Source)
        return [[Part(model, weight, log_odds, segment)]]

    def _segments(
        self, model: Segmentation, weight: float, log_odds: bool, outer: str | None
    ) -> list[list[Part]]:
        groups = []
        for segment in model.deciding:
            name = outer
            if len(model.deciding) > 1:
                name = segment.name if outer is None else f"{outer}/{segment.name}"
            share = -model.share(segment) if model.reverses(segment) else model.share(segment)
            groups += self.visit(segment.model, weight * share, log_odds, name)
        if model.method == "selectFirst" or len(model.deciding) == 1:
            return groups
        if model.method == "modelChain":
            if sum(not segment.always for segment in model.deciding) < len(model.deciding):
                raise NotAdditive(model.place)
            return groups
        return [_summed(groups, log_odds, model)]

    def _regression(
        self, model: Regression, weight: float, log_odds: bool, segment: str | None
    ) -> list[Part]:
        if model.logistic:
            if log_odds:
                raise NotAdditive(model.place)
            weight, log_odds = math.copysign(1, weight), True
        groups = [[Part(model, weight, log_odds, segment)]]
        for term in model.terms:
            if term.chained and not upstream(term):
                raise NotAdditive(model.place)
            for inner in upstream(term):
                groups += self.visit(inner, weight * term.coefficient, log_odds, segment)
        if sum(bool(term.inputs) for term in model.terms) == 1:
            return [part for group in groups for part in group]
        return _summed(groups, log_odds, model)


def _summed(groups: list[list[Part]], log_odds: bool, model: Predictor) -> list[Part]:
    parts = [part for group in groups for part in group]
    if any(part.log_odds != log_odds for part in parts):
        raise NotAdditive(model.place)
    return parts
