"""A PMML Output field as the model's result, such as a calibrated probability or a score."""

from collections.abc import Iterator

import numpy as np

from scorestream.errors import ScorestreamError
from scorestream.pmml.document import PmmlDocument
from scorestream.pmml.evaluation import EvaluationContext, Prediction
from scorestream.pmml.expressions import Cast, Expression, InputReference, walk
from scorestream.pmml.models.base import Predictor, likelier_class
from scorestream.pmml.models.links import PROBABILITY_LINKS
from scorestream.pmml.models.pooling import CHOICES
from scorestream.pmml.models.regression import Regression
from scorestream.pmml.models.segmentation import Segmentation
from scorestream.pmml.native.maths import logistic
from scorestream.pmml.native.registers import Number
from scorestream.pmml.outputs import Either, OfClasses, Predicted, WhereRun
from scorestream.pmml.values import NUMERIC, Column, Strings, by_folded, fold

# The predictions at which a field is tried, to see which way it runs.
_PROBABILITIES = logistic(np.linspace(-15, 15, 601))
_NUMBERS = np.sinh(np.linspace(-10, 10, 2001))


def transforming_outputs(document: PmmlDocument) -> list[str]:
    """Return the Output fields that compute another number from the model's prediction."""
    return [
        name
        for name, field in document.model.outputs.items()
        if field.type in NUMERIC and field.chained and not field.ranked and _transforms(field)
    ]


def read_output_field(document: PmmlDocument, name: str) -> "OutputField | None":
    """Return the field that [scaling] names, or None if it names the model's own target."""
    fields = {**document.targets, **document.model.offered}
    found = name if name in fields else by_folded(fields).get(fold(name))
    if found in document.targets and found not in document.model.offered:
        return None
    usable = [n for n, f in document.model.offered.items() if f.type in NUMERIC and not f.ranked]
    if found is None or found not in usable:
        choices = ", ".join(dict.fromkeys([*usable, *document.targets])) or "it has none"
        raise ScorestreamError(
            f"model.toml [scaling]: output_field must name one of the model's numeric Output "
            f"fields, or its target ({choices}), and {name} does not"
        )
    return OutputField(found, fields[found], document)


class OutputField:
    """The field, and whether it is a steady function of one prediction, as reasons need."""

    def __init__(self, name: str, expression: Expression, document: PmmlDocument) -> None:
        self.name = name
        self.expression = expression
        self._strings = document.names.strings
        nodes = walk([expression])
        self._models = list({node.model: None for node in nodes if isinstance(node, Predicted)})
        owners = {node.model for node in nodes if isinstance(node, WhereRun)}
        self._involved: set[object] = {*owners, *self._models}
        self.subject: Predictor | None = None
        """The model whose prediction it steadily rises or falls with, if there is one."""
        self.falls = False
        self.is_probability = False
        """Whether it was found to stay between 0 and 1."""
        if not self._models or any(isinstance(node, InputReference) for node in nodes):
            return
        if set(self._models) <= set(_passing_on(document.model)):
            self._examine(document.model)
        elif len(self._models) == 1:
            self._examine(self._models[0])

    def emit_for(self, context: EvaluationContext, prediction: Number) -> Number:
        """Emit what the field would be if the subject's prediction were this."""
        supposed: dict[object, Prediction] = {
            model: context.prediction(model)._replace(
                value=prediction, vote=likelier_class(prediction)
            )
            for model in self._models
        }
        with context.supposing(supposed):
            return self.expression.emit(context, False)

    def at(self, predictions: Column) -> Column:
        """Return its values for the subject's predictions: a line for each segment that has it."""
        context = EvaluationContext([None])
        value = context.input(None)
        results = context.kernel.result_numbers("values", len(self._models))
        is_per_segment = any(isinstance(node, Either) for node in walk([self.expression]))
        running = Prediction(context.code.flag(True), value, value, likelier_class(value))
        for position, model in enumerate(self._models):
            others = set(self._models) - {model} if is_per_segment else set()
            with context.supposing(dict.fromkeys(self._involved - others, running)):
                results[position] = self.expression.emit(context, False)
        values = np.array([predictions])
        states = np.zeros(values.shape, np.uint8)
        records, _ = context.compile().run(values, states, Strings(self._strings))
        lines: Column = records["values"].T
        return lines

    def _examine(self, subject: Predictor) -> None:
        lines = self.at(_PROBABILITIES if _predicts_probability(subject) else _NUMBERS)
        defined = [line[np.isfinite(line)] for line in lines]
        steps = np.concatenate([np.diff(line) for line in defined])
        values = np.concatenate(defined)
        self.is_probability = bool(len(values) and values.min() >= 0 and values.max() <= 1)
        if (steps > 0).any() != (steps < 0).any():
            self.subject = subject
            self.falls = bool((steps < 0).any())


def _transforms(expression: Expression) -> bool:
    origin = expression.origin
    if isinstance(origin, Either):
        return any(map(_transforms, origin.fields))
    is_prediction = isinstance(origin, Predicted | OfClasses) or _is_class_as_number(origin)
    # A field with a few listed values, such as a flag or a band, is no result.
    return not is_prediction and origin.outcomes() is None


def _is_class_as_number(expression: Expression) -> bool:
    return isinstance(expression, Cast) and isinstance(expression.operand.origin, OfClasses)


def _passing_on(model: Predictor) -> Iterator[Predictor]:
    """Yield a model, and the models within it whose prediction it hands on unchanged."""
    yield model
    if isinstance(model, Segmentation) and model.method in CHOICES and not model.target:
        for segment in model.deciding:
            if not model.reverses(segment):
                yield from _passing_on(segment.model)


def _predicts_probability(model: Predictor) -> bool:
    return bool(model.classes) or any(
        isinstance(inner, Regression) and inner.link in PROBABILITY_LINKS and not inner.target
        for inner in _passing_on(model)
    )
