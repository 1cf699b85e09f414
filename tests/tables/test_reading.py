import gzip
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from scorestream.errors import ScorestreamError
from scorestream.tables import read_table, write_table
from scorestream.tables.formats import csv, text_file

CLEAN = "id,annual_inc,home\n007,35000.5,Propriété\n008,,NA\n"
ROWS = [
    {"id": "007", "annual_inc": "35000.5", "home": "Propriété"},
    {"id": "008", "annual_inc": None, "home": "NA"},
]
COLUMNS = list(ROWS[0])


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def places(table, columns=None):
    """Each row's line, with its cells or its fault."""
    return [
        (line, str(rows.faults[at]) if at in rows.faults else list(record.values()))
        for rows in table.rows(columns)
        for at, (line, record) in enumerate(zip(rows.lines, rows.records(), strict=True))
    ]


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


SAVED_AS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "gzip": gzip.compress(CLEAN.encode()),
    "no last line end": CLEAN.strip(),
    "title": "Applications, March\n\n" + CLEAN,
    "export details": "Exported by,Jo\nRows,2\n,,\n" + CLEAN,
    "group names": "Applicant,,\n" + CLEAN,
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "rows of separators": CLEAN + ",,\n,,\n",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",35000.5", ', "35,000.5"'),
    "names as words": CLEAN.replace("id,annual_inc", "ID ,Annual Inc"),
    "json lines": '{"id":"007","annual_inc":35000.5,"HOME":"Propriété"}\n{"id":"008","home":"NA"}',
}


@pytest.mark.parametrize("expected", [(), COLUMNS])
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(save, form, expected):
    table = read_table(save(SAVED_AS[form]), expected=expected)
    assert table.read(COLUMNS, numeric=["annual_inc"]).to_pylist() == ROWS


def test_the_first_accent_may_come_late(save):
    content = "id,city\n" + "1,Bonn\n" * 50_000 + "2,Köln\n"
    assert read_table(save(content)).read()["city"][-1].as_py() == "Köln"


@pytest.mark.parametrize("word", ["Straße", "proprietà", "owner\u2019s", "€ 5"])
def test_one_windows_accent_is_not_taken_for_a_rare_character_set(save, word):
    path = save(f"income,home\n0,{word}\n".encode("cp1252"))
    assert read_table(path).read()["home"].to_pylist() == [word]


def test_charset_overrides_detection(save):
    path = save("id,city\n1,Köln\n".encode("cp850"))
    assert read_table(path, charset="cp850").read()["city"].to_pylist() == ["Köln"]
    assert "--charset" in places(read_table(path, charset="utf-8"))[0][1]
    with pytest.raises(ScorestreamError, match="--charset klingon is not known"):
        read_table(path, charset="klingon")


def test_a_bad_row_keeps_its_place_and_costs_only_itself(save):
    content = 'a,b\n1,2\n3\n4,5,6\n\n7,"open\n8,"two\nlines"\n9,5" disk\n10,"last'
    assert places(read_table(save(content))) == [
        (2, ["1", "2"]),
        (3, "line 3 has 1 cell where the header has 2"),
        (4, "line 4 has 3 cells where the header has 2"),
        (6, "line 6 opens a quote that is not closed"),
        (7, ["8", "two\nlines"]),
        (9, ["9", '5" disk']),
        (10, "line 10 opens a quote that is not closed"),
    ]


def test_reading_a_whole_table_stops_at_a_bad_row_without_quoting_it(save):
    with pytest.raises(ScorestreamError, match=r"table.csv: line 3 has 3 cells [a-z ]+ 2$"):
        read_table(save("a,b\n1,2\nsecret,2,3\n4,5\n")).read()


def test_a_row_is_not_empty_for_lack_of_the_wanted_cells(save):
    assert places(read_table(save("a,b\n1,\n,\n2,3\n")), ["b"]) == [(2, [None]), (4, ["3"])]


def test_a_row_of_totals_is_not_an_applicant(save):
    assert places(read_table(save("id,a\nx,1\ny,2\nTotal,3\n")), ["a"])[-1] == (
        4,
        "line 4 is a row of totals",
    )
    assert places(read_table(save("cover,a\nTotal,1\nTotal,3\n")), ["a"])[-1] == (3, ["3"])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(*[st.text('ab1,;" \n', max_size=5).map(str.strip)] * 2), max_size=250),
    st.integers(20, 400),
    st.integers(5, 100),
)
def test_what_is_written_reads_back_wherever_the_blocks_end(tmp_path_factory, rows, block, piece):
    # A first cell that stands alone may be taken for a heading.
    rows = [(first, second or first) for first, second in rows]
    path = tmp_path_factory.getbasetemp() / "round.csv"
    with write_table(path, ["x", "y"]) as writer:
        writer.write_rows(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_file, "LARGEST_BLOCK", block)
        patch.setattr(csv, "_PIECE_BYTES", piece)
        found = [cells for _, cells in places(read_table(path, expected=["x", "y"]))]
    assert found == [[cell or None for cell in row] for row in rows if any(row)]


