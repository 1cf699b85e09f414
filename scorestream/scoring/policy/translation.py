"""Formulas as PMML expressions, which the engine evaluates as it does a model's own.

They do not inherit PMML's traps: `/` is real division, and a missing operand, in `min` and `max`
too, or a division by zero gives unknown. `and`, `or` and `not` are three-valued.
"""

import ast
import math
from collections.abc import Sequence
from itertools import pairwise

from scorestream.pmml.calls import apply, choice
from scorestream.pmml.expressions import Cast, Constant, Derived, Expression, InputReference
from scorestream.pmml.inputs import InputField
from scorestream.pmml.predicates import Compound, compare
from scorestream.pmml.values import NUMERIC, by_folded, fold
from scorestream.scoring.config import Scalar, as_written
from scorestream.scoring.policy.decimals import DecimalResult, DecimalSum, is_computed
from scorestream.scoring.policy.scope import PRESENCE, TYPE_WORDS, FormulaScope
from scorestream.scoring.policy.syntax import (
    FormulaError,
    Name,
    literal_of,
    name_of,
    refuse_comma_in_number,
)

MAX_DEPTH = 150
"""Of a formula together with the values that it reads."""
MAX_PARTS = 20_000
"""Of all the formulas of a version."""

UNKNOWN = Constant("double", math.nan, None)

_PLACE = "a formula"
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "pow"}
_COMPARISONS = {
    ast.Eq: "equal",
    ast.NotEq: "notEqual",
    ast.Lt: "lessThan",
    ast.LtE: "lessOrEqual",
    ast.Gt: "greaterThan",
    ast.GtE: "greaterOrEqual",
}
_MIRRORED = {
    "lessThan": "greaterThan",
    "lessOrEqual": "greaterOrEqual",
    "greaterThan": "lessThan",
    "greaterOrEqual": "lessOrEqual",
}
_FUNCTIONS = "min, max, round, floor, ceil, abs, missing and field"


