"""A characteristic that no table can hold, in one application: the plain evaluator works it out."""

import math
from bisect import bisect_right
from collections.abc import Callable

import numpy as np

from scorestream.pmml.document import Document
from scorestream.pmml.evaluation import EvaluationContext
from scorestream.pmml.inputs import MISSING
from scorestream.pmml.models.scorecard import Characteristic
from scorestream.pmml.values import Strings
from scorestream.scoring.inputs.records import Record
from scorestream.scoring.scalar.lookup import UNSETTLED, Cell

# Larger points, which only a formula can give, could overflow when their cost is rounded.
_MOST_POINTS = 1e15


class Computed:
    """Finds the cell for a characteristic with a formula, a derived field or several fields."""

    def __init__(
        self,
        characteristic: Characteristic,
        document: Document,
        cell: Callable[[int, float, bool], Cell],
    ) -> None:
        """`cell` takes an attribute's position, its points and whether its fields are missing."""
        self._characteristic, self._strings, self._cell = (
            characteristic,
            document.names.strings,
            cell,
        )
        self._fields = [field for field in document.inputs if field.name in characteristic.inputs]

    @np.errstate(all="ignore")
    def find(self, features: Record) -> Cell:
        """Return an application's cell. Raises KeyError if it lacks a field."""
        strings, columns, missing = Strings(self._strings), {}, bool(self._fields)
        for field in self._fields:
            value, state, _, error = field.read(features[field.name])
            if error:
                return UNSETTLED
            columns[field] = np.array([strings.code(value)], float)
            missing &= value is None or state == MISSING
        scope = EvaluationContext(1, strings, columns)
        if (position := self._match(scope)) < 0:
            return UNSETTLED
        attribute = self._characteristic.attributes[position]
        formula = attribute.formula
        points = formula.evaluate(scope, True).item() if formula else attribute.points
        if scope.errors() or not abs(points) < _MOST_POINTS:
            return UNSETTLED
        return self._cell(position, points, missing)

    def _match(self, scope: EvaluationContext) -> int:
        steps, operands = self._characteristic.steps, self._characteristic.operands
        if not (steps and operands):
            return int(self._characteristic.match(scope)[0])
        value = operands[0].evaluate(scope, True).item()
        if math.isnan(value):
            return steps.missing
        return steps.results[bisect_right(steps.edges, value)]
