"""Printing a letter's HTML as a PDF, with embedded fonts and nothing fetched from outside.

This module needs the `pdf` extra.
"""

import io
import unicodedata
from datetime import datetime
from pathlib import Path

import lxml.html
import plutoprint
from fontTools.ttLib import TTFont, TTLibError

from scorestream.errors import ScorestreamError
from scorestream_registry.compliance.notices.addresses import Addressee, addressed_page
from scorestream_registry.compliance.notices.content import LetterFile, LetterHeldBack

_BUILT_IN_FONTS = Path(__file__).parent / "fonts"

# What the window of a #10 envelope shows of a sheet folded in three, wherever the sheet slides,
# less the eighth of an inch that the Postal Service wants clear.
_WINDOW_WIDTH_POINTS = 3.25 * 72
_WINDOW_HEIGHT_POINTS = 0.875 * 72
_LINE_HEIGHT = 1.2
_ADDRESS_SIZE_POINTS = 10
_SMALLEST_ADDRESS_SIZE_POINTS = 8

# PlutoBook takes leave to break an overlong word as leave to break any word. And it has no grid
# layout, with which stored letters put a term beside its value.
_LAYOUT_RULES = """
:not(bdi) { overflow-wrap: normal !important }
dt { float: left; clear: left; padding-right: 0.6em }
dl { min-width: 2.2in }
"""


class _Font:
    """A font file, and the width of each character that it has, in ems."""

    def __init__(self, path: Path) -> None:
        self.content = path.read_bytes()
        try:
            font = TTFont(io.BytesIO(self.content))
            self.family: str = font["name"].getBestFamilyName()
            self.weight: int = font["OS/2"].usWeightClass
            self.style = "italic" if font["post"].italicAngle else "normal"
            self.widths: dict[str, float] = {
                chr(code): font["hmtx"][glyph][0] / font["head"].unitsPerEm
                for code, glyph in font.getBestCmap().items()
            }
        except (TTLibError, KeyError) as error:
            raise ScorestreamError(f"{path} is not a font that can be read: {error}") from None


class _FontsOnly(plutoprint.ResourceFetcher):
    """Answers for our fonts, and gives nothing for any other URL or file that a page names."""

    def __init__(self, fonts: list[_Font]) -> None:
        self._fonts = {
            f"font:{number}": plutoprint.ResourceData(font.content)
            for number, font in enumerate(fonts)
        }

    def fetch_url(self, url: str) -> plutoprint.ResourceData:
        return self._fonts.get(url) or plutoprint.ResourceData(b"")


class PdfPrinter:
    """Sets letters in the fonts of the lender's folder, if it has any, and then in Noto Sans."""

    def __init__(self, font_folder: Path | None = None) -> None:
        folders = [font_folder, _BUILT_IN_FONTS] if font_folder else [_BUILT_IN_FONTS]
        fonts = [_Font(path) for folder in folders for path in sorted(folder.glob("*.[ot]tf"))]
        self._fetcher = _FontsOnly(fonts)
        self._font_rules = _font_rules(fonts)
        self._widths: dict[str, float] = {}
        for font in sorted(fonts, key=lambda font: (font.weight, font.style) != (400, "normal")):
            self._widths = font.widths | self._widths

    def print(self, page: str, addressee: Addressee | None, made_at: datetime) -> LetterFile:
        """Return the page as a PDF. Raises LetterHeldBack if it would print badly."""
        page = addressed_page(page, addressee)
        self._check_characters(page)
        style = self._font_rules + _LAYOUT_RULES
        if addressee:
            style += f".addressee {{ font-size: {self._address_size(addressee):.2f}pt !important }}"
        book = plutoprint.Book(plutoprint.PAGE_SIZE_LETTER)
        book.custom_resource_fetcher = self._fetcher
        book.load_html(page, user_style=style)
        book.set_metadata(plutoprint.PDF_METADATA_CREATION_DATE, f"{made_at:%Y-%m-%dT%H:%M:%SZ}")
        pdf = io.BytesIO()
        book.write_to_pdf_stream(pdf)
        return LetterFile(pdf.getvalue(), book.get_page_count())

    def _check_characters(self, page: str) -> None:
        document = lxml.html.fromstring(
            page.encode(), parser=lxml.html.HTMLParser(encoding="utf-8")
        )
        unknown = set("".join(map(str, document.itertext()))).difference(self._widths)
        if any(not c.isspace() and unicodedata.category(c) != "Cf" for c in unknown):
            raise LetterHeldBack(
                "it has a character that no font can print: put a .ttf or .otf file with that "
                "script in the folder of [notices] templates"
            )

    def _address_size(self, addressee: Addressee) -> float:
        """Return the size in points at which the whole address shows in the window."""
        lines = addressee.lines
        widest = max(sum(self._widths.get(character, 0) for character in line) for line in lines)
        size = min(
            _ADDRESS_SIZE_POINTS,
            _WINDOW_WIDTH_POINTS / widest,
            _WINDOW_HEIGHT_POINTS / (_LINE_HEIGHT * len(lines)),
        )
        if size < _SMALLEST_ADDRESS_SIZE_POINTS:
            raise LetterHeldBack(
                "its name and address do not fit an envelope's window: "
                "use at most 6 lines of about 45 characters"
            )
        return size


def _font_rules(fonts: list[_Font]) -> str:
    """Return CSS that sets all text in these fonts, so that no machine's own fonts matter."""
    families = list(dict.fromkeys(font.family for font in fonts))
    faces = [
        f"@font-face {{ font-family: letter{families.index(font.family)}; "
        f"font-weight: {font.weight}; font-style: {font.style}; src: url(font:{number}) }}"
        for number, font in enumerate(fonts)
    ]
    choices = ", ".join(f"letter{number}" for number in range(len(families)))
    return "\n".join([*faces, f"* {{ font-family: {choices} !important }}\n"])
