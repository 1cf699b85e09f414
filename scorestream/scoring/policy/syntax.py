"""Reading the text of a formula. Python's parser does it, and nothing is ever executed."""

import ast
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scorestream.scoring.config import Scalar

MAX_LENGTH = 4000
MAX_NESTING = 50

_TRUTH = {"true": True, "false": False}


class FormulaError(ValueError):
    """What is wrong with a formula. The caller adds where it stands in model.toml."""


class Name(NamedTuple):
    """A name in a formula."""

    text: str
    quoted: bool = False
    """Whether it was written as field("..."), and so can only be a field."""


def parse(text: str) -> ast.expr:
    """Return a formula's tree. It may run over several lines."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"it is longer than {MAX_LENGTH:,} characters; move parts to [values]")
    # Text pasted from a policy document has no-break spaces.
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    too_deep = FormulaError(f"it is nested more than {MAX_NESTING} deep; move parts to [values]")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(f"(\n{text}\n)", mode="eval").body
    except (RecursionError, MemoryError):
        raise too_deep from None
    except (SyntaxError, ValueError) as error:
        raise FormulaError(_syntax_problem(text, error)) from None
    if tree.lineno == 1 and not isinstance(tree, ast.Tuple):
        raise FormulaError(_syntax_problem(text, SyntaxError("unmatched ')'")))
    level: list[ast.AST] = [tree]
    for _ in range(MAX_NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise too_deep
    return tree


def name_of(node: ast.expr) -> Name | None:
    """Return the name that a node spells: `income`, `fraud.score` or `field("Net income")`."""
    match node:
        case ast.Name(id=text) if text not in _TRUTH:
            return Name(text)
        case ast.Attribute(value=owner, attr=member):
            if (first := name_of(owner)) and not first.quoted:
                return Name(f"{first.text}.{member}")
        case ast.Call(func=ast.Name(id="field"), args=[ast.Constant(value=str(text))], keywords=[]):
            if text.strip():
                return Name(text, quoted=True)
    return None


def names_in(node: ast.expr) -> Iterator[Name]:
    """Yield the names that a formula reads, from left to right."""
    if name := name_of(node):
        yield name
        return
    for child in node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            yield from names_in(child)


def literal_of(node: ast.expr) -> Scalar | None:
    """Return the number, text or truth value that a node spells, if it spells one."""
    match node:
        case ast.Name(id=text):
            return _TRUTH.get(text)
        case ast.Constant(value=bool(value) | str(value)):
            return value
        case ast.Constant(value=int(number) | float(number)):
            if not abs(number) < 1e300 or math.isnan(number):
                raise FormulaError("a number in it is too large")
            return number
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float()) as operand):
            positive = literal_of(operand)
            return None if isinstance(positive, bool | str | None) else -positive
    return None


def refuse_comma_in_number(arguments: Sequence[ast.expr]) -> None:
    """Refuse `min(35,000, x)` and `min(cap, 0,25 * x)`, which would each be of three things."""
    numbers = [
        node
        for argument in arguments
        for node in ast.walk(argument)
        if isinstance(node, ast.Constant) and type(node.value) in (int, float)
    ]
    starts = {(node.lineno, node.col_offset) for node in numbers}
    after_commas = {(node.end_lineno, (node.end_col_offset or 0) + 1) for node in numbers}
    split = starts & after_commas & {(each.lineno, each.col_offset) for each in arguments}
    if split and len(arguments) > 2:
        raise FormulaError(
            "write a number with no comma in it, as 35000 or 0.25, and put a space after a comma "
            "between two numbers"
        )


def _syntax_problem(text: str, error: Exception) -> str:
    problem = "it is not a formula"
    if isinstance(error, SyntaxError):
        problem += f" ({error.msg.partition('.')[0]})"
    return (
        f"{problem}: {text.strip()[:80]}. Compare with ==, join with and, or and not in lower "
        'case, put text in quotes, and write a name that has spaces as field("Net income")'
    )
