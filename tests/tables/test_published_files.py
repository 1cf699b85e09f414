"""Files as they are published: packed, with footers, with markers, or with no header."""

import gzip
import io
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter

from scorestream.errors import ScorestreamError
from scorestream.tables import read_table, write_table
from scorestream.tables.formats import packed, parquet


def zipped(**files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._table", "resource fork")
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def written(path, columns, rows):
    with write_table(path, columns) as writer:
        writer.write_rows(rows)
    return path


def faults(table, columns=None):
    return [str(fault) for rows in table.rows(columns) for _, fault in sorted(rows.faults.items())]


PACKINGS = pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped(table=data)])


@PACKINGS
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "parquet"])
def test_any_format_may_be_packed(tmp_path, suffix, pack):
    plain = written(tmp_path / f"t.{suffix}", ["id", "home"], [["007", "own"]])
    (tmp_path / "packed").write_bytes(pack(plain.read_bytes()))
    assert read_table(tmp_path / "packed").read().to_pylist() == [{"id": "007", "home": "own"}]


def test_a_zip_of_several_files_is_refused(tmp_path):
    (tmp_path / "t.zip").write_bytes(zipped(march="a\n1\n", april="a\n2\n"))
    with pytest.raises(ScorestreamError, match="holds 2 files; unzip the table that you need"):
        read_table(tmp_path / "t.zip")


@PACKINGS
@pytest.mark.parametrize("start", [b"a\n", b"PAR1"])
def test_what_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch, pack, start):
    monkeypatch.setattr(packed, "ALWAYS_UNPACKED_BYTES", 100_000)
    (tmp_path / "t").write_bytes(pack(start + b"\n" * 2_000_000))
    with pytest.raises(ScorestreamError, match="unpacks to over 200 times its size"):
        read_table(tmp_path / "t").read()


def test_one_long_text_in_every_cell_is_measured_before_it_is_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "ALWAYS_UNPACKED_BYTES", 100_000)
    monkeypatch.setattr(parquet, "MOST_TEXT_BYTES_IN_A_RUN", 100_000)
    cells = ["x" * 30_000] * 200
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet().write_column(0, 0, cells)
    pyarrow.parquet.write_table(pa.table({"a": cells}), tmp_path / "t.parquet")
    for path in tmp_path.iterdir():
        with pytest.raises(ScorestreamError, match=r"unpacks to .* save it as CSV"):
            read_table(path).read()


def test_a_float32_is_its_shortest_decimal(tmp_path):
    pyarrow.parquet.write_table(pa.table({"x": pa.array([20.3], pa.float32())}), tmp_path / "t")
    assert read_table(tmp_path / "t").read()["x"].to_pylist() == [20.3]


def test_a_formula_with_no_saved_value_is_an_error_of_its_row(tmp_path):
    book = openpyxl.Workbook()
    book.active.append([])
    for row in [["id", "income"], ["A", "=12*100"], ["B", 5], ["=A4", "=B4"]]:
        book.active.append([None, *row])
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    problem = "a formula with no saved value; open and save the workbook in a spreadsheet"
    assert faults(table, ["income"]) == [
        f"line 3 has in income {problem}",
        f"line 5 has in id {problem}",
    ]
    assert next(table.rows()).records()[1] == {"id": "B", "income": "5"}


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_totals_and_headings_are_never_applicants(tmp_path, suffix):
    rows = [
        ["A1", 20],
        ["Total amount lent under policy 1: 123456", None],
        ["A2", None],
        ["Declined", None],
        ["Subtotal", 20],
        ["A3", 10],
        ["Total loans", 30],
    ]
    notes = []
    path = written(tmp_path / f"t.{suffix}", ["id", "util"], rows)
    table = read_table(path, on_note=notes.append)
    assert [fault.split()[1] for fault in faults(table)] == ["3", "5", "6", "8"]
    assert table.read()["id"].to_pylist() == table.read()["id"].to_pylist() == ["A1", "A2", "A3"]
    assert notes == [f"{path}: left out the totals or headings on these lines: 3, 5, 6, 8"]


