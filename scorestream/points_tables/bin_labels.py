"""The one parser of bin labels, and the writer of labels that it reads back exactly."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from scorestream.points_tables.card import BinCondition, Range, ValueKind, number_text
from scorestream.points_tables.layout import is_row_name
from scorestream.points_tables.ranges import WrittenRange, has_brackets, parse_range

Dialect = Literal["scorecardpy", "toad", "optbinning", "scorestream", "hand-made"]
"""Who wrote a table. It decides what a comma means, and whether `1-5` is a range or a category."""

_LONGEST_NUMERIC_LABEL = 500
_SCORECARDPY_JOINT = "%,%"
_MISSING = re.compile(
    r"[(<_]?(missing( values?| data)?|null|nan|na|blank)[)>_]?|is null|#n/a|\.|缺失值?|空值?"
)
# Among numbers these cannot be categories.
_MISSING_NUMBER = re.compile(
    r"n/a|none|empty|unknown|no (data|info(rmation)?|value|answer)"
    r"|not (given|known|stated|available|provided|reported)"
)
_ANY_OTHER = re.compile(
    r"else|otherwise|_unknown_|_other_|(any|all) others?( values?)?|(any|every)thing else"
)
_SPECIAL = re.compile(r"(?:exactly|special(?:[ _](?:values?|codes?))?)(?![a-z]):? ?(.*)")
_ORDER_PREFIX = re.compile(r"(\d{1,2}|[a-z])[.:)] +(?=\S)|0\d +(?=[<>])")
# A bureau's code with its meaning, such as `-1 (no record)` or `999 = never`.
_EXPLAINED_CODE = re.compile(r"(-\d+|99+\d?) ?(?:\(|[=:] ?)(?!or |and )[^\W\d]\D*")
_QUOTED = r""""(?:[^"]|"")*"|'(?:[^'\\]|\\.)*'"""
_PANDAS_ARRAY = re.compile(
    r"(?:<\w+>\s*)?\[(?P<items>.*?)\](?P<footer>\s*(?:Length|Categories)\b.*)?", re.DOTALL
)
_LIST_ITEM = re.compile(rf"(?:np\.\w+\()?({_QUOTED}|[^\s,()]+)")
# As SQL and SAS code write it: `= own`, or `in ('own', 'rent')`.
_EQUALS_CATEGORY = re.compile(r"==? *(?P<one>[^<>= ].*)|(?i:in) *\((?P<several>.+)\)")
_PLAIN_CATEGORY = re.compile(r"""[^\W\d][^;:="'\[\]\n]*(?<! )""")
_NUMBER = r"[+-]?\d+(?:\.\d+)?(?:e[+-]?\d+)?"
_NUMBER_PAIR = re.compile(rf"({_NUMBER}|-[Ii]nf) ?, ?({_NUMBER}|[Ii]nf)")
_NO_DIRECTION = (
    "(?! (?:more|over|above|older|up|higher|greater|longer"
    "|less|fewer|under|below|younger|lower|equal))"
)
# From the surest way of joining the parts of a numeric label to the least sure.
_NUMERIC_JOINTS = ["; ?", r" ?\| ?", f" or{_NO_DIRECTION} ", ", ", r" \+ | / | & | and ", "[,/]"]
_LIST_JOINTS = r"\s*[,;|]\s*"
_ALTERNATIVE_JOINTS = r"\s*/\s*| or "


@dataclass
class ParsedLabel:
    """What one label says, before it is set beside the other bins of its characteristic."""

    ranges: list[WrittenRange] = field(default_factory=list)
    special_values: list[float] = field(default_factory=list)
    """Numbers that the label marks as standing apart from any range that holds them."""
    categories: list[str] = field(default_factory=list)
    listed_parts: list[str] = field(default_factory=list)
    """The parts of a category such as `own, mortgage`, which may be a list or one name."""
    alternatives: list[str] = field(default_factory=list)
    """The same for `own/mortgage` and `own or mortgage`, alone or as a part of a list."""
    missing: bool = False
    any_other: bool = False
    unlisted_special: bool = False
    """Whether it is the bin of special codes that the table does not name."""

    def add(self, other: "ParsedLabel") -> None:
        self.ranges += other.ranges
        self.special_values += other.special_values
        self.categories += other.categories
        self.missing |= other.missing
        self.any_other |= other.any_other
        self.unlisted_special |= other.unlisted_special


