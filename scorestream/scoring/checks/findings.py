"""What a check reports."""

from typing import Literal

import msgspec

Severity = Literal["error", "defect", "warning"]
"""Worst first. A defect is a mistake in the PMML that a lender may still have to live with."""


class Finding(msgspec.Struct, frozen=True):
    """A fault, where it is, and what to do. Only an error keeps a version from being registered."""

    severity: Severity
    code: str
    place: str
    message: str
    fix: str

    def __str__(self) -> str:
        return f"{self.severity}: {self.place}: {self.message}. {self.fix}".rstrip(". ") + "."
