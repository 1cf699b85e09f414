"""PMML's functions of text. Each returns None where its result is undefined."""

import re
from functools import lru_cache
from typing import Any

import re2  # type: ignore[import-untyped]

from scorestream.pmml.values import to_value

MAX_TEXT = 10_000

# In a replacement, as in Java: an escaped character, a group's number, or plain text.
_REPLACEMENT_PIECE = re.compile(r"\\(.)|\$([0-9])|([^\\$]+)|(.)", re.DOTALL)
_NUMBER_FORMAT = re.compile(r"([^%]|%%)*%[-+ 0#]*[0-9]{0,2}(\.[0-9]{1,2})?[dieEfgG]([^%]|%%)*")


def concat(*values: object) -> str | None:
    text = "".join(
        repr(value) if isinstance(value, float) else str(to_value(value, "string"))
        for value in values
    )
    return text if len(text) <= MAX_TEXT else None


def substring(text: str, start: int, length: int) -> str | None:
    return text[int(start) - 1 :][: int(length)] if start >= 1 and length >= 0 else None


def format_number(number: float, pattern: str) -> str | None:
    """The pattern is that of C's printf, for one number."""
    return pattern % number if _NUMBER_FORMAT.fullmatch(pattern) else None


def matches(text: str, pattern: str) -> bool | None:
    """Whether the pattern is found anywhere in the text."""
    return compile_pattern(pattern).search(text) is not None if _is_searchable(text) else None


def replace(text: str, pattern: str, replacement: str) -> str | None:
    """Replace every match. In the replacement, `$1` is the pattern's first group."""
    if not _is_searchable(text):
        return None
    parts = read_replacement(pattern, replacement)
    result = ""
    end = 0
    for match in compile_pattern(pattern).finditer(text):
        result += text[end : match.start()]
        end = match.end()
        for part in parts:
            result += part if isinstance(part, str) else match.group(part) or ""
            if len(result) > MAX_TEXT:
                return None
    result += text[end:]
    return result if len(result) <= MAX_TEXT else None


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Any:
    """Return the pattern for RE2, whose searches take linear time. Raises ValueError."""
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 2**20
    try:
        return re2.compile(pattern, options)
    except re2.error:
        raise ValueError(
            f'scorestream cannot use the pattern "{pattern}". It reads RE2\'s syntax, which takes '
            "bounded time; write it without look-around or back-references"
        ) from None


def read_replacement(pattern: str, replacement: str) -> list[str | int]:
    """Return a replacement's texts and group numbers. Raises ValueError."""
    parts: list[str | int] = []
    for escaped, group, plain, stray in _REPLACEMENT_PIECE.findall(replacement):
        if stray or (group and int(group) > compile_pattern(pattern).groups):
            raise ValueError(
                f'in the replacement "{replacement}", $ must name a group of the pattern; '
                "write \\$ or \\\\ for the character itself"
            )
        parts.append(int(group) if group else escaped or plain)
    return parts


def _is_searchable(text: str) -> bool:
    """RE2 reads UTF-8, which cannot hold half of a surrogate pair."""
    return len(text) <= MAX_TEXT and text.encode(errors="replace").decode() == text