def detect_dialect(labels: Sequence[str], header: Sequence[str], base_label: str) -> Dialect:
    """Tell the tool that wrote a table from the habits that only it has."""
    names = {name.casefold() for name in header}
    if {"attribute", "type", "reason code"} <= names:
        return "scorestream"
    if base_label == "basepoints" or any(_SCORECARDPY_JOINT in label for label in labels):
        return "scorecardpy"
    if any(has_brackets(label) and " ~ " in label for label in labels):
        return "toad"
    if {"variable", "bin"} <= names and "Special" in labels and any(map(has_brackets, labels)):
        return "optbinning"
    return "hand-made"


class LabelParser:
    """Reads the labels of one characteristic."""

    def __init__(
        self, variable: str, labels: Sequence[str], dialect: Dialect, decimal_mark: str | None
    ) -> None:
        self._variable = variable
        self._dialect = dialect
        self._decimal_mark = decimal_mark
        self._comma_separates = dialect == "hand-made" and _are_chained_pairs(labels)

    def as_numbers(self, label: str) -> ParsedLabel | None:
        """Return a label's ranges and single numbers, or None if it has anything else."""
        label = " ".join(unicodedata.normalize("NFKC", label).split())
        if self._dialect == "scorecardpy":
            return self._numeric_parts(label.split(_SCORECARDPY_JOINT))
        if self._dialect == "optbinning" and label.startswith("[") and label.endswith("]"):
            # Its ranges are open on the right, so `[1, 5]` is a list of two categories.
            return None
        if self._dialect == "scorestream":
            return self._numeric_parts(_split_outside_quotes(label, ";"))
        if parsed := self._numeric_part(label):
            return parsed
        if len(label) > _LONGEST_NUMERIC_LABEL:
            return None
        if self._dialect == "hand-made" and (prefix := _ORDER_PREFIX.match(label)):
            return self.as_numbers(label[prefix.end() :])
        for joint in _NUMERIC_JOINTS:
            # A joint inside brackets separates two edges.
            parts = re.split(rf"(?:{joint})(?![^\[(]*[\])])", label, flags=re.IGNORECASE)
            if len(parts) > 1 and (parsed := self._numeric_parts(parts)):
                return parsed
        return None

    def as_categories(self, label: str) -> ParsedLabel:
        """Return a label's categories. Any label can be read in this way."""
        parsed = ParsedLabel()
        if self._dialect == "optbinning" and label == "Special":
            parsed.unlisted_special = True
            return parsed
        items = self._category_items(label)
        if items is None:
            parts = _list_parts(label)
            parsed.alternatives = [name for part in parts for name in _alternatives(part)]
            # A keyword among the parts shows that the label is a list.
            if any(map(_is_keyword, parts)):
                items = parts
            elif len(parts) > 1:
                parsed.listed_parts = parts
        for item in filter(None, map(str.strip, items or [label])):
            if _MISSING.fullmatch(item.casefold()):
                parsed.missing = True
            elif _ANY_OTHER.fullmatch(item.casefold()):
                parsed.any_other = True
            else:
                parsed.categories.append(_unquoted(item))
        return parsed

    def _category_items(self, label: str) -> list[str] | None:
        """Split a list of categories, or return None if it is unclear whether it is one."""
        if self._dialect == "scorecardpy":
            return label.split(_SCORECARDPY_JOINT)
        if self._dialect == "toad":
            return label.split(",")
        if self._dialect == "scorestream":
            return _split_outside_quotes(label, ";")
        if tested := _EQUALS_CATEGORY.fullmatch(label):
            several = rf"{_QUOTED}|[^,\s][^,]*"
            return [tested["one"]] if tested["one"] else re.findall(several, tested["several"])
        if listed := _PANDAS_ARRAY.fullmatch(label):
            items = listed["items"]
            if listed["footer"]:
                # pandas does not escape a quote within a category.
                found = re.findall(r"'(.*?)'(?=,\s|$)|([^\s,]+)", items)
                return [bare or _quoted(text) for text, bare in found]
            is_bare_list = "," in items and not re.search(_QUOTED, items)
            return items.split(",") if is_bare_list else _LIST_ITEM.findall(items)
        if _MISSING.fullmatch(label.casefold()) or label.casefold() == "n/a":
            return [label]
        if re.fullmatch(rf"(?:(?:{_QUOTED})[,;| ]*)+", label):
            return re.findall(_QUOTED, label)
        return None

    def _numeric_parts(self, parts: Sequence[str]) -> ParsedLabel | None:
        whole = ParsedLabel()
        for part in parts:
            if (parsed := self._numeric_part(part.strip())) is None:
                return None
            whole.add(parsed)
        return whole

    def _numeric_part(self, part: str) -> ParsedLabel | None:
        folded = part.casefold()
        is_typed = self._dialect in ("hand-made", "scorestream")
        if _MISSING.fullmatch(folded) or (is_typed and _MISSING_NUMBER.fullmatch(folded)):
            return ParsedLabel(missing=True)
        if _ANY_OTHER.fullmatch(folded):
            return ParsedLabel(any_other=True)
        if special := _SPECIAL.fullmatch(folded):
            codes = [code for code in re.split(r"[,;()\[\] ]+", special[1]) if code]
            if not all(re.fullmatch(_NUMBER, code) for code in codes):
                return None
            return ParsedLabel(special_values=[*map(float, codes)], unlisted_special=not codes)
        if self._dialect == "scorestream" and part.startswith('"'):
            return ParsedLabel(categories=[_unquoted(part)])
        # A tool's own ranges have brackets, so its `1-5` and `< 1 year` are categories.
        if not (is_typed or has_brackets(part) or re.fullmatch(_NUMBER, part)):
            return None
        # A leading zero makes a code.
        if re.fullmatch(r"0\d+", part):
            return None
        mark = self._decimal_mark if is_typed else "."
        written = parse_range(part, self._variable, mark, self._comma_separates)
        if written is None:
            code = _EXPLAINED_CODE.fullmatch(folded) if is_typed else None
            return ParsedLabel(special_values=[float(code[1])]) if code else None
        if written.low == written.high and not is_typed:
            return ParsedLabel(special_values=[written.low])
        return ParsedLabel(ranges=[written])


