"""What a check reports."""

from typing import Literal

import msgspec

Severity = Literal["error", "warning"]


class Finding(msgspec.Struct, frozen=True):
    """A fault, where it is, and what to do. Only an error keeps a version from being registered."""

    severity: Severity
    code: str
    place: str
    message: str
    fix: str

    def __str__(self) -> str:
        return f"{self.severity}: {self.place}: {self.message}. {self.fix}".rstrip(". ") + "."
