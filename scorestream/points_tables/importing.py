"""From a modeller's points table to a PMML Scorecard and a model.toml."""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import tomli_w
from msgspec.structs import replace

from scorestream.errors import ScorestreamError
from scorestream.points_tables.bin_labels import detect_dialect
from scorestream.points_tables.bins import ClosedSide, resolve_bins
from scorestream.points_tables.card import (
    PointsBin,
    PointsCharacteristic,
    PointsTable,
    best_points,
    number_text,
)
from scorestream.points_tables.layout import SETTINGS_SHEET, TableLayout, find_layout
from scorestream.points_tables.to_pmml import write_pmml
from scorestream.scoring import build
from scorestream.scoring.config import Config, to_config, to_settings
from scorestream.tables import read_sheets
from scorestream.tables.formats.packed import TableFile
from scorestream.tables.formats.text_file import TextFile
from scorestream.tables.header import filled_width
from scorestream.tables.rows import Sheet

MOST_CELLS = 200_000
MOST_LABEL_CHARACTERS = 10_000
MOST_BINS = 1_000

# These tell the separator of a CSV file whose labels are full of other separators.
_USUAL_HEADINGS = ("variable", "characteristic", "bin", "attribute", "points", "score")
_MOST_JSON_CHARACTERS = 10_000_000
_DECIMAL_COMMA = re.compile(r"\d,(\d{1,2}|\d{4,})(?![\d.])|(?<![\d.,])0,\d")
_DECIMAL_POINT = re.compile(r"\d\.(\d{1,2}|\d{4,})(?!\d)|(?<![\d.,])0\.\d")
_ROUND_THOUSANDS = re.compile(r"[1-9]\d*\.000(?!\d)")


