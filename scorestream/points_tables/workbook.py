"""A version as a workbook for a credit committee, which `model import` reads back."""

import io
from collections.abc import Iterator, Sequence

import xlsxwriter
from msgspec.structs import replace
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from scorestream.errors import ScorestreamError
from scorestream.pmml.values import fold
from scorestream.points_tables.bin_labels import write_label
from scorestream.points_tables.card import PointsTable, best_points, number_text
from scorestream.points_tables.from_model import ModelTable, table_of
from scorestream.points_tables.layout import BEST_BIN, CUT_OFFS, DIRECTION_LABEL, SETTINGS_SHEET
from scorestream.scoring import Model
from scorestream.scoring.config import Config, Rule, to_toml

CellValue = str | float | None

# Each column of the table, with its width in characters.
_COLUMNS = {
    "Characteristic": 26,
    "Attribute": 34,
    "Points": 10,
    "Baseline": 12,
    "Share of sample": 12,
    "Reason code": 20,
    "Reason": 52,
    "Field": 20,
    "Type": 16,
}
_HOW_TO_EDIT = (
    "The score is the base points plus the points of one attribute of each characteristic."
    " Changes to the table and the cut-offs are read back by scorestream model import."
)
_NAVY = "#1F3864"
_OPERATOR_WORDS = {
    "equal": "is",
    "notEqual": "is not",
    "lessThan": "is under",
    "lessOrEqual": "is at most",
    "greaterThan": "is over",
    "greaterOrEqual": "is at least",
    "isIn": "is one of",
    "isNotIn": "is none of",
    "isMissing": "is missing",
    "isNotMissing": "is given",
}


class _Styles:
    """The workbook's cell formats."""

    def __init__(self, book: xlsxwriter.Workbook) -> None:
        self.title = book.add_format({"bold": True, "font_size": 16, "font_color": _NAVY})
        self.label = book.add_format({"bold": True, "font_color": "#595959"})
        self.plain = book.add_format({"align": "left"})
        self.aside = book.add_format({"italic": True, "font_color": "#595959"})
        self.code = book.add_format({"font_name": "Consolas", "num_format": "@"})
        heading = {"bold": True, "font_color": "white", "bg_color": _NAVY, "text_wrap": True}
        self.heading = book.add_format(heading | {"valign": "vcenter", "indent": 1})
        self.number_heading = book.add_format(heading | {"valign": "vcenter", "align": "right"})
        self.first_row = self._row(book, {"top": 1, "top_color": "#A6A6A6"})
        self.later_row = self._row(book, {})

    @staticmethod
    def _row(book: xlsxwriter.Workbook, border: dict[str, object]) -> list[Format]:
        # As text, so that a spreadsheet does not make a date of a bin typed as 1-5.
        text = {"text_wrap": True, "num_format": "@", "indent": 1}
        by_column: dict[str, dict[str, object]] = {
            "Characteristic": text | {"bold": True},
            "Points": {"align": "right", "bold": True, "bg_color": "#EEF3FB"},
            "Baseline": {"align": "right"},
            "Share of sample": {"num_format": "0.0%"},
        }
        return [
            book.add_format(by_column.get(name, text) | border | {"valign": "top"})
            for name in _COLUMNS
        ]


def write_workbook(model: Model, title: str) -> tuple[bytes, list[str]]:
    """Return the xlsx file, and notes on anything about the version that it does not hold."""
    exported = table_of(model)
    notes = list(exported.table.notes)
    if model.config.cards:
        notes.append(f"the other cards are not in the workbook: {', '.join(model.config.cards)}")
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        book.set_properties({"title": title})
        styles = _Styles(book)
        _write_points(_add_sheet(book, "Points"), styles, model, exported, title)
        _write_policy(_add_sheet(book, "Policy"), styles, model.config, notes)
        sheet = _add_sheet(book, SETTINGS_SHEET)
        sheet.set_column(0, 0, 110)
        for row, line in enumerate(_settings(model.config, exported.table).split("\n")):
            _write_row(sheet, row, [line], [styles.code])
    return content.getvalue(), notes


def _add_sheet(book: xlsxwriter.Workbook, name: str) -> Worksheet:
    sheet = book.add_worksheet(name)
    sheet.hide_gridlines(2)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    sheet.set_footer("&L&F&RPage &P of &N")
    return sheet


def _write_points(
    sheet: Worksheet, styles: _Styles, model: Model, exported: ModelTable, title: str
) -> None:
    for column, (name, width) in enumerate(_COLUMNS.items()):
        is_empty = name == "Share of sample" and model.reference is None
        sheet.set_column(column, column, width, None, {"hidden": is_empty})
    _write_row(sheet, 0, [title], [styles.title])
    _write_row(sheet, 1, [_HOW_TO_EDIT], [styles.aside])
    row = 3
    for fact in _facts(model, exported.table):
        _write_row(sheet, row, fact, [styles.label, styles.plain])
        row += 1
    row += 1
    headings = [
        styles.number_heading
        if name in ("Points", "Baseline", "Share of sample")
        else styles.heading
        for name in _COLUMNS
    ]
    _write_row(sheet, row, list(_COLUMNS), headings)
    sheet.set_row(row, 32)
    sheet.repeat_rows(row)
    for cells in _table_rows(model, exported):
        row += 1
        _write_row(sheet, row, cells, styles.first_row if cells[0] else styles.later_row)


