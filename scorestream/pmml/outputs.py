"""Output fields. They are computed only if a later model or a caller asks for them."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

from scorestream.pmml import xml
from scorestream.pmml.classes import class_position
from scorestream.pmml.evaluation import EvaluationContext, Needed
from scorestream.pmml.expression_parser import EXPRESSIONS, as_declared, read_typed
from scorestream.pmml.expressions import Derived, Expression, Field
from scorestream.pmml.models.base import Predictor
from scorestream.pmml.native.registers import Number
from scorestream.pmml.symbols import SymbolTable
from scorestream.pmml.xml import Children, Element, PmmlError, refuse, unsupported

_FEATURES = (
    "predictedValue",
    "predictedDisplayValue",
    "probability",
    "reasonCode",
    "transformedValue",
    "decision",
)
# These cannot change the prediction, so a file may have them as long as nothing reads them.
_IGNORED_FEATURES = (
    *("residual", "standardError", "standardDeviation", "warning", "report", "confidence"),
    *("confidenceIntervalLower", "confidenceIntervalUpper", "entityId", "affinity"),
)


class Predicted(Expression):
    """A model's prediction: its number, or the probability of its first class."""

    def __init__(self, model: Predictor) -> None:
        super().__init__("float" if model.single else "double")
        self.model = model
        self.inputs = model.inputs
        self.chained = True

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        return context.prediction(self.model).value


class OfClasses(Expression):
    """The predicted class's label or, given no labels, the probability of one class or of it."""

    def __init__(self, model: Predictor, labels: Sequence[float], position: int | None) -> None:
        super().__init__("string" if labels else "double", Predicted(model))
        self._model = model
        self._labels = labels
        self._position = position

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        prediction = context.prediction(self._model)
        if self._position is not None:
            return 1 - prediction.value if self._position else prediction.value
        first, second = self._labels or (prediction.value, 1 - prediction.value)
        chosen = prediction.vote.equals(1).choose(first, second)
        return prediction.vote.is_missing().choose(math.nan, chosen)


class ReasonCode(Expression):
    """The reason code of a rank."""

    def __init__(self, element: Element) -> None:
        super().__init__("string")
        self.rank = int(xml.number(element, "rank", 1))
        if self.rank < 1:
            raise refuse(element, "rank starts at 1")
        self.ranked = True

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        assert context.reason_code
        return context.reason_code(self.rank)


class WhereRun(Expression):
    """An output that is missing in the rows for which its model did not run."""

    def __init__(self, model: Predictor, expression: Expression) -> None:
        super().__init__(expression.type, expression)
        self.model = model
        self._expression = expression

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        ran = context.prediction(self.model).ran
        return ran.choose(self._expression.emit(context, ran & needed), math.nan)

    @property
    def origin(self) -> Expression:
        return self._expression.origin


class Either(Expression):
    """An output that several segments declare: that of the last one to give a value."""

    def __init__(self, fields: Sequence[Field]) -> None:
        types = {field.type for field in fields}
        if len(types) > 1 and "string" in types:
            raise PmmlError(f'the OutputField "{fields[0].name}" is a string in only some segments')
        super().__init__(types.pop() if len(types) == 1 else "double", *fields)
        self.fields = fields

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        result = context.code.number(math.nan)
        for field in self.fields:
            result = field.emit(context, needed).or_else(result)
        return result


def as_input(name: str, outputs: Iterable[dict[str, Field]]) -> Field:
    """Return an output of earlier segments as the input of a later one."""
    field = _either(name, outputs)
    if field.ranked:
        raise PmmlError(
            f'OutputField "{name}": a reason code as an input is not implemented in scorestream; '
            "test the card's inputs instead"
        )
    return field


def _either(name: str, outputs: Iterable[dict[str, Field]]) -> Field:
    fields = [declared[name] for declared in outputs if name in declared]
    return fields[0] if len(fields) == 1 else Derived(name, Either(fields))


def merge(outputs: Iterable[dict[str, Field]]) -> dict[str, Field]:
    """Return all the outputs of several segments by name."""
    declaring: dict[str, list[dict[str, Field]]] = {}
    for declared in outputs:
        for name in declared:
            declaring.setdefault(name, []).append(declared)
    return {name: _either(name, found) for name, found in declaring.items()}


def read_outputs(output: Element, model: Predictor, names: SymbolTable) -> None:
    """Give a model its Output fields, each of which may use those before it."""
    names = names.inner()
    names.fields.update(model.offered)
    for element in Children(output, "OutputField").all("OutputField"):
        name = xml.text(element, "name")
        if element.get("feature") in _IGNORED_FEATURES:
            names.fields[name] = partial(_refuse_feature, element)
            continue
        field = Derived(name, WhereRun(model, _read_output(element, model, names)))
        names.fields[name] = model.offered[name] = field
        if xml.flag(element, "isFinalResult", True):
            model.outputs[name] = field


def predicted_value(model: Predictor, names: SymbolTable) -> Expression:
    """Return a model's number, or its predicted class."""
    if not model.classes:
        return Predicted(model)
    return OfClasses(model, [names.strings.code(label) for label in model.classes], None)


def _refuse_feature(element: Element) -> Field:
    subject = f'feature="{element.get("feature")}" as the input of another field'
    raise unsupported(element, subject, "remove the fields that read it")


def _read_output(element: Element, model: Predictor, names: SymbolTable) -> Expression:
    feature = xml.choice(element, "feature", _FEATURES, "predictedValue")
    if feature in ("transformedValue", "decision"):
        children = Children(element, *EXPRESSIONS, "Decisions", "Value")
        return read_typed(element, children.one(*EXPRESSIONS), names)
    if (segment_id := element.get("segmentId")) is not None:
        segments = {segment.name: segment.model for segment in getattr(model, "segments", ())}
        if segment_id not in segments or feature == "reasonCode":
            subject = f'{feature} of segmentId="{segment_id}"'
            raise unsupported(element, subject, "declare the field in that segment's own Output")
        model = segments[segment_id]
    if feature == "reasonCode":
        return ReasonCode(element)
    if feature != "probability":
        return as_declared(element, predicted_value(model, names))
    label = element.get("value")
    position = None if label is None else class_position(model.classes, label)
    if not model.classes or (label is not None and position is None):
        raise refuse(element, "it asks for the probability of a class that the model does not have")
    return as_declared(element, OfClasses(model, (), position))
