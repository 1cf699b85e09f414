"""What all kinds of model have in common."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from scorestream.pmml import xml
from scorestream.pmml.evaluation import EvaluationContext
from scorestream.pmml.expressions import Field
from scorestream.pmml.functions import round_half_up
from scorestream.pmml.values import Column
from scorestream.pmml.xml import Children, Element

SHARED_ELEMENTS = ("MiningSchema", "Output", "Targets", "LocalTransformations", "ModelVerification")

_CASTS: dict[str, Callable[[Column], Column]] = {
    "round": round_half_up,
    "ceiling": np.ceil,
    "floor": np.floor,
}


@dataclass(frozen=True)
class Target:
    """The last step of a regression: clamp, rescale, then cast."""

    low: float
    high: float
    factor: float
    constant: float
    cast: str | None

    def apply(self, values: Column) -> Column:
        values = np.clip(values, self.low, self.high) * self.factor + self.constant
        return _CASTS[self.cast](values) if self.cast else values


class Predictor:
    """A model element. It predicts a number, or the probability of the first of two classes."""

    def __init__(self, element: Element) -> None:
        self.place = f"{xml.tag(element)} at line {xml.line(element)}"
        self.classes: tuple[str, ...] = ()
        self.inputs: frozenset[str] = frozenset()
        self.target: Target | None = None
        self.outputs: dict[str, Field] = {}
        """The Output fields that a caller gets."""
        self.offered: dict[str, Field] = {}
        """The Output fields that a later model of a chain may use."""
        self.single = element.get("mathContext", element.get("x-mathContext")) == "float"

    def predict(self, scope: EvaluationContext) -> Column:
        """Return the prediction for each row, and record faults and traces in the scope."""
        values = self.finish(self.combine(scope))
        scope.keep(self, values)
        return values

    def combine(self, scope: EvaluationContext) -> Column:
        """Return the sum of the model's parts."""
        raise NotImplementedError

    def finish(self, total: Column) -> Column:
        """Return the prediction for a sum. It rises or falls steadily with the sum."""
        return self.target.apply(total) if self.target else total


def read_target(targets: Element) -> Target | None:
    """Return what a Targets element does to a prediction."""
    element = Children(targets, "Target").optional("Target")
    if element is None:
        return None
    return Target(
        xml.limit(element, "min", -math.inf),
        xml.limit(element, "max", math.inf),
        xml.number(element, "rescaleFactor", 1.0),
        xml.number(element, "rescaleConstant", 0.0),
        xml.choice(element, "castInteger", _CASTS) if "castInteger" in element.attrib else None,
    )
