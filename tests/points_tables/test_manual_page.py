import re
import sqlite3
from contextlib import closing

from tests.support import ROOT
from tests.support.office import Office


def test_the_examples_of_the_manual_run(tmp_path):
    page = (ROOT / "docs" / "points-tables.md").read_text()
    (tmp_path / "card.csv").write_text(re.search(r"```csv\n(.*?)```", page, re.DOTALL)[1])
    office = Office(tmp_path)
    for command in re.findall(r"(?m)^scorestream (.*)$", page):
        office(command)
    assert (tmp_path / "card-2/model.pmml").read_text() == (
        tmp_path / "card/model.pmml"
    ).read_text()
    with closing(sqlite3.connect(":memory:")) as warehouse:
        warehouse.execute(
            "CREATE TABLE applications AS SELECT 'A' application_id, 30000 income, 'rent' home"
        )
        (row,) = warehouse.execute((tmp_path / "card.sql").read_text())
    assert row[:6] == ("A", 500 + 50 + 20, None, None, "home", 40 - 20)
