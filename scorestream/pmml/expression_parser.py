"""Reading expressions and derived fields, with each one's type settled before any row is seen."""

import math
import re
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from scorestream.pmml import xml
from scorestream.pmml.calls import call, choice, count_arguments
from scorestream.pmml.dates import CALENDAR_TYPES
from scorestream.pmml.expressions import (
    Cast,
    Constant,
    Derived,
    Discretize,
    Expression,
    Field,
    InputReference,
    MapValues,
    NormContinuous,
)
from scorestream.pmml.functions import FUNCTIONS, Fallback
from scorestream.pmml.inputs import literal, margins, read_interval
from scorestream.pmml.predicates import compare
from scorestream.pmml.symbols import SymbolTable
from scorestream.pmml.values import NUMERIC, TYPES, to_literal
from scorestream.pmml.xml import Children, Element, refuse, unsupported

EXPRESSIONS = (
    "Apply",
    "Constant",
    "Discretize",
    "FieldRef",
    "MapValues",
    "NormContinuous",
    "NormDiscrete",
)
_TAKE_PATTERNS = ("matches", "replace")


def declare_fields(elements: Sequence[Element], names: SymbolTable) -> None:
    """Make DerivedFields known. Each is read when it is first used, so their order is free."""
    for element in elements:
        name = xml.text(element, "name")
        if name in names.fields:
            raise refuse(element, f'the field "{name}" is declared twice')
        names.fields[name] = partial(_derived_field, element, names)


def read_expression(element: Element, names: SymbolTable, hint: str | None = None) -> Expression:
    """Return an expression. `hint` is the type that its user wants, for values that state none."""
    names.progress.enter(element)
    try:
        expression = _READERS[xml.tag(element)](element, names, element.get("dataType", hint))
    except ValueError as error:
        raise refuse(element, str(error)) from None
    names.progress.depth -= 1
    if expression.depth > xml.MAX_DEPTH:
        raise refuse(element, f"expressions are nested more than {xml.MAX_DEPTH} deep")
    return expression


def read_typed(owner: Element, element: Element, names: SymbolTable) -> Expression:
    """Return an expression as the dataType of the element that owns it."""
    return as_declared(owner, read_expression(element, names, owner.get("dataType")))


def as_declared(owner: Element, expression: Expression) -> Expression:
    """Return the expression as the element's dataType, if it has one."""
    data_type = xml.choice(owner, "dataType", TYPES, expression.type)
    if data_type == expression.type:
        return expression
    return Cast(expression, data_type, f"{xml.tag(owner)} at line {xml.line(owner)}")


def numeric(element: Element, expression: Expression) -> None:
    """Refuse a string or a date where arithmetic is to be done."""
    if expression.type == "string":
        raise refuse(element, "it needs a number, and is given a string")
    if expression.type in CALENDAR_TYPES:
        raise refuse(element, "it needs a number; make one of a date with dateDaysSinceYear")


def read_rows(element: Element) -> list[dict[str, str]]:
    """Return an InlineTable's rows, by column name without any prefix."""
    rows = Children(element, "row").all("row")
    return [{xml.tag(cell): cell.text or "" for cell in row} for row in rows]


def column_name(written: str) -> str:
    """Return the name by which `read_rows` knows a column."""
    return written.rpartition(":")[2]


def _derived_field(element: Element, names: SymbolTable) -> Field:
    children = Children(element, *EXPRESSIONS, "Value", "Interval")
    expression = read_typed(element, children.one(*EXPRESSIONS), names)
    ordered = children.all("Value") if element.get("optype") == "ordinal" else []
    order = [xml.text(value, "value") for value in ordered]
    return Derived(xml.text(element, "name"), expression, order)


def _type_of(written: Sequence[str | None], hint: str | None) -> str:
    """The type of values that state none: as hinted, or else the narrowest that holds them."""
    texts = [text for text in written if text is not None]
    if hint is not None and hint not in TYPES:
        raise ValueError(
            f'dataType="{hint}" is not implemented in scorestream; use {", ".join(TYPES)}'
        )
    if hint is not None and all(to_literal(text, hint) is not None for text in texts):
        return hint
    if all(re.fullmatch(r"\s*[+-]?[0-9]+\s*", text) for text in texts):
        return "integer"
    return "string" if any(to_literal(text, "double") is None for text in texts) else "double"


def _value(element: Element, written: str | None, data_type: str, names: SymbolTable) -> float:
    if written is None or (data_type in NUMERIC and written.strip() == "NaN"):
        return math.nan
    return names.strings.code(literal(element, written, data_type))


def _fallback(
    element: Element,
    attribute: str,
    expression: Expression,
    names: SymbolTable,
    watched: Sequence[Expression] = (),
) -> Expression:
    if (written := element.get(attribute)) is None:
        return expression
    return Fallback(expression, _value(element, written, expression.type, names), watched)


def _constant(element: Element, names: SymbolTable, hint: str | None) -> Expression:
    written = element.text or ""
    declared = element.get("dataType")
    if xml.flag(element, "missing", False) or (declared != "string" and not written.strip()):
        return Constant(_type_of([], hint), math.nan, None)
    untyped = hint if hint in ("string", "boolean") else None
    data_type = xml.choice(element, "dataType", TYPES, _type_of([written], untyped))
    value = _value(element, written, data_type, names)
    return Constant(data_type, value, repr(value) if data_type == "float" else written)


def _field_ref(element: Element, names: SymbolTable, hint: str | None) -> Expression:
    return _fallback(element, "mapMissingTo", names.field(element, "field"), names)


