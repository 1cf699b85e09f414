"""The errors that every layer shares."""


class ScorestreamError(Exception):
    """Says what is wrong, where, and what to do next. Never holds an applicant's value."""


class InvalidApplication(ScorestreamError):
    """An application that can never be scored as it stands: a dead letter, or a row in error."""

    def __init__(self, code: str, field: str | None, message: str) -> None:
        super().__init__(code, field, message)
        self.code = code
        self.field = field
        self.message = message

    def __str__(self) -> str:
        return self.message


class Outage(ScorestreamError):
    """A bad day, not a bad application: the same work may succeed later."""