class Translator:
    """Translates the formulas of one version. Its methods raise ValueError for a wrong one."""

    def __init__(self, scope: FormulaScope) -> None:
        self.scope = scope
        self.read: dict[str, None] = {}
        """The names read since the caller last emptied this."""
        self.unlisted: list[tuple[InputField, str]] = []
        """Likewise, each comparison of a field with text that the model does not list for it."""
        self._parts = 0

    def condition(self, node: ast.expr) -> Expression:
        """Return a formula that must be true or false."""
        expression = self.value(node, "boolean")
        if expression.type != "boolean":
            raise FormulaError(f"{_shown(node)} is not true or false; compare it with something")
        return expression

    def number(self, node: ast.expr) -> Expression:
        """Return a formula that must be a number, in double precision."""
        expression = self.value(node)
        if expression.type not in NUMERIC:
            raise FormulaError(f"{_shown(node)} is {TYPE_WORDS[expression.type]}, not a number")
        return _double(expression)

    def value(self, node: ast.expr, wanted: str = "double") -> Expression:
        """Return a formula of any type. A field that no PMML declares is read as `wanted`."""
        self._parts += 1
        if self._parts > MAX_PARTS:
            raise FormulaError(f"the formulas have more than {MAX_PARTS:,} parts in all")
        expression = self._translate(node, wanted)
        if expression.depth > MAX_DEPTH:
            raise FormulaError(f"with the values that it reads, it is over {MAX_DEPTH} steps deep")
        return expression

    def named(self, name: Name, wanted: str) -> Expression:
        """Return what a name means."""
        spelling, expression = self.scope.resolve(name, wanted)
        if expression.ranked:
            raise FormulaError(f"{spelling} depends on a reason code")
        self.read[spelling] = None
        if spelling in self.scope.values or not is_computed(expression):
            return expression
        return Derived(spelling, DecimalResult(expression))

    def constant(self, value: Scalar) -> Constant:
        """Return a number, text or truth value."""
        if isinstance(value, str):
            return Constant("string", self.scope.symbols.strings.code(value), value)
        return Constant(scalar_type(value), float(value), as_written(value))

    def test(self, operand: Expression, operator: str, values: Sequence[Scalar]) -> Expression:
        """Return a comparison with values. Text is matched apart from letter case and space."""
        written = list(map(as_written, values))
        if operand.type == "string" and isinstance(source := operand.origin, InputReference):
            written = [self._respelt(source, text) for text in written]
        return compare(operand, operator, written, self.scope.symbols)

    def call(self, function: str, *arguments: Expression) -> Expression:
        """Return a call of a PMML function, which is unknown where it has no result."""
        return apply(function, arguments, self.scope.symbols, _PLACE, invalid_as_missing=True)

    def choose(self, condition: Expression, then: Expression, other: Expression) -> Expression:
        """Return one of two values, or unknown where the condition is."""
        return choice([condition, then, other], self.scope.symbols)

    def finite(self, number: Expression) -> Expression:
        """Return a number that is unknown where it would be infinite."""
        number = _shared(number)
        bounded = compare(self.call("abs", number), "lessThan", ["inf"], self.scope.symbols)
        return self.choose(bounded, number, UNKNOWN)

    def any_missing(self, operands: Sequence[Expression]) -> Expression:
        """Return whether any of these is unknown."""
        tests = [compare(operand, "isMissing", [], self.scope.symbols) for operand in operands]
        return _joined("or", tests)

    def _translate(self, node: ast.expr, wanted: str) -> Expression:
        if (literal := literal_of(node)) is not None:
            return self.constant(literal)
        if name := name_of(node):
            return self.named(name, wanted)
        match node:
            case ast.BoolOp(op=joint, values=operands):
                word = "and" if isinstance(joint, ast.And) else "or"
                return _joined(word, list(map(self.condition, operands)))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self.call("not", self.condition(operand))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self.call("-", self.constant(0), self.number(operand))
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _ARITHMETIC:
                result = self._arithmetic(
                    _ARITHMETIC[type(sign)], self.number(left), self.number(right)
                )
                return self.finite(result) if isinstance(sign, ast.Div | ast.Pow) else result
            case ast.Compare(left=left, ops=signs, comparators=others):
                pairs = zip(signs, pairwise([left, *others]), strict=True)
                return _joined("and", [self._comparison(sign, *pair) for sign, pair in pairs])
            case ast.IfExp(test=test, body=then, orelse=other):
                return self._if_else(test, then, other, wanted)
            case ast.Call(func=ast.Name(id=function), args=arguments, keywords=[]):
                return self._function(function, arguments)
        raise FormulaError(
            f"{_shown(node)} is not allowed. A formula has + - * / **, comparisons, in, and, or, "
            f"not, if and else, and the functions {_FUNCTIONS}"
        )

    def _comparison(self, sign: ast.cmpop, left: ast.expr, right: ast.expr) -> Expression:
        if isinstance(sign, ast.In | ast.NotIn):
            return self._membership("isIn" if isinstance(sign, ast.In) else "isNotIn", left, right)
        is_none = isinstance(right, ast.Constant) and right.value is None
        if is_none or isinstance(sign, ast.Is | ast.IsNot):
            raise FormulaError(f"to test for a missing value, write missing({_shown(left)})")
        operator = _COMPARISONS[type(sign)]
        if literal_of(left) is not None:
            left, right = right, left
            operator = _MIRRORED.get(operator, operator)
        if (literal := literal_of(right)) is not None:
            return self.test(self.value(left, scalar_type(literal)), operator, [literal])
        if operator in _MIRRORED:
            return self._compared(operator, self.number(left), self.number(right))
        return self._compared(operator, *self._alike(left, right, "string"))

    def _compared(self, operator: str, left: Expression, right: Expression) -> Expression:
        """Two results that differ only by noise are equal, though they be thirds."""
        if is_computed(left) or is_computed(right):
            return self.test(self._arithmetic("-", left, right), operator, [0])
        return self.call(operator, left, right)

    def _arithmetic(self, sign: str, left: Expression, right: Expression) -> Expression:
        if sign in ("+", "-"):
            return DecimalSum(left, right, subtracts=sign == "-")
        return DecimalResult(self.call(sign, left, right))

    def _membership(self, operator: str, left: ast.expr, right: ast.expr) -> Expression:
        members = right.elts if isinstance(right, ast.List | ast.Tuple | ast.Set) else [right]
        literals = [value for value in map(literal_of, members) if value is not None]
        if not literals or len(literals) < len(members):
            raise FormulaError('`in` needs a list of values, such as [36, 60] or ["own", "rent"]')
        return self.test(self.value(left, list_type(literals)), operator, literals)

    def _if_else(self, test: ast.expr, then: ast.expr, other: ast.expr, wanted: str) -> Expression:
        condition = self.condition(test)
        return self.choose(condition, *self._alike(then, other, wanted))

    def _alike(self, left: ast.expr, right: ast.expr, default: str) -> list[Expression]:
        """Translate two formulas that must be of one type. A field takes the other's type."""
        found: dict[ast.expr, Expression] = {}
        for node in sorted((left, right), key=self._is_untyped):
            name = name_of(node)
            wanted = (name and self.scope.type_of(name)) or default
            found[node] = _double(self.value(node, wanted))
            default = found[node].type
        if found[left].type != found[right].type:
            raise FormulaError(f"{_shown(left)} and {_shown(right)} are not of one type")
        return [found[left], found[right]]

    def _is_untyped(self, node: ast.expr) -> bool:
        name = name_of(node)
        return name is not None and self.scope.type_of(name) is None

    def _function(self, function: str, arguments: list[ast.expr]) -> Expression:
        match function, arguments:
            case "missing", [argument]:
                wanted = PRESENCE if name_of(argument) else "double"
                return self.any_missing([self.value(argument, wanted)])
            case "min" | "max", [_, _, *_]:
                refuse_comma_in_number(arguments)
                numbers = [_shared(self.number(argument)) for argument in arguments]
                return self.choose(
                    self.any_missing(numbers), UNKNOWN, self.call(function, *numbers)
                )
            case "abs" | "floor" | "ceil", [argument]:
                return _double(self.call(function, self.number(argument)))
            case "round", [argument]:
                return self._rounded(self.number(argument), 0)
            case "round", [argument, places] if literal_of(places) in range(-12, 13):
                return self._rounded(self.number(argument), int(literal_of(places) or 0))
        if function in _FUNCTIONS.replace(",", "").split():
            raise FormulaError(f"{function} is given the wrong arguments")
        raise FormulaError(f"there is no function {function}, only {_FUNCTIONS}")

    def _rounded(self, number: Expression, places: int) -> Expression:
        """Round half up, to a number of decimal places that may be negative."""
        unit = self.constant(10 ** abs(places))
        scale, scale_back = ("*", "/") if places >= 0 else ("/", "*")
        whole = _double(self.call("round", self._arithmetic(scale, number, unit)))
        return self.call(scale_back, whole, unit)

    def _respelt(self, source: InputReference, text: str) -> str:
        """Return text as the field spells it, and note or refuse what it can never be."""
        field = source.field
        output = self.scope.outputs.get(field.name)
        if output and output.choices and self.scope.used.get(field.name) is source:
            spelling = text if text in output.choices else by_folded(output.choices).get(fold(text))
            if spelling is None:
                choices = ", ".join(output.choices)
                raise FormulaError(f'{field.name} is never "{text}", only {choices}')
            return spelling
        listed = [value for value in (*field.valid, *field.mentioned) if isinstance(value, str)]
        spelling = text if text in listed else by_folded(listed).get(fold(text), text)
        if field.valid and spelling not in field.valid:
            self.unlisted.append((field, text))
        return spelling


def scalar_type(value: Scalar) -> str:
    """Return the PMML type of a value of model.toml."""
    if isinstance(value, str):
        return "string"
    return "boolean" if isinstance(value, bool) else "double"


def list_type(values: Sequence[Scalar]) -> str:
    """Return the type of a field that is compared with these values."""
    types = list(map(scalar_type, values))
    return "string" if "string" in types else next(iter(types), PRESENCE)


def _double(expression: Expression) -> Expression:
    if expression.type in ("integer", "float"):
        return Cast(expression, "double", _PLACE)
    return expression


def _shared(expression: Expression) -> Expression:
    """Return an expression that is computed once, however often it is read."""
    return Derived(_PLACE, expression)


def _joined(word: str, operands: Sequence[Expression]) -> Expression:
    return operands[0] if len(operands) == 1 else Compound(word, operands)


def _shown(node: ast.expr) -> str:
    return ast.unparse(node)[:80]