@dataclass(frozen=True)
class ImportedCard:
    """What a points table was understood to say, and the files that say the same."""

    table: PointsTable
    points_column: str
    pmml: bytes
    config_toml: str

    def save(self, folder: Path) -> None:
        """Write model.pmml and model.toml. A file that says something else is never replaced."""
        files = {folder / "model.pmml": self.pmml, folder / "model.toml": self.config_toml.encode()}
        for path, content in files.items():
            if path.exists() and path.read_bytes() != content:
                raise ScorestreamError(f"{path} exists with other content: choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            path.write_bytes(content)


def import_table(
    path: str | Path,
    *,
    closed: ClosedSide | None = None,
    points_column: str | None = None,
    high_is_bad: bool = False,
    charset: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    missing: Sequence[str] = (),
    header: bool = True,
) -> ImportedCard:
    """Read a points table. Whatever it leaves in doubt is a ScorestreamError that names the cell.

    `closed` says which end belongs to ranges such as `18-25` and `25-40`. `missing` are more
    labels of the bin for missing values. Without a `header`, the columns are the variable, the bin
    and the points. The other options are those of `read_table`.
    """
    sheets = _read_json(Path(path), charset) or read_sheets(
        path, most_cells=MOST_CELLS, expected=_USUAL_HEADINGS, charset=charset, sheet=sheet
    )
    if not header:
        sheets = [_with_header(path, each) for each in sheets]
    try:
        layout = find_layout([s for s in sheets if s.name != SETTINGS_SHEET], points_column)
        table = _to_table(layout, closed, decimal, missing, high_is_bad or layout.high_is_bad)
        config = _to_config(layout, table, sheets)
        pmml = write_pmml(table)
        # The other cards of a version are files of their own, which a workbook does not hold.
        build(pmml, None if config.cards else config)
    except ScorestreamError as error:
        raise ScorestreamError(f"{path}: {error}") from None
    for name, files in config.cards.items():
        table.notes.append(
            f"the card {name} is not in the workbook: put its files beside the new model.toml, "
            f"as {files.pmml} and so on. `scorestream model export` writes them"
        )
    points_name = layout.headings.header[layout.headings.columns.points]
    return ImportedCard(table, points_name, pmml, _config_to_fill_in(table, config))


def _with_header(path: str | Path, sheet: Sheet) -> Sheet:
    if max(map(filled_width, sheet.rows), default=0) != 3:
        raise ScorestreamError(f"{path} needs a header, unless it is just variable, bin, points")
    rows = [["variable", "bin", "points"], *sheet.rows]
    return Sheet(sheet.name, rows, sheet.decimal_mark, first_row=-1)


def _to_table(
    layout: TableLayout,
    closed: ClosedSide | None,
    decimal: str | None,
    missing: Sequence[str],
    high_is_bad: bool,
) -> PointsTable:
    for variable in layout.variables.values():
        if len(variable.bins) > MOST_BINS:
            raise ScorestreamError(f"{variable.name} has over {MOST_BINS:,} bins")
        variable.bins = [row.as_missing_if(missing) for row in variable.bins]
    cells = [row.label for variable in layout.variables.values() for row in variable.bins]
    if long := next((cell for cell in cells if len(cell.text) > MOST_LABEL_CHARACTERS), None):
        raise ScorestreamError(f"{long.place} has over {MOST_LABEL_CHARACTERS:,} characters")
    labels = [cell.text for cell in cells]
    dialect = detect_dialect(
        labels, layout.headings.header, layout.base.text if layout.base else ""
    )
    mark = decimal or ("." if dialect == "scorestream" else _decimal_mark(layout, labels))
    notes = list(layout.notes)
    gives_reasons = layout.has_baselines or dialect != "scorestream"
    characteristics = []
    for variable in layout.variables.values():
        try:
            resolved = resolve_bins(variable, dialect, mark, closed)
        except ScorestreamError as error:
            raise ScorestreamError(f"{variable.name}: {error}") from None
        notes += [f"{variable.name}: {note}" for note in resolved.notes]
        bins: list[PointsBin] = []
        code = variable.name
        for row, condition in zip(variable.bins, resolved.conditions, strict=True):
            code = row.code or code
            if condition:
                bins.append(PointsBin(condition, row.points, code))
        if not bins:
            raise ScorestreamError(f"{variable.name} has no bin that a value could be in")
        baseline = variable.baseline
        if baseline is None and gives_reasons:
            baseline = best_points(bins, high_is_bad)
        characteristics.append(
            PointsCharacteristic(
                variable.name, variable.field_name, resolved.kind, tuple(bins), baseline
            )
        )
    return PointsTable(layout.base_points, tuple(characteristics), high_is_bad, notes)


def _decimal_mark(layout: TableLayout, labels: Sequence[str]) -> str | None:
    """Return the decimal mark of the labels, or None if nothing in the table shows it."""
    headings = layout.headings
    # In brackets or alone between two numbers, a comma may separate the edges.
    telling = [text for text in labels if not re.fullmatch(r"[\[(][^;]*|[-\d., ]+", text)]
    telling += [text for text in labels if re.fullmatch(r"[\d.,]+ ?- ?[\d.,]+", text)]
    if headings.sheet.name is None:
        telling += headings.written_points()
    if any(map(_DECIMAL_COMMA.search, telling)):
        return None if any(map(_DECIMAL_POINT.search, telling)) else ","
    is_written_by_program = headings.sheet.name is None or headings.columns.low is not None
    if any(map(_DECIMAL_POINT.search, [*labels, *telling])):
        return "."
    if any(map(_ROUND_THOUSANDS.search, labels)) and headings.sheet.decimal_mark != ",":
        return None
    return headings.sheet.decimal_mark if is_written_by_program else None


def _to_config(layout: TableLayout, table: PointsTable, sheets: Sequence[Sheet]) -> Config:
    """Return an exported workbook's settings, with the table's wording and cut-offs."""
    settings = next((sheet for sheet in sheets if sheet.name == SETTINGS_SHEET), None)
    lines = [row[0] for row in settings.rows if row] if settings else []
    try:
        config = to_config(tomllib.loads("\n".join(lines)), f"the sheet {SETTINGS_SHEET}")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ScorestreamError(f"the sheet {SETTINGS_SHEET} is not valid TOML: {error}") from None
    policy = replace(config.policy, **layout.cut_offs)
    config = replace(config, policy=policy, reasons=config.reasons | _wording(layout))
    if settings or not (codes := dict(_special_codes(table))):
        return config
    return replace(config, fields=replace(config.fields, special_codes=codes))


def _wording(layout: TableLayout) -> dict[str, str]:
    wording: dict[str, str] = {}
    for variable in layout.variables.values():
        code = variable.name
        for row in variable.bins:
            code = row.code or code
            if row.wording and wording.setdefault(code, row.wording) != row.wording:
                raise ScorestreamError(
                    f"the row of {row.label} gives a second wording to the reason code {code}"
                )
    return wording


def _special_codes(table: PointsTable) -> Iterator[tuple[str, tuple[float, ...]]]:
    """Yield by field the numbers that are taken out of a range, and so are no quantities."""
    for characteristic in table.characteristics:
        conditions = [bin.condition for bin in characteristic.bins]
        ranges = [span for condition in conditions for span in condition.ranges]
        numbers = [number for condition in conditions for number in condition.numbers]
        # Zero is set apart because it is common, and it is still a quantity.
        if codes := tuple(n for n in numbers if n and any(n in span for span in ranges)):
            yield characteristic.field, codes


def _config_to_fill_in(table: PointsTable, config: Config) -> str:
    """Return the settings, followed by commented lines for what a live version still needs."""
    lowest, highest = (number_text(round(score, 6)) for score in table.score_range)
    side = "above" if table.high_is_bad else "below"
    text = tomli_w.dumps({name: keys for name, keys in to_settings(config).items() if keys})
    if config.policy == Config().policy:
        text += (
            f"\n# Scores run from {lowest} to {highest}. Set the cut-offs.\n# [policy]\n"
            f"# decline_at_or_{side} =\n# refer_at_or_{side} =\n"
        )
    codes = [bin.code for each in table.characteristics for bin in each.bins if bin.code]
    if unworded := {code: "" for code in codes if code not in config.reasons}:
        lines = tomli_w.dumps({"reasons": unworded}).splitlines()
        text += "\n# Word each reason as an applicant should read it in a letter.\n"
        if config.reasons:
            lines[0] = "Add these under [reasons]:"
        text += "".join(f"# {line}\n" for line in lines)
    if config.scaling == Config().scaling:
        text += (
            "\n# With the card's scale, each decision also has a bad probability.\n"
            '# [scaling]\n# base_score = 600\n# good_odds = "50:1"\n# pdo = 20\n'
        )
    return text.lstrip()


class _JsonObject(list[tuple[str, object]]):
    """A JSON object that keeps a repeated key, so that it is refused as an overlap."""


def _read_json(path: Path, charset: str | None) -> list[Sheet] | None:
    """Return as a sheet toad's `{variable: {bin: points}}`, or a list of rows; else None."""
    file = TableFile(path)
    if file.kind != "text":
        return None
    text_file = TextFile(file, charset)
    if not re.match(r"\{|\[\s*\{", text_file.start()):
        return None
    with text_file.open() as (text, _):
        content = text.read(_MOST_JSON_CHARACTERS).removeprefix("\ufeff")
    try:
        document = json.loads(
            content, object_pairs_hook=_JsonObject, parse_float=str, parse_int=str
        )
    except (json.JSONDecodeError, RecursionError) as error:
        if getattr(error, "msg", "") == "Extra data":
            return None
        raise ScorestreamError(f"{path} is not valid JSON of at most 10 MB: {error}") from None
    if isinstance(document, _JsonObject):
        rows = [["name", "value", "score"]]
        for name, bins in document:
            members = bins if isinstance(bins, _JsonObject) else [("", bins)]
            rows += [[name, label, _json_cell(points)] for label, points in members]
    else:
        records = [dict(record) for record in document if isinstance(record, _JsonObject)]
        header = list(dict.fromkeys(key for record in records for key in record))
        if len(header) * len(records) > MOST_CELLS:
            raise ScorestreamError(f"{path} has over {MOST_CELLS:,} cells")
        rows = [header, *([_json_cell(record.get(key)) for key in header] for record in records)]
    return [Sheet(None, rows, decimal_mark=".")]


def _json_cell(value: object) -> str:
    return "" if value is None else str(value)
