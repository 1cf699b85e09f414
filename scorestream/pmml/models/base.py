"""What all kinds of model have in common."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from scorestream.pmml import xml
from scorestream.pmml.evaluation import EvaluationContext, Prediction
from scorestream.pmml.expressions import Field
from scorestream.pmml.native import maths
from scorestream.pmml.native.maths import Real
from scorestream.pmml.native.registers import Number
from scorestream.pmml.xml import Children, Element

SHARED_ELEMENTS = ("MiningSchema", "Output", "Targets", "LocalTransformations", "ModelVerification")

_CASTS = ("round", "ceiling", "floor")


@dataclass(frozen=True)
class TargetTransform:
    """The last step of a regression: clamp, rescale, then cast."""

    low: float
    high: float
    factor: float
    constant: float
    cast: str | None

    def apply(self, values: Real) -> Real:
        values = maths.clip(values, self.low, self.high) * self.factor + self.constant
        if self.cast == "round":
            return maths.round_half_up(values)
        if self.cast is not None:
            return maths.ceil(values) if self.cast == "ceiling" else maths.floor(values)
        return values


class Combined(NamedTuple):
    """The sum of a model's parts."""

    total: Number
    vote: Number | None = None
    """Which class it predicts, if that need not be the likelier one. See `Prediction`."""


class Predictor:
    """A model element. It predicts a number, or the probability of the first of two classes."""

    def __init__(self, element: Element) -> None:
        self.place = f"{xml.tag(element)} at line {xml.line(element)}"
        self.classes: tuple[str, ...] = ()
        self.inputs: frozenset[str] = frozenset()
        self.target: TargetTransform | None = None
        self.outputs: dict[str, Field] = {}
        """The Output fields that a caller gets."""
        self.offered: dict[str, Field] = {}
        """The Output fields that a later model of a chain may use."""
        self.single = element.get("mathContext", element.get("x-mathContext")) == "float"

    def emit(self, context: EvaluationContext) -> Prediction:
        """Add the code that makes the prediction, with its faults and traces."""
        total, vote = self.combine(context)
        value = self.finish(total)
        if vote is None:
            vote = likelier_class(value) if self.classes else context.code.number(math.nan)
        prediction = Prediction(context.code.flag(True), value, total, vote)
        context.keep(self, prediction)
        return prediction

    def combine(self, context: EvaluationContext) -> Combined:
        """Emit the sum of the model's parts."""
        raise NotImplementedError

    def finish(self, total: Real) -> Real:
        """Return the prediction for a sum. It rises or falls steadily with the sum."""
        return self.target.apply(total) if self.target else total


def likelier_class(probability: Number) -> Number:
    """Emit the vote that goes with a probability of the first class."""
    return probability.is_missing().choose(math.nan, (probability >= 0.5).to_number())


def read_target(targets: Element) -> TargetTransform | None:
    """Return what a Targets element does to a prediction."""
    element = Children(targets, "Target").optional("Target")
    if element is None:
        return None
    return TargetTransform(
        xml.limit(element, "min", -math.inf),
        xml.limit(element, "max", math.inf),
        xml.number(element, "rescaleFactor", 1.0),
        xml.number(element, "rescaleConstant", 0.0),
        xml.choice(element, "castInteger", _CASTS) if "castInteger" in element.attrib else None,
    )
