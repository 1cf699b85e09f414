"""A model as a sum of parts, which is what reasons and score ranges are worked out from."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scorestream.pmml.evaluation import EvaluationContext, Needed
from scorestream.pmml.expressions import Constant, Expression
from scorestream.pmml.functions import FUNCTIONS, Call
from scorestream.pmml.models.base import Predictor
from scorestream.pmml.models.forest import Forest
from scorestream.pmml.models.pooling import CHOICES
from scorestream.pmml.models.regression import Regression, Term
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.models.segmentation import Segmentation
from scorestream.pmml.native.maths import logistic
from scorestream.pmml.native.registers import Number
from scorestream.pmml.outputs import Either, Predicted

Bounds = tuple[float, float]
Source = Scorecard | Regression | Forest


class AppliedLink(NamedTuple):
    """A link function that stands between some parts and the prediction."""

    name: str
    """A key of LINKS."""
    argument: Expression
    weight: float
    """What the prediction gains for each unit of the function's result."""


class Part(NamedTuple):
    """A scorecard, a regression's own terms or a set of trees, within the whole."""

    source: Source
    weight: float
    """What the prediction gains for each unit of the part's sum. Behind a link, it is what the
    link's argument gains, in the direction that raises the prediction."""
    link: AppliedLink | None
    segment: str | None

    @property
    def log_odds(self) -> bool:
        """Whether it adds to the log-odds of the prediction."""
        return self.link is not None and self.link.name == "logit"


class NotAdditive(Exception):
    """The prediction is no steady function of a sum. The argument says where."""


class _Feed(NamedTuple):
    """`slope * prediction + offset`, of an earlier model's prediction, or the logistic of that."""

    models: list[Predictor]
    """Of which one runs for each row."""
    slope: float = 1.0
    offset: float = 0.0
    log_odds: Expression | None = None
    """What the logistic function is given, if there is one."""
    is_direct: bool = False
    """Whether it is the prediction itself."""


class _Total(Expression):
    """A regression's sum, before its link function."""

    def __init__(self, model: Regression) -> None:
        super().__init__("double")
        self._model = model

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        return context.prediction(self._model).total


def alternatives(model: Predictor, through_formulas: bool) -> list[list[Part]]:
    """Return the alternatives, of which each row meets one, as their parts. Raises NotAdditive.

    `through_formulas` follows a prediction through an Output field's linear or logistic formula.
    """
    return _Walk(through_formulas).visit(model, 1.0, None, None)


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
            if feed := _feed(term):
                ends = np.array([end for inner in feed.models for end in visit(inner)])
                ends = ends * feed.slope + feed.offset
                ends = term.coefficient * (logistic(ends) if feed.log_odds else ends)
                low += ends.min()
                high += ends.max()
        return low, high

    with np.errstate(all="ignore"):
        return visit(model)


def _segment_bounds(model: Segmentation, visit: Callable[[Predictor], Bounds]) -> Bounds:
    limits = []
    for segment in model.deciding:
        low, high = visit(segment.model)
        limits.append((1 - high, 1 - low) if model.reverses(segment) else (low, high))
    steady = [segment.always and not model.pooling.allows_abstention for segment in model.segments]
    if model.pooling.votes:
        return 0.0, 1.0
    if model.method in CHOICES or (model.pooling.averages and not all(steady)):
        return min(low for low, _ in limits), max(high for _, high in limits)
    least = most = 0.0
    for segment, always, (low, high) in zip(model.segments, steady, limits, strict=True):
        least += model.share(segment) * (low if always else min(low, 0))
        most += model.share(segment) * (high if always else max(high, 0))
    return least, most


def _feed(term: Term) -> _Feed | None:
    """Return how the one value that a term multiplies comes from an earlier model, if it does."""
    if len(term.factors) > 1 or term.exponent != 1 or not term.chained:
        return None
    return _linear(term.factors[0]) or _logistic(term.factors[0])


def _linear(expression: Expression) -> _Feed | None:
    if models := _predictors(expression):
        return _Feed(models, is_direct=True)
    for name in "+-*/":
        match _arguments(expression, name):
            case [Constant(value=number), other] if name != "/" and (feed := _linear(other)):
                slope, offset = {"+": (1, number), "-": (-1, number), "*": (number, 0)}[name]
            case [other, Constant(value=number)] if number and (feed := _linear(other)):
                steps = {"+": (1, number), "-": (1, -number), "*": (number, 0)}
                slope, offset = steps.get(name, (1 / number, 0))
            case _:
                continue
        return _Feed(feed.models, feed.slope * slope, feed.offset * slope + offset)
    return None


