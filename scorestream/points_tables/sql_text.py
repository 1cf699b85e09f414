"""Names, values and conditions as SQL that PostgreSQL, SQLite and DuckDB all read alike."""

import math
import string
import sys
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from scorestream.errors import ScorestreamError
from scorestream.pmml.values import by_folded, fold, single
from scorestream.points_tables.card import BinCondition, Range, number_text
from scorestream.points_tables.partition import Partition, Result

NULL = "NULL"

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_BOOLEAN_DIGITS = {"true": "1", "false": "0"}


def sql_name(name: str) -> str:
    """Return a quoted identifier."""
    return '"' + name.replace('"', '""') + '"'


def sql_string(text: str) -> str:
    """Return a string literal."""
    return "'" + text.replace("'", "''") + "'"


def sql_number(number: float) -> str:
    """Return a number. Without an exponent, DuckDB would take a fraction for a DECIMAL."""
    text = number_text(number)
    return f"{text}e0" if "." in text and "e" not in text else text


def sql_double(number: float) -> str:
    """Return a number that is added in binary, as the engine adds it."""
    return f"CAST({sql_number(number)} AS DOUBLE PRECISION)"


def sql_case(branches: Iterable[tuple[str, str]], otherwise: str = NULL, subject: str = "") -> str:
    """Return a CASE expression with one branch a line."""
    lines = [f"  WHEN {condition} THEN {result}" for condition, result in branches]
    if not lines:
        return otherwise
    if otherwise != NULL:
        lines.append(f"  ELSE {otherwise}")
    return "\n".join([f"CASE {subject}".strip(), *lines, "END"])


def sql_lookup(column: str, values: Partition[Result], as_sql: Callable[[Result], str]) -> str:
    """Return the expression that gives each value of a column its result."""
    is_text = values.kind == "text"
    branches = [(f"{column} IS NULL", values.if_missing)]
    branches += _text_branches(column, values) if is_text else _number_branches(column, values)
    results = [(condition, as_sql(result)) for condition, result in branches]
    return sql_case(results, as_sql(values.if_malformed) if is_text else NULL)


def _number_branches(column: str, values: Partition[Result]) -> Iterator[tuple[str, Result]]:
    # The sign stops SQLite from comparing a column of text as text. It then sorts above every
    # number, as NaN and infinity do in the other databases, and none may land in the top bin.
    value = f"+{column}"
    is_single = values.field.type == "float"
    largest = sql_number(sys.float_info.max)
    yield f"{value} NOT BETWEEN -{largest} AND {largest}", values.if_malformed
    if values.kind == "whole number":
        yield f"{value} <> ROUND({value})", values.if_malformed
    for result, condition in values.conditions.items():
        for number in condition.numbers:
            yield _within(value, Range(number, number, True, True), is_single), result
    for result, condition in values.conditions.items():
        for span in condition.ranges:
            yield _within(value, span, is_single), result


def _within(value: str, span: Range, is_single: bool) -> str:
    """Return the test of a range. A 32-bit field is in it if its rounded value is."""
    if is_single:
        low = _last_rounded_to(span.low, -math.inf if span.includes_low else math.inf)
        high = _last_rounded_to(span.high, math.inf if span.includes_high else -math.inf)
        span = Range(low, high, span.includes_low, span.includes_high)
    if span.low == span.high:
        return f"{value} = {sql_number(span.low)}"
    sides = []
    if math.isfinite(span.low):
        sides.append(f"{value} {'>=' if span.includes_low else '>'} {sql_number(span.low)}")
    if math.isfinite(span.high):
        sides.append(f"{value} {'<=' if span.includes_high else '<'} {sql_number(span.high)}")
    return " AND ".join(sides) or f"{value} IS NOT NULL"


def _last_rounded_to(edge: float, towards: float) -> float:
    """Return the farthest number in one direction that is the same 32-bit float as the edge."""
    if math.isinf(edge):
        return edge
    neighbour = float(np.nextafter(np.float32(edge), np.float32(towards)))
    halfway = (single(edge) + neighbour) / 2
    return halfway if single(halfway) == single(edge) else math.nextafter(halfway, -towards)


def _text_branches(column: str, values: Partition[Result]) -> Iterator[tuple[str, Result]]:
    categories = [name for condition in values.conditions.values() for name in condition.categories]
    if len(by_folded(categories)) < len(categories):
        raise ScorestreamError(
            f"{values.field.name} has categories that differ only in letter case or spacing"
        )
    value = f"LOWER(TRIM(CAST({column} AS TEXT)))"
    yield f"{value} = ''", values.if_blank
    for result, condition in values.conditions.items():
        if condition.categories:
            spellings = _spellings(condition, values.field.type == "boolean")
            yield f"{value} IN ({', '.join(map(sql_string, spellings))})", result


def _spellings(condition: BinCondition, is_boolean: bool) -> list[str]:
    """Return what LOWER makes of each category. SQLite's lowers only the letters of ASCII."""
    found = []
    for category in map(str.strip, condition.categories):
        found += [category.lower(), fold(category)]
        found += [form.translate(_ASCII_LOWER) for form in (category, category.upper())]
        if is_boolean:
            found.append(_BOOLEAN_DIGITS[category])
    return list(dict.fromkeys(found))