def test_a_row_of_dashes_is_no_applicant_but_a_row_of_markers_is(tmp_path):
    (tmp_path / "t.csv").write_text("income,debt\n,-\n100,5\nNA,\n")
    assert faults(read_table(tmp_path / "t.csv")) == ["line 2 holds nothing but dashes"]


def test_an_applicant_with_one_value_is_no_heading(tmp_path):
    rows = [["own", 1], ["with parents", None], ["Total Wireless", 2], ["rent", None]]
    assert faults(read_table(written(tmp_path / "t.csv", ["home", "n"], rows))) == []


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "parquet"])
def test_the_user_can_name_what_is_missing(tmp_path, suffix):
    path = written(tmp_path / f"t.{suffix}", ["n", "home"], [[-999.0, "Unknown"], [5, "own"]])
    table = read_table(path, missing=["-999", "unknown"])
    assert table.read().to_pydict() == {"n": [None, "5"], "home": [None, "own"]}


@pytest.mark.parametrize("content", ["T36,24\nT60,5\n", "T36 24\nT60 5\n", " T36  24 \n T60   5\n"])
def test_columns_without_a_header_are_numbered(tmp_path, content):
    (tmp_path / "t").write_text(content)
    table = read_table(tmp_path / "t", header=False)
    assert table.read().to_pydict() == {"1": ["T36", "T60"], "2": ["24", "5"]}
    with pytest.raises(ScorestreamError, match="named by number, from 1 to 2"):
        table.require("term")
    with pytest.raises(ScorestreamError, match="give --no-header"):
        read_table(tmp_path / "t").require("2")


def test_spaces_separate_cells_only_where_nothing_else_does(tmp_path):
    (tmp_path / "t").write_text('"home type" n\n"with parents" 2\nown 3\n')
    assert read_table(tmp_path / "t").read()["home type"].to_pylist() == ["with parents", "own"]
    (tmp_path / "t").write_text("home type\nwith parents\n")
    assert read_table(tmp_path / "t", expected=["home_type"]).columns == ["home type"]


@pytest.mark.parametrize(
    ("firsts", "lines"),
    [
        (["A1", "first", "A2", "Total", "Average"], ["5", "6"]),
        (["own", "rent", "Total", "Mean"], ["4", "5"]),
        (["good", "poor", "Average"], []),
    ],
)
def test_a_total_is_found_beside_an_average_or_a_repeated_header(tmp_path, firsts, lines):
    path = written(tmp_path / "t.csv", ["first", "n"], [[first, 1] for first in firsts])
    assert [fault.split()[1] for fault in faults(read_table(path))] == lines


LOANS = [["A1", "own", 1000, 30], ["A2", "rent", 2500, 41], ["A3", "own", 400, 52]]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("last_rows", "lines"),
    [
        ([[None, None, 3900, 123]], [5]),
        ([[None, None, "$3,900.00", 41]], [5]),
        ([[None, None, 3900, None], ["Source: the loan book", None, None, None]], [5, 6]),
        ([[None, "Total", 3900, None], [None, "Average", 1300, 41]], [5, 6]),
        ([[None, "Subtotal", 3900, None], ["A4", "own", 100, 20], [None, None, 4000, 143]], [5, 7]),
        ([[None, None, 3800, 41]], []),
        ([[None, "own", 3900, 123]], []),
        ([[None, "Total", 5, 5], [None, "own", 5, 5], [None, "Total", 5, 5]], []),
    ],
)
def test_a_total_is_found_after_a_blank_first_cell(tmp_path, suffix, last_rows, lines):
    path = written(tmp_path / f"t.{suffix}", ["id", "home", "amount", "age"], LOANS + last_rows)
    for columns in (None, ["age"]):
        assert [int(fault.split()[1]) for fault in faults(read_table(path), columns)] == lines


def test_sums_are_of_the_whole_of_a_long_file(tmp_path):
    rows = [[f"A{number}", 2.5] for number in range(40_000)]
    path = written(tmp_path / "t.csv", ["id", "amount"], [*rows, [None, 100_000]])
    assert faults(read_table(path)) == ["line 40002 is a row of totals"]
