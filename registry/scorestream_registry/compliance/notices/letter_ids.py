"""A letter's id: the first half of its stored key, written so that it can be read aloud."""

import re
from uuid import UUID

_LETTER_ID = re.compile("L" + "-([0-9A-F]{4})" * 4, re.IGNORECASE)


def letter_id(key: UUID) -> str:
    """Return the id of the letter with this key, such as L-7F3A-91C2-0B5E-44D1."""
    digits = key.hex.upper()
    return "-".join(["L", digits[:4], digits[4:8], digits[8:12], digits[12:16]])


def key_prefix(text: str) -> str | None:
    """Return the hex digits that a letter's key starts with, or None if the text is no id."""
    match = _LETTER_ID.fullmatch(text.strip())
    return "".join(match.groups()).lower() if match else None