def _norm_discrete(element: Element, names: SymbolTable, hint: str | None) -> Expression:
    test = compare(names.field(element, "field"), "equal", [xml.text(element, "value")], names)
    return _fallback(element, "mapMissingTo", Cast(test, "double", "NormDiscrete"), names)


def _norm_continuous(element: Element, names: SymbolTable, hint: str | None) -> Expression:
    numeric(element, field := names.field(element, "field"))
    norms = Children(element, "LinearNorm").all("LinearNorm")
    points = [(xml.number(norm, "orig"), xml.number(norm, "norm")) for norm in norms]
    if len(points) < 2 or any(a >= b for (a, _), (b, _) in pairwise(points)):
        raise refuse(element, "it needs two or more LinearNorms, in rising order of orig")
    outliers = xml.choice(
        element, "outliers", ("asIs", "asMissingValues", "asExtremeValues"), "asIs"
    )
    return NormContinuous(field, points, outliers, xml.number(element, "mapMissingTo", math.nan))


def _outputs(
    element: Element, written: Sequence[str], names: SymbolTable, hint: str | None
) -> tuple[str, list[float], float, float]:
    """A table's type, its values, its default, and its value for a missing input."""
    texts = [*written, element.get("defaultValue"), element.get("mapMissingTo")]
    data_type = _type_of(texts, hint)
    if data_type == "integer" and hint != "integer":
        data_type = "double"
    *values, default, if_missing = (_value(element, text, data_type, names) for text in texts)
    return data_type, values, default, if_missing


def _discretize(element: Element, names: SymbolTable, hint: str | None) -> Expression:
    numeric(element, field := names.field(element, "field"))
    bins = Children(element, "DiscretizeBin").all("DiscretizeBin")
    ranges = [Children(item, "Interval").one("Interval") for item in bins]
    intervals = [read_interval(item, field.type) for item in ranges]
    if isinstance(field.origin, InputReference):
        field.origin.field.cuts.update(end for item in ranges for end in margins(item, field.type))
    written = [xml.text(item, "binValue") for item in bins]
    data_type, values, *rest = _outputs(element, written, names, hint)
    return Discretize(data_type, field, list(zip(intervals, values, strict=True)), *rest)


def _map_values(element: Element, names: SymbolTable, hint: str | None) -> Expression:
    children = Children(element, "FieldColumnPair", "InlineTable")
    pairs = children.some("FieldColumnPair")
    fields = [names.field(pair, "field") for pair in pairs]
    columns = [column_name(xml.text(pair, "column")) for pair in pairs]
    output = column_name(xml.text(element, "outputColumn"))
    rows = read_rows(children.one("InlineTable"))
    if absent := [name for name in (*columns, output) if any(name not in row for row in rows)]:
        raise refuse(element, f'a row of its table lacks the column "{absent[0]}"')
    data_type, values, *rest = _outputs(element, [row[output] for row in rows], names, hint)
    table: dict[tuple[float, ...], float] = {}
    for row, value in zip(rows, values, strict=True):
        table.setdefault(tuple(map(names.compared, fields, map(row.__getitem__, columns))), value)
    return MapValues(data_type, fields, table, *rest)


def _apply(element: Element, names: SymbolTable, hint: str | None) -> Expression:
    name = xml.text(element, "function")
    if name not in names.functions and name not in FUNCTIONS and name != "if":
        advice = "write it as a DefineFunction, or compute the field before it is sent"
        raise unsupported(element, f'the function "{name}"', advice)
    arguments: list[Expression] = []
    for child in Children(element, *EXPRESSIONS).all(*EXPRESSIONS):
        wanted = hint if name == "if" and arguments else None
        if name in _TAKE_PATTERNS and arguments and xml.tag(child) == "Constant":
            # A pattern is text as it is written, even if it is blank or looks like a number.
            written = child.text or ""
            arguments.append(Constant("string", names.strings.code(written), written))
        else:
            arguments.append(read_expression(child, names, wanted))
    watched: list[Expression] = []
    if element.get("mapMissingTo") is not None:
        # Watched arguments are evaluated twice, so each is kept like a derived field.
        arguments = [a if isinstance(a, Constant | Field) else Derived("", a) for a in arguments]
        watched = [] if name == "if" else arguments
    if name in names.functions:
        result = _defined(names.functions[name], arguments, names)
    else:
        result = choice(arguments, names) if name == "if" else call(element, arguments, names)
    result = _fallback(element, "mapMissingTo", result, names, watched)
    return _fallback(element, "defaultValue", result, names)


def _defined(function: Element, arguments: Sequence[Expression], names: SymbolTable) -> Expression:
    children = Children(function, "ParameterField", *EXPRESSIONS)
    parameters = children.all("ParameterField")
    count_arguments(arguments, len(parameters), len(parameters))
    body = names.inner()
    for parameter, argument in zip(parameters, arguments, strict=True):
        name = xml.text(parameter, "name")
        body.fields[name] = Derived(name, as_declared(parameter, argument))
    names.progress.enter(function)
    result = read_typed(function, children.one(*EXPRESSIONS), body)
    names.progress.depth -= 1
    return result


_READERS = {
    "Apply": _apply,
    "Constant": _constant,
    "Discretize": _discretize,
    "FieldRef": _field_ref,
    "MapValues": _map_values,
    "NormContinuous": _norm_continuous,
    "NormDiscrete": _norm_discrete,
}
