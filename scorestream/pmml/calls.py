"""Calls of built-in functions: checking their arguments and settling their types.

Each function here raises ValueError for a call that cannot be made.
"""

import math
from collections.abc import Sequence, Set

from scorestream.pmml import xml
from scorestream.pmml.dates import CALENDAR_TYPES, COUNT_TYPES, TEMPORAL
from scorestream.pmml.expressions import Constant, Expression
from scorestream.pmml.functions import FUNCTIONS, INTEGER_DIVISION, Call, If, Parameter
from scorestream.pmml.predicates import ORDERINGS, compare
from scorestream.pmml.symbols import SymbolTable
from scorestream.pmml.text_functions import compile_pattern, read_replacement
from scorestream.pmml.values import NUMERIC
from scorestream.pmml.xml import Element


def choice(arguments: Sequence[Expression], names: SymbolTable) -> Expression:
    """Return a call of `if`."""
    count_arguments(arguments, 2, 3)
    condition, *branches = arguments
    if condition.type == "string":
        raise ValueError("its condition is a string")
    branches = _alike([*branches, Constant("integer", math.nan, None)][:2], names, NUMERIC)
    return If(_widest(branches), condition, *branches)


def call(element: Element, arguments: Sequence[Expression], names: SymbolTable) -> Expression:
    """Return the call that an Apply makes of any other function."""
    treatments = ("returnInvalid", "asIs", "asMissing")
    treatment = xml.choice(element, "invalidValueTreatment", treatments, "returnInvalid")
    name = xml.text(element, "function")
    place = f"Apply at line {xml.line(element)}"
    return apply(name, arguments, names, place, invalid_as_missing=treatment == "asMissing")


def apply(
    name: str,
    arguments: Sequence[Expression],
    names: SymbolTable,
    place: str,
    *,
    invalid_as_missing: bool = False,
) -> Expression:
    """Return a call of a built-in function other than `if`. `place` names it in messages."""
    function = FUNCTIONS[name]
    count_arguments(arguments, function.least, function.most)
    first, *others = arguments
    if function.takes == "alike":
        written = [other.written for other in others if isinstance(other, Constant)]
        if not isinstance(first, Constant) and len(written) == len(others) and None not in written:
            return compare(first, name, list(map(str, written)), names)
        arguments = _alike(arguments, names, NUMERIC - {"float"})
    types = {argument.type for argument in arguments}
    if function.takes == "plain":
        _check_plain_arguments(name, function.parameters, arguments)
    elif "string" in types and (function.takes == "numbers" or name in ORDERINGS):
        raise ValueError(f"{name} needs numbers, and is given a string")
    data_type = function.type or _widest(arguments).replace("boolean", "integer")
    if function.takes == "numbers" and not (name in ("min", "max") and len(types) == 1):
        if not types.isdisjoint(CALENDAR_TYPES):
            raise ValueError(f"{name} needs numbers; make one of a date with dateDaysSinceYear")
        data_type = "integer" if data_type in COUNT_TYPES else data_type
    if name == "/" and data_type == "integer":
        function = INTEGER_DIVISION
        names.cautions.append((place, "an integer divided by an integer loses its fraction"))
    return Call(function, arguments, data_type, invalid_as_missing, place)


def _check_plain_arguments(
    name: str, parameters: Sequence[Parameter], arguments: Sequence[Expression]
) -> None:
    accepted = {
        "text": {"string"},
        "number": {*NUMERIC, "boolean"},
        "moment": {"string", *TEMPORAL},
    }
    patterns = []
    for parameter, argument in zip(parameters, arguments, strict=False):
        if parameter == "pattern":
            constant = argument.origin
            if not isinstance(constant, Constant) or argument.type != "string":
                raise ValueError(f"scorestream needs {name}'s pattern and replacement as Constants")
            patterns.append(constant.written or "")
        elif parameter != "any" and argument.type not in accepted[parameter]:
            raise ValueError(f"{name} is given an argument of the wrong type")
    if patterns:
        compile_pattern(patterns[0])
    if len(patterns) > 1:
        read_replacement(*patterns)


def _alike(
    arguments: Sequence[Expression], names: SymbolTable, mixable: Set[str]
) -> list[Expression]:
    """The arguments, with each constant read as the type of the rest, unless the two may mix."""
    typed = [a for a in arguments if not isinstance(a, Constant)]
    typed = typed or [a for a in arguments if isinstance(a, Constant) and a.written is not None]
    model = next((a for a in typed if a.type == "string"), typed[0] if typed else arguments[0])
    result = []
    for argument in arguments:
        if isinstance(argument, Constant) and (written := argument.written) is None:
            argument = Constant(model.type, math.nan, None)
        elif isinstance(argument, Constant) and not {model.type, argument.type} <= mixable:
            argument = Constant(model.type, names.compared(model, str(written)), written)
        if (argument.type == "string") != (model.type == "string"):
            raise ValueError("it mixes strings with other types")
        if argument.type != model.type and {argument.type, model.type} & CALENDAR_TYPES.keys():
            raise ValueError("it mixes dates or times with other types")
        if argument.type != model.type and {argument.type, model.type} <= COUNT_TYPES.keys():
            raise ValueError("it mixes dates or times that count from different points")
        result.append(argument)
    return result


def _widest(arguments: Sequence[Expression]) -> str:
    types = {argument.type for argument in arguments}
    by_width = ("string", "double", "float", "integer", "boolean", *TEMPORAL)
    return next(data_type for data_type in by_width if data_type in types)


def count_arguments(arguments: Sequence[Expression], least: int, most: int) -> None:
    """Check the number of arguments."""
    if not least <= len(arguments) <= most:
        raise ValueError(f"its function cannot take {len(arguments)} arguments")
