"""Who a letter goes to: reading the lender's file of addresses, and putting one on a letter."""

import html
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

from scorestream.errors import ScorestreamError
from scorestream.tables import InputTable, read_table
from scorestream_registry.compliance.notices.content import LetterHeldBack
from scorestream_registry.compliance.notices.letter_templates import CONTROL_CHARACTERS

ADDRESS_COLUMNS = ("applicant_id", "application_id", "name", "address")
ADDRESSEE_SLOT = "<!--addressee-->"
"""Marks the place in a stored page where the addressee goes."""

_OPTIONAL_COLUMNS = {
    "address_2": ("address_2", "address2", "address_line_2"),
    "city": ("city",),
    "state": ("state",),
    "zip": ("zip", "zip_code", "zipcode", "postal_code"),
    "country": ("country",),
}
_CITY_LINE = re.compile(r", *(?=[^,]+,? +[A-Za-z]{2},? +\d{5}(?:-\d{4})?$)")
_BODY_START = re.compile(r"<body\b[^>]*>", re.IGNORECASE)
# A page without the slot has no room for an address, so a sheet that carries one goes before it.
_COVER_SHEET = """
<style>
@page {{ size: letter; margin: 0.6in 0.8in; }}
.cover .addressee {{ margin: 0; font: 10pt/1.2 sans-serif; white-space: pre; }}
@media print {{
  .cover {{ height: 3in; break-after: page; }}
  .cover .addressee {{ position: absolute; top: 1.57in; left: 0.2in; }}
}}
</style>
<div class="cover">{block}</div>
"""


class Addressee(NamedTuple):
    """A person's name and postal address. Line breaks in `address` are kept."""

    name: str
    address: str

    @property
    def is_complete(self) -> bool:
        return bool(_tidy(self.name) and _tidy(self.address))

    @property
    def lines(self) -> list[str]:
        """The lines to print. An address typed on one line breaks before its city.

        Stored PDFs are encrypted under these lines, so an addressee must always give the same.
        """
        address_lines = self.address.replace("\\n", "\n").strip().splitlines()
        if len(address_lines) == 1:
            address_lines = _CITY_LINE.split(address_lines[0], maxsplit=1)
        return [line for line in map(_tidy, [self.name, *address_lines]) if line]

    @property
    def address_cell(self) -> str:
        """The address as a table holds it: on one line, if that is read back as the same lines."""
        _, *address_lines = self.lines
        one_line = ", ".join(address_lines)
        return (
            one_line
            if Addressee(self.name, one_line).lines == self.lines
            else "\n".join(address_lines)
        )


class AddressRow(NamedTuple):
    """One row of a file of addresses. It has an applicant's id, an application's, or both."""

    applicant_id: str | None
    application_id: str | None
    addressee: Addressee
    garbling: str | None = None
    """Why its letters may not be those that were typed."""


class AddressBook:
    """Addresses by applicant or by application."""

    def __init__(self, rows: Iterable[AddressRow]) -> None:
        self._by_applicant: dict[str | None, list[AddressRow]] = {}
        self._by_application: dict[str | None, list[AddressRow]] = {}
        for row in rows:
            if row.applicant_id:
                self._by_applicant.setdefault(row.applicant_id, []).append(row)
            if row.application_id:
                self._by_application.setdefault(row.application_id, []).append(row)

    def addressee(self, application_id: str, applicant_id: str | None, is_joint: bool) -> Addressee:
        """Return a letter's addressee. Raises LetterHeldBack unless there is exactly one."""
        own_rows = self._by_applicant.get(applicant_id, [])
        rows = [row for row in own_rows if row.application_id == application_id] or own_rows
        if not rows and is_joint:
            # The application's address could be the other person's, who would read this score.
            raise LetterHeldBack(
                "the addresses have no row with its applicant_id, which a joint application needs"
            )
        if not rows:
            rows = self._by_application.get(application_id, [])
            rows = [row for row in rows if not (row.applicant_id and applicant_id)]
        if not rows:
            raise LetterHeldBack("the addresses have no row for it")
        if len({tuple(row.addressee.lines) for row in rows}) > 1:
            raise LetterHeldBack("the addresses have several rows for it, which differ")
        addressee = rows[0].addressee
        if not addressee.is_complete:
            raise LetterHeldBack("its row of the addresses lacks the name or the address")
        if rows[0].garbling:
            raise LetterHeldBack(f"its row of the addresses {rows[0].garbling}")
        return addressee


def read_addresses(source: InputTable | str | os.PathLike[str]) -> AddressBook:
    """Read a table of `applicant_id` or `application_id`, `name` and `address`."""
    table = (
        source if isinstance(source, InputTable) else read_table(source, expected=ADDRESS_COLUMNS)
    )
    columns = {name: table.require(name) for name in ("name", "address")}
    ids = {name: found for name in ADDRESS_COLUMNS[:2] if (found := table.find(name))}
    if not ids:
        raise ScorestreamError(f"{table.path} needs a column applicant_id or application_id")
    for name, spellings in _OPTIONAL_COLUMNS.items():
        if found := next(filter(None, map(table.find, spellings)), None):
            columns[name] = found
    rows = map(_address_row, text_rows(table, columns | ids))
    return AddressBook(row._replace(garbling=table.garbling(row.addressee)) for row in rows)


def text_rows(table: InputTable, columns: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Stream a table's rows as text, given our name for each of its columns. Blank is empty."""
    for batch in table.batches(list(columns.values())):
        cells = [batch.column(column).cast(pa.string()).to_pylist() for column in columns.values()]
        for row in zip(*cells, strict=True):
            yield {name: cell or "" for name, cell in zip(columns, row, strict=True)}


def addressed_text(text: str, addressee: Addressee | None) -> str:
    """Return a stored letter's text with the addressee above it."""
    return "\n".join([*addressee.lines, "", text]) if addressee else text


def addressed_page(page: str, addressee: Addressee | None) -> str:
    """Return a stored letter's HTML with the addressee where an envelope's window shows it.

    Letters are resent through this function, so its output for a stored page must never change.
    """
    if addressee is None:
        return page
    lines = html.escape("\n".join(addressee.lines))
    block = f'<address class="addressee">{lines}</address>'
    if ADDRESSEE_SLOT in page:
        return page.replace(ADDRESSEE_SLOT, block, 1)
    body_start = _BODY_START.search(page)
    position = body_start.end() if body_start else 0
    return page[:position] + _COVER_SHEET.format(block=block) + page[position:]


def _address_row(cells: Mapping[str, str]) -> AddressRow:
    lines = [cells["address"]]
    if cells["address"]:
        zip_code = cells.get("zip", "")
        if zip_code.isdigit() and cells.get("state"):
            zip_code = zip_code.zfill(5)  # A spreadsheet drops the zero of 02134.
        region = f"{cells.get('state', '')} {zip_code}".strip()
        city_line = ", ".join(filter(None, [cells.get("city"), region]))
        lines += [cells.get("address_2", ""), city_line, cells.get("country", "")]
    addressee = Addressee(cells["name"], "\n".join(filter(None, lines)))
    return AddressRow(cells.get("applicant_id"), cells.get("application_id"), addressee)


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", CONTROL_CHARACTERS.sub(" ", text)).split())
