"""Making a formula's arithmetic give what it gives on paper."""

from scorestream.pmml.evaluation import EvaluationContext, Needed
from scorestream.pmml.expressions import Constant, Expression, InputReference
from scorestream.pmml.native.maths import as_decimal
from scorestream.pmml.native.registers import Number


class DecimalResult(Expression):
    """A result without its binary noise."""

    def __init__(self, result: Expression) -> None:
        super().__init__("double", result)

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        result = self.operands[0].emit(context, needed)
        return as_decimal(result, abs(result))


class DecimalSum(Expression):
    """The same for a sum or a difference, which has the noise of its terms however small it is."""

    def __init__(self, left: Expression, right: Expression, *, subtracts: bool) -> None:
        super().__init__("double", left, right)
        self._subtracts = subtracts

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        left, right = (term.emit(context, needed) for term in self.operands)
        return as_decimal(left - right if self._subtracts else left + right, abs(left) + abs(right))


def is_computed(expression: Expression) -> bool:
    """Whether it is a number that was worked out, and not one that was sent or written."""
    is_given = isinstance(expression.origin, InputReference | Constant)
    return expression.type == "double" and not is_given
