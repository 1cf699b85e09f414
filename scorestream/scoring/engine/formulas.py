"""Evaluating any PMML expressions over applications, beside a card."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np

from scorestream.pmml.evaluation import CompiledCode, EvaluationContext
from scorestream.pmml.expressions import Expression, InputReference, walk
from scorestream.pmml.inputs import InputField
from scorestream.pmml.values import Column, Strings
from scorestream.scoring.inputs.arrow import Batch, find_columns, read_columns
from scorestream.scoring.inputs.records import FeatureReader, Features, Record


class Supplied(InputReference):
    """A field whose column the caller supplies, such as a score. Text is given as its code."""

    def __init__(self, name: str, data_type: str) -> None:
        super().__init__(InputField(name, data_type))


class Formulas:
    """Some expressions, ready to evaluate. Threads may share it.

    `strings` must be the table that coded the expressions' constants, and be complete.
    """

    def __init__(self, expressions: Sequence[Expression], strings: Strings) -> None:
        self._expressions = expressions
        leaves = [node for node in walk(expressions) if isinstance(node, InputReference)]
        self._supplied = list({leaf.field: None for leaf in leaves if isinstance(leaf, Supplied)})
        fields = list({leaf.field: None for leaf in leaves if not isinstance(leaf, Supplied)})
        self.reader = FeatureReader(fields, strings, ())
        """Reads the input fields on which the expressions depend."""

    def read_records(
        self, records: Sequence[Record], keys: Collection[str] | None = None
    ) -> Features:
        """Read decoded JSON objects. A value that its field refuses is missing, and in `errors`."""
        return self.reader.read(records, keys)

    def read_batch(self, batch: Batch, required: Collection[str] = ()) -> Features:
        """Read Arrow columns. A field without a column is missing, unless it is required."""
        positions = find_columns(self.reader.names, batch.schema.names, required)
        return read_columns(self.reader, batch, positions)

    def evaluate(self, features: Features, supplied: Mapping[str, Column]) -> Column:
        """Return a line for each expression: NaN where it is missing or has no defined result.

        True is 1 and false is 0. Text is its code in `features.strings`.
        """
        lines, size = features.values.shape
        inputs = Features(lines + len(self._supplied), size, features.strings)
        inputs.values[:lines] = features.values
        for line, field in enumerate(self._supplied, lines):
            inputs.values[line] = supplied[field.name]
        results, _ = self._compiled.run(inputs.values, inputs.states, features.strings)
        return np.ascontiguousarray(results["values"].T)

    def prepare(self) -> None:
        """Compile now what the first call of `evaluate` would."""
        self.evaluate(self.read_records([]), {field.name: np.empty(0) for field in self._supplied})

    @cached_property
    def _compiled(self) -> CompiledCode:
        context = EvaluationContext([*self.reader.fields, *self._supplied])
        values = context.kernel.result_numbers("values", len(self._expressions))
        for position, expression in enumerate(self._expressions):
            values[position] = context.missing_if_faulty(expression.emit)
        return context.compile()
