"""Output fields. They are computed only if a later model or a caller asks for them."""

from collections.abc import Iterable, Sequence

import numpy as np

from scorestream.pmml import xml
from scorestream.pmml.evaluation import EvaluationContext, Needed
from scorestream.pmml.expression_parser import EXPRESSIONS, as_declared, read_typed
from scorestream.pmml.expressions import Derived, Expression, Field
from scorestream.pmml.models.base import Predictor
from scorestream.pmml.symbols import SymbolTable
from scorestream.pmml.values import Column, to_literal
from scorestream.pmml.xml import Children, Element, PmmlError, refuse

_FEATURES = (
    "predictedValue",
    "predictedDisplayValue",
    "probability",
    "reasonCode",
    "transformedValue",
    "decision",
)


class Predicted(Expression):
    """A model's prediction: its number, or the probability of its first class."""

    def __init__(self, model: Predictor) -> None:
        super().__init__("float" if model.single else "double")
        self.model, self.inputs, self.chained = model, model.inputs, True

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        return scope.prediction(self.model)[0]


class _OfClasses(Expression):
    """The likelier class's label or, given no labels, the probability of one class or of it."""

    def __init__(self, model: Predictor, labels: Sequence[float], position: int | None) -> None:
        self._first = Predicted(model)
        super().__init__("string" if labels else "double", self._first)
        self._labels, self._position = labels, position

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        first = self._first.evaluate(scope, needed)
        is_first = first >= 0.5 if self._position is None else self._position == 0
        if self._labels:
            return np.where(is_first, self._labels[0], self._labels[1])
        return np.where(is_first, first, 1 - first)


class _ReasonCode(Expression):
    def __init__(self, element: Element) -> None:
        super().__init__("string")
        self._rank = int(xml.number(element, "rank", 1))
        if self._rank < 1:
            raise refuse(element, "rank starts at 1")
        self.ranked = True

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        assert scope.reason_codes
        return scope.reason_codes(self._rank)


class _WhereRun(Expression):
    """An output that is missing in the rows for which its model did not run."""

    def __init__(self, model: Predictor, expression: Expression) -> None:
        super().__init__(expression.type, expression)
        self._model, self._expression = model, expression

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        ran = scope.prediction(self._model)[1]
        return np.where(ran, self._expression.evaluate(scope, ran & needed), np.nan)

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

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        result = scope.constant(np.nan)
        for field in self.fields:
            values = field.evaluate(scope, needed)
            np.copyto(result, values, where=~np.isnan(values))
        return result


def as_input(name: str, outputs: Iterable[dict[str, Field]]) -> Field:
    """Return an output of earlier segments as the input of a later one."""
    field = _either(name, outputs)
    if field.ranked:
        raise PmmlError(f'OutputField "{name}": a reason code as an input is not implemented')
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
        field = Derived(name, _WhereRun(model, _read_output(element, model, names)))
        names.fields[name] = model.offered[name] = field
        if xml.flag(element, "isFinalResult", True):
            model.outputs[name] = field


def predicted_value(model: Predictor, names: SymbolTable) -> Expression:
    """Return a model's number, or its likelier class."""
    if not model.classes:
        return Predicted(model)
    return _OfClasses(model, [names.strings.code(label) for label in model.classes], None)


def class_position(classes: Sequence[str], label: str) -> int | None:
    """Return which class a label means, so that 1.0 is 1 and TRUE is true."""
    if label in classes:
        return classes.index(label)
    for data_type in ("double", "boolean"):
        values = [to_literal(name, data_type) for name in classes]
        if None not in values and (value := to_literal(label, data_type)) in values:
            return values.index(value)
    return None


def _read_output(element: Element, model: Predictor, names: SymbolTable) -> Expression:
    feature = xml.choice(element, "feature", _FEATURES, "predictedValue")
    if feature in ("transformedValue", "decision"):
        children = Children(element, *EXPRESSIONS, "Decisions", "Value")
        return read_typed(element, children.one(*EXPRESSIONS), names)
    if (segment_id := element.get("segmentId")) is not None:
        segments = {segment.name: segment.model for segment in getattr(model, "segments", ())}
        if segment_id not in segments or feature == "reasonCode":
            raise refuse(element, f'{feature} of segmentId="{segment_id}" is not implemented')
        model = segments[segment_id]
    if feature == "reasonCode":
        return _ReasonCode(element)
    if feature != "probability":
        return as_declared(element, predicted_value(model, names))
    label = element.get("value")
    position = None if label is None else class_position(model.classes, label)
    if not model.classes or (label is not None and position is None):
        raise refuse(element, "it asks for the probability of a class that the model does not have")
    return as_declared(element, _OfClasses(model, (), position))
