"""Reading one range of numbers, in the notation of any tool or modeller.

A label is first reduced to its shape, with `N` for each number and `x` for the variable, so that
`22 <= AGE < 28` and `at least 22 and under 28` need a few short patterns between them.
"""

import math
import re
from dataclasses import dataclass
from decimal import Decimal


class UnclearNumber(ValueError):
    """A number such as 1.500, in a table that does not show its decimal mark."""


@dataclass(frozen=True)
class WrittenRange:
    """A range as its label has it. None says that the label leaves a side open to doubt."""

    low: float
    high: float
    includes_low: bool | None
    includes_high: bool | None


_SYMBOLS = str.maketrans(
    {"≤": "<=", "≦": "<=", "≥": ">=", "≧": ">=", "~": " to ", "∞": "inf"}
    | dict.fromkeys("\u2212\u2013\u2014", "-")
    | dict.fromkeys("$€£¥₹%", "")
)
_TIME_UNITS = {
    "years": "years?|yrs?",
    "months": "months?|mo?n?ths?|mos?",
    "weeks": "weeks?",
    "days": "days?",
}
_UNITS = "|".join([*_TIME_UNITS.values(), "times?|old|usd|eur|gbp"])
# Tried in this order, at each place in a label. `+` is "or more" and `!` is "or less".
_WORDS = {
    "(greater|more) than or equal to|at least|no less than|=>": ">=",
    "less than or equal to|at most|(no|not) more than|up to and including|=<": "<=",
    "(or|and|&) ?(more|over|above|older|up|higher|greater|longer)|plus": "+",
    "(or|and|&) ?(less|fewer|under|below|younger|lower)(?! *(than|[-0-9.]))": "!",
    "less than|fewer than|under|below": "<",
    "more than|greater than|over|above": ">",
    r"up to|to|through|thru|\.\.(?!\.)": "-",
    "and|&&?": "&",
    r"\(?(inclusive|incl\.?)\)?": "i",
    r"x\b|value|\.\.\.": "x",
    f"from|between|{_UNITS}| ": "",
}
_WORD = re.compile("|".join(f"(?P<w{n}>{words})" for n, words in enumerate(_WORDS)))
_MEANINGS = {f"w{n}": meaning for n, meaning in enumerate(_WORDS.values())}
_INFINITY = re.compile(r"[+-]?(inf(inity)?|lowest|low|highest|high|min|max)\b")
_EXPONENT = r"(?:e[+-]?\d+)?"
_PLAIN = rf"(?:\d+(?:\.\d+|\.(?!\.))?|\.\d+){_EXPONENT}"
_GROUPED = r"[1-9]\d{{0,2}}(?:[{marks} ']\d{{3}})+(?!\d)"
_WITH_POINT = re.compile(rf"[+-]?(?:{_GROUPED.format(marks=',')}(?:\.\d+)?|{_PLAIN})(k\b)?")
_WITH_COMMA = re.compile(
    rf"[+-]?(?:{_GROUPED.format(marks='.')}(?:,\d+)?|\d+,\d+{_EXPONENT}|{_PLAIN})(k\b)?"
)
_UNGROUPED = re.compile(rf"[+-]?{_PLAIN}(k\b)?")
_POINT_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")

_BRACKETS = re.compile(r"(?P<opens>[\[(\]])(?P<low>N?)[,;:-](?P<high>N?)(?P<closes>[\])\[])")
_LOWER_SIDE = "(?P<lower>>=?)"
_UPPER_SIDE = "(?P<upper><=?)"
_TWO_SIDED = [
    re.compile(shape)
    for shape in (
        f"x?{_LOWER_SIDE}?N(?:[-,&]|,-)x?{_UPPER_SIDE}?N(?P<inclusive>i)?",
        f"x?{_LOWER_SIDE}Nx?{_UPPER_SIDE}N",
        f"N(?P<lower><=?)x{_UPPER_SIDE}N",
        # SAS formats mark an excluded edge with `<`, as in `20 <- 30` and `20 <-< 30`.
        f"N(?P<lower><)-{_UPPER_SIDE}?N",
    )
]
_DESCENDING = re.compile("N(?P<upper>>=?)x(?P<lower>>=?)N")
# Each shape with one number: whether that is the low edge, and whether it is included.
_ONE_SIDED = {
    "<N": (False, False),
    "N>x": (False, False),
    "<=N": (False, True),
    "N>=x": (False, True),
    "N!": (False, True),
    "-N": (False, None),
    ">N": (True, False),
    "N<x": (True, False),
    ">=N": (True, True),
    "N<=x": (True, True),
    "N+": (True, None),
}


