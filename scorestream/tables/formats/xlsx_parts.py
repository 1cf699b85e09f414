"""What the XML parts of an xlsx file show, and calamine does not: its size and its formulas."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from pathlib import PurePosixPath

from lxml import etree

from scorestream.errors import ScorestreamError
from scorestream.tables.formats.packed import MOST_BYTES_IN_MEMORY, TableFile, most_unpacked_bytes

# A sheet is held in memory as a full rectangle, however little of it is filled.
MOST_CELLS = 30_000_000

_WIDE_COLUMN = re.compile(rb""" r=["']([A-Z]{2,7})[0-9]""")
_ROW_NUMBER = re.compile(rb"""row r=["']([0-9]{1,12})""")
_SHARED_TEXT_CELL = re.compile(rb"""t=["']s["'][^>]*>\s*<(?:\w+:)?v>([0-9]{1,9})<""")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ />]")
_CELL_REFERENCE = re.compile(r"([A-Z]+)([0-9]+)")
_RELATIONSHIPS = "xl/_rels/workbook.xml.rels"


def check_size(file: TableFile, archive: zipfile.ZipFile) -> None:
    """Refuse a workbook that would not fit in memory, before any of it is loaded."""
    parts = archive.infolist()
    most_bytes = min(MOST_BYTES_IN_MEMORY, most_unpacked_bytes(file.packed_bytes))
    sheets = [part for part in parts if part.filename.endswith(".xml")]
    if (
        sum(part.file_size for part in parts) > most_bytes
        or any(_area(archive, part) > MOST_CELLS for part in sheets)
        or _shared_text_characters(archive, sheets) > most_bytes
    ):
        raise ScorestreamError(
            f"{file.path} spans over {MOST_CELLS:,} cells or unpacks to over"
            f" {most_bytes // 10**6:,} MB; save it as CSV"
        )


def unsaved_formulas(archive: zipfile.ZipFile, sheet: str) -> dict[int, list[int]]:
    """Return by row the columns whose formulas have no saved value. Both count from 0."""
    part = _sheet_part(archive, sheet)
    if part is None or not any(map(_FORMULA.search, _blocks(archive, part))):
        return {}
    found = defaultdict(list)
    row = -1
    for element in _elements(archive, part, "row"):
        row = int(element.get("r", row + 2)) - 1
        column = -1
        for cell in element.iterfind("{*}c"):
            reference = _CELL_REFERENCE.match(cell.get("r", ""))
            column = _column_number(reference[1].encode()) - 1 if reference else column + 1
            value = cell.findtext("{*}v")
            # A formula whose result is the empty text has an empty value, of the type "str".
            is_saved = value or (value == "" and cell.get("t") == "str")
            if cell.find("{*}f") is not None and not is_saved:
                found[row].append(column)
    return dict(found)


def _sheet_part(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo | None:
    parts = {part.filename: part for part in archive.infolist()}
    if "xl/workbook.xml" not in parts or _RELATIONSHIPS not in parts:
        return None
    targets = {
        element.get("Id"): str(PurePosixPath("/xl", element.get("Target", ""))).lstrip("/")
        for element in _elements(archive, parts[_RELATIONSHIPS], "Relationship")
    }
    for element in _elements(archive, parts["xl/workbook.xml"], "sheet"):
        for attribute, value in element.items():
            if element.get("name") == name and str(attribute).endswith("}id"):
                return parts.get(targets.get(str(value), ""))
    return None


def _area(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> int:
    """Return the cells from A1 to a sheet's farthest row and column, counting at least A to Z."""
    height = 0
    width = 26
    for block in _blocks(archive, part):
        height = max([height, *map(int, _ROW_NUMBER.findall(block))])
        width = max([width, *map(_column_number, set(_WIDE_COLUMN.findall(block)))])
    return height * width


def _shared_text_characters(archive: zipfile.ZipFile, parts: list[zipfile.ZipInfo]) -> int:
    """Return the size of the text that is stored once and loaded for each cell that shows it."""
    lengths = [
        sum(map(len, element.itertext()))
        for part in parts
        if part.filename.lower().endswith("sharedstrings.xml")
        for element in _elements(archive, part, "si")
    ]
    # Short texts cannot add up to much more than the XML that refers to them.
    if max(lengths, default=0) < 100:
        return 0
    return sum(
        lengths[index]
        for part in parts
        for block in _blocks(archive, part)
        for index in map(int, _SHARED_TEXT_CELL.findall(block))
        if index < len(lengths)
    )


def _column_number(letters: bytes) -> int:
    """Return 1 for A, and 27 for AA."""
    return reduce(lambda number, letter: 26 * number + letter - 64, letters, 0)


def _blocks(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> Iterator[bytes]:
    """Stream a part's XML in blocks that each end before a tag."""
    rest = b""
    with archive.open(part) as xml:
        while block := xml.read(1 << 20):
            whole, bracket, started = block.rpartition(b"<")
            yield rest + (whole if bracket else block)
            rest = bracket + started if bracket else b""


def _elements(
    archive: zipfile.ZipFile, part: zipfile.ZipInfo, tag: str
) -> Iterator[etree._Element]:
    with archive.open(part) as xml:
        for _, element in etree.iterparse(xml, tag=f"{{*}}{tag}", resolve_entities=False):
            yield element
            element.clear()
