import csv
import stat
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from scorestream.errors import ScorestreamError
from scorestream.tables import read_table, write_table

FORMATS = ["csv", "xlsx", "jsonl", "parquet"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_rows_read_back_and_only_the_owner_may_read_them(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    row = ["007", -1.5, None, True, {"a": [1]}, datetime(2027, 1, 4, tzinfo=UTC)]
    with write_table(path, list("abcdef")) as writer:
        writer.write_rows([row])
    *cells, moment = read_table(path).read().to_pylist()[0].values()
    assert cells == ["007", "-1.5", None, "true", '{"a":[1]}']
    assert datetime.fromisoformat(moment) == row[-1]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_text_in_csv_cannot_become_a_formula(tmp_path):
    risky = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\tx", " =1"]
    with write_table(tmp_path / "out.csv", ["=name"]) as writer:
        writer.write_rows([text] for text in [*risky, "-2.5", "a=b"])
        writer.write_batch(pa.record_batch({"=name": pa.array(risky).dictionary_encode()}))
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    inert = [f"'{text}" for text in risky]
    assert cells == ["'=name", *inert, "-2.5", "a=b", *inert]


def test_a_cell_is_quoted_if_any_separator_could_split_it(tmp_path):
    with write_table(tmp_path / "out.csv", list("abcde")) as writer:
        writer.write_batch(
            pa.record_batch([["a b"], ["x;=1"], ['5"'], [None], [2.0]], list("abcde"))
        )
    assert (tmp_path / "out.csv").read_text() == 'a,b,c,d,e\na b,"x;=1","5""",,2\n'


@pytest.mark.parametrize("value", ["=1+1", "<r>&</r>", 1234567890123456789])
def test_a_workbook_keeps_text_and_long_ids_as_they_are(tmp_path, value):
    with write_table(tmp_path / "out.xlsx", ["a"]) as writer:
        writer.write_rows([[value]])
    assert read_table(tmp_path / "out.xlsx").read()["a"].to_pylist() == [str(value)]


def test_parquet_columns_have_the_types_that_are_given(tmp_path):
    path = tmp_path / "out.parquet"
    with write_table(path, ["id", "score"], types={"score": pa.float64()}) as writer:
        writer.write_rows([[7, None]])
        writer.write_batch(pa.record_batch({"id": ["8"], "score": [600]}))
    assert read_table(path).read().to_pydict() == {"id": ["7", "8"], "score": [None, 600.0]}


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_failed_run_leaves_the_earlier_file(tmp_path, suffix):
    def rows():
        yield [1]
        raise KeyboardInterrupt

    path = tmp_path / f"out.{suffix}"
    path.write_text("good")
    with pytest.raises(KeyboardInterrupt), write_table(path, ["a"]) as writer:
        writer.write_rows(rows())
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "good")]


@pytest.mark.parametrize("name", ["out.csv.gz", "nowhere/out.csv"])
def test_an_output_that_cannot_be_written_is_refused(tmp_path, name):
    with pytest.raises(ScorestreamError, match="cannot write"), write_table(tmp_path / name, ["a"]):
        pass
