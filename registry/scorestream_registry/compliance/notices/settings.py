"""`[lender]` and `[notices]` of scorestream.toml."""

import msgspec

from scorestream.errors import ScorestreamError


class Lender(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The creditor, and the federal agency that oversees it."""

    name: str = ""
    address: str = ""
    agency_name: str = ""
    agency_address: str = ""
    phone: str = ""

    def required(self) -> dict[str, str]:
        """What Regulation B has every notice say. There is no default for any of it."""
        details = msgspec.structs.asdict(self)
        del details["phone"]
        if missing := [name for name, value in details.items() if not value.strip()]:
            raise ScorestreamError(
                f"a notice must name the lender and its federal agency: set {', '.join(missing)} "
                f"under [lender] in scorestream.toml, or as SCORESTREAM_LENDER_{missing[0].upper()}"
            )
        return details


class Contact(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    address: str
    phone: str


class NoticeSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    templates: str | None = None
    """A folder whose files replace, or add languages to, the built-in ones."""
    bureaus: dict[str, Contact] = {}
    """By name, for applications that give only that."""
