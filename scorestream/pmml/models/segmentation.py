"""The MiningModel element: models that are chosen between, chained, summed, averaged or polled."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scorestream.pmml.evaluation import EvaluationContext, Fault, Prediction
from scorestream.pmml.models.base import Combined, Predictor
from scorestream.pmml.models.pooling import CHOICES, SUMS, Pooling
from scorestream.pmml.native.registers import Number, Variable
from scorestream.pmml.predicates import Always, Predicate
from scorestream.pmml.xml import Element, refuse


class Segment(NamedTuple):
    """A model, and the rows that it is for."""

    name: str
    predicate: Predicate
    model: Predictor
    weight: float

    @property
    def always(self) -> bool:
        return isinstance(self.predicate, Always) and self.predicate.holds


class Segmentation(Predictor):
    """Combines the predictions of its segments."""

    def __init__(self, element: Element, pooling: Pooling, segments: Sequence[Segment]) -> None:
        super().__init__(element)
        self.pooling = pooling
        self.method = method = pooling.method
        self.segments = segments
        always = [position for position, segment in enumerate(segments) if segment.always]
        self.deciding = segments
        """The segments whose prediction can become, or be part of, this model's."""
        if always and method == "modelChain":
            self.deciding = segments[always[-1] :]
        elif always and method == "selectFirst":
            self.deciding = segments[: always[0] + 1]
        self.classes = self.deciding[0].model.classes
        if any(set(segment.model.classes) != set(self.classes) for segment in self.deciding):
            raise refuse(element, "its segments do not predict the same thing")
        if self.classes and method in SUMS:
            raise refuse(element, "probabilities cannot be summed")
        if pooling.votes and not self.classes:
            raise refuse(element, "only classifiers can vote")
        tested = frozenset().union(*(segment.predicate.inputs for segment in segments))
        self.inputs = tested.union(*(segment.model.inputs for segment in segments))
        self._fault = Fault(
            "no_matching_segment",
            min(tested) if len(tested) == 1 else None,
            f"the model has no segment for this value of {', '.join(sorted(tested))}",
        )

    def combine(self, context: EvaluationContext) -> Combined:
        if self.method in CHOICES:
            value, vote = (Variable(context.code.number(math.nan)) for _ in range(2))
            for _, prediction in self._predictions(context, value, vote):
                value.value = prediction.value
                vote.value = prediction.vote
            return Combined(value.value, vote.value)
        total, present, absent = (Variable(context.code.number(0)) for _ in range(3))
        for segment, prediction in self._predictions(context, total, present, absent):
            given = prediction.vote if self.pooling.votes else prediction.value
            abstains = given.is_missing() & self.pooling.allows_abstention
            total.value += abstains.choose(0.0, segment.weight * given)
            present.value += abstains.choose(0.0, segment.weight)
            absent.value += abstains.choose(segment.weight, 0.0)
        if self.pooling.allows_abstention:
            pooled = self.pooling.without_abstainers(total.value, present.value, absent.value)
            return Combined(pooled)
        return Combined(total.value / present.value if self.pooling.averages else total.value)

    def _predictions(
        self, context: EvaluationContext, *variables: Variable[Number]
    ) -> Iterator[tuple[Segment, Prediction]]:
        """Yield within each segment's branch, where the caller may change these variables."""
        may_abstain = context.may_abstain
        unmatched = context.code.flag(True)
        for segment in self.segments:
            is_open = unmatched if self.method == "selectFirst" else context.code.flag(True)
            chosen = is_open
            if not segment.always:
                chosen &= segment.predicate.emit(context, is_open).equals(1)
            with context.when(chosen, *variables):
                context.may_abstain = may_abstain or self.pooling.allows_abstention
                prediction = segment.model.emit(context)
                context.may_abstain = may_abstain
                if self.reverses(segment):
                    prediction = prediction._replace(
                        value=1 - prediction.value, vote=1 - prediction.vote
                    )
                yield segment, prediction
            unmatched &= ~chosen
        context.fail_to_predict(unmatched, self._fault)

    def reverses(self, segment: Segment) -> bool:
        """Whether the segment gives the probability of this model's second class."""
        return bool(self.classes) and segment.model.classes == self.classes[::-1]

    def share(self, segment: Segment) -> float:
        """What a segment's prediction is multiplied by when every segment applies."""
        if not self.pooling.averages:
            return segment.weight
        return segment.weight / (sum(other.weight for other in self.segments) or 1.0)


def all_models(model: Predictor) -> Iterator[Predictor]:
    """Yield a model and every model within it."""
    yield model
    for segment in model.segments if isinstance(model, Segmentation) else ():
        yield from all_models(segment.model)
