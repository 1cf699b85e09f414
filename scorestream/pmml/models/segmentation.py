"""The MiningModel element: models that are chosen between, chained, summed or averaged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scorestream.pmml.evaluation import EvaluationContext, Fault
from scorestream.pmml.models.base import Predictor
from scorestream.pmml.predicates import Always, Predicate
from scorestream.pmml.values import Column, Mask
from scorestream.pmml.xml import Element, refuse

CHOICES = ("selectFirst", "modelChain")
METHODS = (*CHOICES, "sum", "weightedSum", "average", "weightedAverage")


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

    def __init__(self, element: Element, method: str, segments: Sequence[Segment]) -> None:
        super().__init__(element)
        self.method, self.segments = method, segments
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
        if self.classes and method in ("sum", "weightedSum"):
            raise refuse(element, "probabilities cannot be summed")
        tested = frozenset().union(*(segment.predicate.inputs for segment in segments))
        self.inputs = tested.union(*(segment.model.inputs for segment in segments))
        self._fault = Fault(
            "no_matching_segment",
            min(tested) if len(tested) == 1 else None,
            f"the model has no segment for this value of {', '.join(sorted(tested))}",
        )

    def combine(self, scope: EvaluationContext) -> Column:
        total, weights = scope.constant(0.0), scope.constant(0.0)
        unmatched = np.ones(scope.size, bool)
        for segment in self.segments:
            open_rows: Mask | bool = unmatched if self.method == "selectFirst" else True
            chosen = (segment.predicate.evaluate(scope, open_rows) == 1) & open_rows
            if not chosen.any():
                continue
            values = scope.within(chosen, segment.model.predict)
            if self.reverses(segment):
                values = 1 - values
            if self.method in CHOICES:
                np.copyto(total, values, where=chosen)
            else:
                np.add(total, segment.weight * values, out=total, where=chosen)
                weights += segment.weight * chosen
            unmatched = unmatched & ~chosen
        scope.fail(unmatched, self._fault)
        return total / weights if self.method in ("average", "weightedAverage") else total

    def reverses(self, segment: Segment) -> bool:
        """Whether the segment gives the probability of this model's second class."""
        return bool(self.classes) and segment.model.classes == self.classes[::-1]

    def share(self, segment: Segment) -> float:
        """What a segment's prediction is multiplied by when every segment applies."""
        if self.method not in ("average", "weightedAverage"):
            return segment.weight
        return segment.weight / (sum(other.weight for other in self.segments) or 1.0)