def test_json_lines_keep_their_types_and_their_absent_keys(save):
    path = save('{"a":"007","b":true}\n\n{"a":\n[1]\n{"A":7,"c":null}\n', "table.jsonl")
    (rows,) = read_table(path).rows(["a", "b", "c", "d"])
    assert rows.records() == [{"a": "007", "b": True}, {}, {}, {"a": 7, "c": None}]
    assert [str(fault) for fault in rows.faults.values()] == [
        "line 3 is not one JSON object",
        "line 4 is not one JSON object",
    ]


def test_parquet_keeps_its_types(tmp_path):
    columns = {
        "n": [1.5, float("nan")],
        "home": pa.array(["own", " "]).dictionary_encode(),
        "amount": [Decimal("1.10"), None],
        "day": [date(2027, 1, 4), None],
    }
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    (rows,) = read_table(tmp_path / "t.parquet").rows(numeric=["amount"])
    assert rows.records() == [
        {"n": 1.5, "home": "own", "amount": 1.1, "day": "2027-01-04"},
        dict.fromkeys(columns),
    ]


def test_the_sheet_with_the_expected_columns_is_read(tmp_path):
    data = [["March"], [], ["id", "n", "ok"], ["007", 35000, True], [], [8, 0.1, None]]
    path = workbook(tmp_path / "t.xlsx", Notes=[["about"], ["this"]], Blank=[], Data=data)
    rows = [(4, ["007", "35000", "true"]), (6, ["8", "0.1", None])]
    assert places(read_table(path, expected=["N"])) == rows
    assert places(read_table(path, sheet="data")) == rows
    with pytest.raises(ScorestreamError, match="no sheet April; it has Notes, Blank, Data"):
        read_table(path, sheet="April")


def test_a_number_typed_as_text_in_a_sheet_is_read_by_the_other_text(tmp_path):
    path = workbook(tmp_path / "t.xlsx", Data=[["n"], [1.234], [0.5], ["84.000"], ["12,5"]])
    numbers = read_table(path).read(numeric=["n"])["n"]
    assert numbers.to_pylist() == ["1.234", "0.5", "84000", "12.5"]
    path = workbook(tmp_path / "t.xlsx", Data=[["n"], [1.234], [0.5], ["84.000"]])
    with pytest.raises(ScorestreamError, match="line 4: the mark in n may separate thousands"):
        read_table(path).read(numeric=["n"])


def test_an_error_cell_is_not_a_missing_value(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "ratio")
        sheet.write_formula("A2", "=1/0", None, "#DIV/0!")
    assert places(read_table(tmp_path / "t.xlsx")) == [(2, ["#DIV/0!"])]


def test_a_sheet_too_large_to_hold_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", "stray")
    with pytest.raises(ScorestreamError, match="save it as CSV"):
        read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n \n", "is empty"),
        (b"PAR1 cut short", "damaged or unfinished Parquet"),
        (b"PK\x03\x04 cut short", "damaged"),
        (gzip.compress(CLEAN.encode())[:-9], "unfinished gzip"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "is not CSV, xlsx, Parquet or JSON Lines"),
        (b"a" * 7_000_000, "has a line of over"),
        (b'[\n {"a": 1}]', "is a JSON array"),
        (b"a,a\n1,2\n", "has 2 columns named a"),
        (b"x,y\n1,2\n", "has no column a; it has x, y$"),
        (
            b"Jo,35000\nAl,2\n",
            "no column a; check that its first row names the columns, or give --no-header$",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_refused_with_the_cause(save, content, message):
    with pytest.raises(ScorestreamError, match=message):
        read_table(save(content)).read(["a"])


@pytest.mark.parametrize(
    "odd", ["7", "", " 7 ", "NA", "nan", "inf", "1e999", '"1,234.5"', "7%", "x"]
)
def test_numbers_that_come_as_floats_are_those_of_the_text(save, monkeypatch, odd):
    monkeypatch.setattr(text_file, "LARGEST_BLOCK", 100)
    lines = [f"A{row},{odd if row == 70 else row / 4},007\n" for row in range(150)]
    table = read_table(save("id,n,code\n" + "".join(lines) + ",,1050\n"))

    def read(typed):
        runs = list(table.rows(["n", "code"], ["n"], typed=typed))
        records = [record for rows in runs for record in rows.records()]
        faults = [str(fault) for rows in runs for fault in rows.faults.values()]
        return records, faults, {str(rows.column("n").type) for rows in runs}

    records, faults, types = read(typed=["n", "code"])
    assert types == {"string", "double"}
    assert (records, faults, {"string"}) == read(typed=[])
    assert faults == ["line 152 is a row of totals"]