def write_label(condition: BinCondition, kind: ValueKind) -> str:
    """Return a condition in words that leave no doubt about an edge."""
    parts = [*map(_range_label, condition.ranges)]
    parts += [f"exactly {number_text(number)}" for number in condition.numbers]
    parts += [_category_label(category, kind) for category in condition.categories]
    if condition.any_other:
        parts.append("any other")
    if condition.missing:
        parts.append("missing")
    return "; ".join(parts)


def _range_label(numbers: Range) -> str:
    low = number_text(numbers.low)
    high = number_text(numbers.high)
    if math.isinf(numbers.low):
        if math.isinf(numbers.high):
            return "any other"
        return f"{high} or less" if numbers.includes_high else f"under {high}"
    if math.isinf(numbers.high):
        return f"at least {low}" if numbers.includes_low else f"over {low}"
    if numbers.includes_low and numbers.includes_high:
        return f"{low} to {high} inclusive"
    start = low if numbers.includes_low else f"over {low}"
    return f"{start} to {high}" if numbers.includes_high else f"{start} to under {high}"


def _category_label(category: str, kind: ValueKind) -> str:
    is_reserved = _is_keyword(category) or is_row_name(category)
    if kind == "text" and _PLAIN_CATEGORY.fullmatch(category) and not is_reserved:
        return category
    return _quoted(category)


def _quoted(category: str) -> str:
    return '"' + category.replace('"', '""') + '"'


def _is_keyword(text: str) -> bool:
    return bool(_MISSING.fullmatch(text.casefold()) or _ANY_OTHER.fullmatch(text.casefold()))


def _list_parts(label: str) -> list[str]:
    """Split a typed label as a list. In `rent or missing`, the keyword is a part of its own."""
    parts: list[str] = []
    for part in filter(None, re.split(_LIST_JOINTS, label)):
        alternatives = _alternatives(part)
        parts += alternatives if any(map(_is_keyword, alternatives)) else [part]
    return parts


def _alternatives(part: str) -> list[str]:
    """Return `own` and `rent` for `own/rent`, and nothing for a single name such as `N/A`."""
    names = re.split(_ALTERNATIVE_JOINTS, part)
    is_one_name = len(names) == 1 or part.casefold() in ("n/a", "#n/a")
    return [] if is_one_name else [name for name in names if name]


def _unquoted(item: str) -> str:
    if not re.fullmatch(_QUOTED, item):
        return item
    return item[1:-1].replace('""', '"') if item[0] == '"' else re.sub(r"\\(.)", r"\1", item[1:-1])


def _split_outside_quotes(label: str, joint: str) -> list[str]:
    return re.findall(rf'(?:"(?:[^"]|"")*"|[^{joint}])+', label)


def _are_chained_pairs(labels: Sequence[str]) -> bool:
    """Say whether labels such as `700,1900` are ranges: each shares an edge with another label."""
    pairs = [pair for label in labels if (pair := _NUMBER_PAIR.fullmatch(label))]
    edges = [float(number) for label in labels for number in re.findall(_NUMBER, label)]
    return bool(pairs) and all(
        float(pair[1]) < float(pair[2])
        and any(edges.count(float(edge)) > 1 for edge in pair.groups())
        for pair in pairs
    )
