"""`[lender]` and `[notices]` of scorestream.toml."""

from typing import Annotated

import msgspec

from scorestream.errors import ScorestreamError

Translated = str | dict[str, str]
"""One text for every language, or a text for each language's tag."""

_Days = Annotated[int, msgspec.Meta(ge=1, le=365)]


class Lender(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The creditor, and the federal agency that oversees it."""

    name: str = ""
    address: str = ""
    agency_name: str = ""
    agency_address: str = ""
    phone: str = ""
    signer: Translated = ""
    """The person or department that signs the letters."""
    signer_title: Translated = ""

    def required_details(self) -> dict[str, str]:
        """Return what Regulation B has a notice say of the lender. None of it has a default."""
        names = ("name", "address", "agency_name", "agency_address")
        details: dict[str, str] = {name: getattr(self, name) for name in names}
        if missing := [name for name, value in details.items() if not value.strip()]:
            raise ScorestreamError(
                f"a notice must name the lender and its federal agency: set {', '.join(missing)} "
                f"under [lender] in scorestream.toml, or as SCORESTREAM_LENDER_{missing[0].upper()}"
            )
        return details


class BureauContact(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How an applicant reaches a credit bureau."""

    address: str
    phone: str


class NoticeSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How letters are written, and what is kept of them."""

    templates: str | None = None
    """A folder whose files replace, or add languages and fonts to, the built-in ones."""
    bureaus: dict[str, BureauContact] = {}
    """By name, for applications that give only that."""
    products: dict[str, Translated] = {}
    """What applicants call the product that each model decides."""
    offer_days: _Days = 30
    """How long after its letter a counteroffer can be accepted."""
    response_days: _Days = 30
    """How long after its letter the applicant has to complete an application."""
    keep_addresses: bool = False
    """Whether the log keeps the name and address that a letter was printed with."""