def _logistic(expression: Expression) -> _Feed | None:
    """Recognise 1 / (1 + exp(x)), where x is linear in a prediction."""
    match _arguments(expression, "/"):
        case [Constant(value=1), divisor]:
            match _arguments(divisor, "+"):
                case [Constant(value=1), power] | [power, Constant(value=1)]:
                    exponents = _arguments(power, "exp")
                    if exponents and (feed := _linear(exponents[0])):
                        log_odds = Term(-1.0, exponents, 1.0)
                        return _Feed(feed.models, -feed.slope, -feed.offset, log_odds)
    return None


def _arguments(expression: Expression, function: str) -> list[Expression]:
    """Return the arguments of a call of this function, and none for anything else."""
    call = expression.origin
    if isinstance(call, Call) and call.function is FUNCTIONS[function]:
        return [argument.origin for argument in call.operands]
    return []


def _predictors(expression: Expression) -> list[Predictor]:
    origin = expression.origin
    if isinstance(origin, Either):
        found = [_predictors(field) for field in origin.fields]
        return [model for models in found for model in models] if all(found) else []
    return [origin.model] if isinstance(origin, Predicted) else []


class _Walk:
    def __init__(self, through_formulas: bool) -> None:
        self._through_formulas = through_formulas
        self._seen: set[Predictor] = set()

    def visit(
        self, model: Predictor, weight: float, link: AppliedLink | None, segment: str | None
    ) -> list[list[Part]]:
        if model in self._seen or (isinstance(model, Forest) and model.chained):
            raise NotAdditive(model.place)
        self._seen.add(model)
        if model.target:
            # A scorecard's reasons are in its own points, whatever its Target makes of the sum.
            factor = model.target.factor
            weight *= math.copysign(1, factor) if isinstance(model, Scorecard) else factor
        if isinstance(model, Segmentation):
            return self._segments(model, weight, link, segment)
        if isinstance(model, Regression):
            return [self._regression(model, weight, link, segment)]
        assert isinstance(model, Source)
        return [[Part(model, weight, link, segment)]]

    def _segments(
        self, model: Segmentation, weight: float, link: AppliedLink | None, outer: str | None
    ) -> list[list[Part]]:
        if model.pooling.votes or model.pooling.allows_abstention:
            raise NotAdditive(model.place)
        groups = []
        for segment in model.deciding:
            name = outer
            if len(model.deciding) > 1:
                name = segment.name if outer is None else f"{outer}/{segment.name}"
            share = -model.share(segment) if model.reverses(segment) else model.share(segment)
            groups += self.visit(segment.model, weight * share, link, name)
        if model.method == "selectFirst" or len(model.deciding) == 1:
            return groups
        if model.method == "modelChain":
            if any(segment.always for segment in model.deciding):
                raise NotAdditive(model.place)
            return groups
        return [_summed(groups, link, model)]

    def _regression(
        self, model: Regression, weight: float, link: AppliedLink | None, segment: str | None
    ) -> list[Part]:
        if model.link != "identity":
            if link is not None:
                raise NotAdditive(model.place)
            link = AppliedLink(model.link, _Total(model), weight)
            weight = math.copysign(1, weight)
        groups = [[Part(model, weight, link, segment)]]
        for term in (term for term in model.terms if term.chained):
            feed = _feed(term)
            if feed is None or not (feed.is_direct or self._through_formulas):
                raise NotAdditive(model.place)
            inner_weight = weight * term.coefficient
            inner_link = link
            if feed.log_odds is not None:
                if link is not None:
                    raise NotAdditive(model.place)
                inner_link = AppliedLink("logit", feed.log_odds, inner_weight)
                inner_weight = math.copysign(1, inner_weight)
            for inner in feed.models:
                groups += self.visit(inner, inner_weight * feed.slope, inner_link, segment)
        if sum(bool(term.inputs) for term in model.terms) == 1:
            return [part for group in groups for part in group]
        return _summed(groups, link, model)


def _summed(groups: list[list[Part]], link: AppliedLink | None, model: Predictor) -> list[Part]:
    parts = [part for group in groups for part in group]
    if any(part.link is not link for part in parts):
        raise NotAdditive(model.place)
    return parts