def parse_range(
    label: str, variable: str, decimal_mark: str | None, comma_separates: bool = False
) -> WrittenRange | None:
    """Return the range that a label spells, or None. A single number has two equal edges.

    A comma between two numbers makes a range only inside brackets or if `comma_separates`.
    """
    text = label.casefold()
    if any(map(str.isalpha, variable)):
        text = re.sub(rf"(?<![\w.]){re.escape(variable.casefold())}(?![a-z_])", " x ", text)
    text = " ".join(text.translate(_SYMBOLS).split())
    if in_brackets := text.startswith(("[", "(", "]")):
        decimal_mark = decimal_mark or "."
    patterns = [_WITH_COMMA if decimal_mark == "," else _WITH_POINT]
    if in_brackets or comma_separates:
        patterns.insert(0, _UNGROUPED)
    for pattern in patterns:
        shape, numbers = _shape(text, pattern, decimal_mark)
        if shape == "N,N" and not comma_separates:
            return None
        if found := _range_of(shape, numbers):
            return found
    return None


def has_brackets(label: str) -> bool:
    """Say whether a label is in interval notation, as all that a binning tool writes are."""
    return label.startswith(("[", "(")) and label.endswith(("]", ")"))


def time_units(label: str) -> list[str]:
    """Return the units of time in which a label counts. `parse_range` passes over them."""
    return [
        unit
        for unit, spellings in _TIME_UNITS.items()
        if re.search(rf"\d(?:\+| or \w+)? ?(?:{spellings})\b", label, re.IGNORECASE)
    ]


def _shape(text: str, number: re.Pattern[str], mark: str | None) -> tuple[str, list[float]]:
    shape = ""
    numbers: list[float] = []
    at = 0
    while at < len(text):
        # In `5 - 10` and in SAS's `5 <- 10`, the hyphen joins the edges: it is no minus sign.
        if text[at] in "+-" and shape.endswith(("N", "N<")):
            shape += text[at]
            at += 1
            continue
        if found := number.match(text, at):
            numbers.append(_number(found[0], "." if number is _UNGROUPED else mark))
            shape += "N"
        elif found := _INFINITY.match(text, at):
            numbers.append(-math.inf if found[0].startswith(("-", "low", "min")) else math.inf)
            shape += "N"
        elif found := _WORD.match(text, at):
            shape += _MEANINGS[found.lastgroup or ""]
        else:
            # A letter that is part of no known word must not be taken for a symbol of the shape.
            shape += "?" if text[at].isalpha() or text[at] == "!" else text[at]
        at = found.end() if found else at + 1
    return shape, numbers


def _number(written: str, decimal_mark: str | None) -> float:
    digits = re.sub("[ ']", "", written.removesuffix("k"))
    if decimal_mark is None and _POINT_OR_THOUSANDS.fullmatch(digits):
        raise UnclearNumber(written)
    if decimal_mark != ",":
        digits = digits.replace(",", "")
    elif "," in digits or re.fullmatch(f"[+-]?{_GROUPED.format(marks='.')}", digits):
        digits = digits.replace(".", "").replace(",", ".")
    return float(Decimal(digits) * 1000) if written.endswith("k") else float(digits)


def _range_of(shape: str, numbers: list[float]) -> WrittenRange | None:
    if found := _BRACKETS.fullmatch(shape):
        low = numbers[0] if found["low"] else -math.inf
        high = numbers[-1] if found["high"] else math.inf
        return WrittenRange(low, high, found["opens"] == "[", found["closes"] == "]")
    if len(numbers) == 2:
        return _two_sided(shape, *numbers)
    if len(numbers) != 1 or not math.isfinite(edge := numbers[0]):
        return None
    shape = shape.removeprefix("x")
    if shape in ("N", "=N", "==N"):
        return WrittenRange(edge, edge, True, True)
    if shape not in _ONE_SIDED:
        return None
    is_low, included = _ONE_SIDED[shape]
    if is_low:
        return WrittenRange(edge, math.inf, included, False)
    return WrittenRange(-math.inf, edge, False, included)


def _two_sided(shape: str, first: float, second: float) -> WrittenRange | None:
    if found := _DESCENDING.fullmatch(shape):
        return WrittenRange(second, first, "=" in found["lower"], "=" in found["upper"])
    found = next(filter(None, (pattern.fullmatch(shape) for pattern in _TWO_SIDED)), None)
    if found is None:
        return None
    lower = found["lower"]
    upper = found["upper"]
    if not (lower or upper):
        stated = True if shape.endswith("i") else None
        return WrittenRange(first, second, stated, stated)
    # Whoever marks one side as excluded means the plain one to be included.
    plain_side = True if "=" not in f"{lower}{upper}" else None
    return WrittenRange(
        first, second, "=" in lower if lower else plain_side, "=" in upper if upper else plain_side
    )