def _facts(model: Model, table: PointsTable) -> Iterator[tuple[str, CellValue]]:
    config = model.config
    lowest, highest = (number_text(round(score, 6)) for score in table.score_range)
    scaling = config.scaling
    if config.about.purpose:
        yield "Purpose", config.about.purpose
    if config.about.owner:
        yield "Owner", config.about.owner
    yield "Score range", f"{lowest} to {highest}"
    yield DIRECTION_LABEL, "worse" if table.high_is_bad else "better"
    if scaling.base_score is not None and scaling.pdo is not None:
        odds = f"{scaling.good_odds} good" if scaling.good_odds else f"{scaling.bad_odds} bad"
        anchor = number_text(scaling.base_score)
        yield "Scale", f"{anchor} at {odds} odds; {number_text(scaling.pdo)} points double them"
    for key in CUT_OFFS:
        if (cut_off := getattr(config.policy, key)) is not None:
            yield key.replace("_", " ").capitalize(), cut_off
    yield "Digest when exported", model.definition.digest


def _table_rows(model: Model, exported: ModelTable) -> Iterator[list[CellValue]]:
    """Yield the base points and each bin. What holds for the rows below is written once."""
    yield ["Base points", None, exported.table.base_points]
    unwritten = {fold(code): text for code, text in model.config.reasons.items()}
    for line, characteristic in enumerate(exported.table.characteristics):
        counts = model.reference.characteristics[line] if model.reference else []
        best = best_points(characteristic.bins, model.high_is_bad)
        # As a number, it would be left behind when the best bin's points are changed.
        baseline = BEST_BIN if characteristic.baseline == best else characteristic.baseline
        code = None
        for row, bin in enumerate(characteristic.bins):
            is_first = row == 0
            yield [
                characteristic.name if is_first else None,
                write_label(bin.condition, characteristic.kind),
                bin.points,
                baseline if is_first else None,
                counts[exported.positions[line][row]] / sum(counts) if any(counts) else None,
                bin.code if bin.code != code else None,
                unwritten.pop(fold(bin.code or ""), None),
                characteristic.field if is_first else None,
                characteristic.kind if is_first else None,
            ]
            code = bin.code


def _write_policy(sheet: Worksheet, styles: _Styles, config: Config, notes: list[str]) -> None:
    sheet.set_column(0, 0, 26)
    sheet.set_column(1, 1, 60)
    sheet.set_column(2, 2, 50)
    _write_row(sheet, 0, ["Policy"], [styles.title])
    edit_elsewhere = f"For reading only. Change the policy on the sheet {SETTINGS_SHEET}."
    _write_row(sheet, 1, [edit_elsewhere], [styles.aside])
    grades = sorted(config.grades.items(), key=lambda grade: -grade[1])
    sections: dict[tuple[str, ...], Sequence[Sequence[CellValue]]] = {
        ("Rule", "When", "Reason"): [
            (rule.outcome.capitalize(), _rule_text(rule), config.reasons.get(rule.code, rule.code))
            for rule in config.policy.rules
        ],
        ("Formula", "Is"): list(config.values.items()),
        ("Grade", "At least"): grades,
        ("Offer", "Is"): [(term, str(value)) for term, value in config.offer.items()],
        ("Note", "Says"): [(str(number), note) for number, note in enumerate(notes, 1)],
    }
    if not any(sections.values()):
        _write_row(sheet, 3, ["This version has no rules, grades or offer."], [styles.aside])
    row = 3
    for headings, lines in sections.items():
        if lines:
            _write_row(sheet, row, headings, [styles.heading] * len(headings))
            for offset, cells in enumerate(lines, 1):
                _write_row(sheet, row + offset, cells, [styles.plain] * len(headings))
            row += len(lines) + 2


def _rule_text(rule: Rule) -> str:
    values = rule.value if isinstance(rule.value, list) else [rule.value]
    written = ", ".join(str(value) for value in values if value is not None)
    return rule.when or f"{rule.field} {_OPERATOR_WORDS[rule.operator or '']} {written}".strip()


def _settings(config: Config, table: PointsTable) -> str:
    """Return the model.toml without what the table holds, or what edited points would outdate."""
    codes = {fold(bin.code or "") for each in table.characteristics for bin in each.bins}
    reasons = {code: text for code, text in config.reasons.items() if fold(code) not in codes}
    policy = replace(config.policy, **dict.fromkeys(CUT_OFFS))
    settings = to_toml(
        replace(config, policy=policy, reasons=reasons, baselines=None, reference=None)
    )
    return f"# The rest of model.toml. `scorestream model import` reads it back.\n{settings}"


def _write_row(
    sheet: Worksheet, row: int, cells: Sequence[CellValue], formats: Sequence[Format]
) -> None:
    for column, style in enumerate(formats):
        value = cells[column] if column < len(cells) else None
        if value is None:
            sheet.write_blank(row, column, None, style)
        elif isinstance(value, str):
            if sheet.write_string(row, column, value, style):
                raise ScorestreamError("a label is too long for an xlsx cell; export PMML instead")
        elif float(f"{value:.16g}") == value or style.num_format == "0.0%":
            sheet.write_number(row, column, value, style)
        else:
            # A cell holds 16 digits, and these points need 17 to stay the same.
            sheet.write_string(row, column, number_text(value), style)
