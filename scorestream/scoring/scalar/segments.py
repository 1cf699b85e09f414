"""One application through a segmented scorecard: choose its segment, and use that card's tables."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from scorestream.pmml.document import Document
from scorestream.pmml.evaluation import EvaluationContext
from scorestream.pmml.expressions import Input
from scorestream.pmml.inputs import InputField
from scorestream.pmml.models.base import Predictor
from scorestream.pmml.models.segmentation import Segmentation
from scorestream.pmml.step_functions import Steps, probes
from scorestream.pmml.values import Strings
from scorestream.scoring.inputs.records import Record
from scorestream.scoring.results import Result
from scorestream.scoring.scalar.lookup import Completer, RowFunction, Step, undecided

_REMEMBERED = 10_000


def segmented(
    model: Segmentation,
    document: Document,
    completer: Completer,
    compile_segment: Callable[[Predictor], RowFunction],
) -> RowFunction:
    """Return the function for a model that takes the first segment whose test of inputs holds."""
    literals: dict[InputField, set[float]] = {}
    for test in (test for segment in model.segments for test in segment.predicate.tests()):
        if not isinstance(test.operand, Input):
            return undecided
        literals.setdefault(test.operand.field, set()).update(test.values)
    points = {field: probes(values) for field, values in literals.items()}
    steps = [
        Step(
            field,
            document.names.strings,
            Steps.of(starts, np.arange(len(starts))),
            lambda stretch, _: (0.0, stretch),
        )
        for field, starts in points.items()
    ]
    compiled = cache(np.errstate(all="ignore")(compile_segment))

    @lru_cache(_REMEMBERED)
    def choose(*stretches: int) -> RowFunction:
        columns = {field: points[field][[at]] for field, at in zip(points, stretches, strict=True)}
        scope = EvaluationContext(1, Strings(), columns)
        holding = (s for s in model.segments if s.predicate.evaluate(scope, True)[0] == 1)
        return next((compiled(segment.model) for segment in holding), undecided)

    def score(features: Record) -> Result | None:
        try:
            # A value that its field refuses may lead to any card, and each will refuse it.
            stretches = [step.find(features[step.field.name])[1] for step in steps]
        except KeyError:
            return completer.score(score, features)
        return choose(*stretches)(features)

    return score
