"""What a check reports."""

from typing import Literal

import msgspec

from scorestream.errors import ScorestreamError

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


class FailedCheck(ScorestreamError):
    """A version has errors that keep it from being registered, and from deciding."""

    def __init__(self, errors: list[Finding]) -> None:
        super().__init__(errors)
        self.errors = errors

    def __str__(self) -> str:
        return "\n".join(["the version fails `model check`:", *map(str, self.errors)])
