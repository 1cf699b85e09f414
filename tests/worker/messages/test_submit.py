import math

import pyarrow as pa
import pyarrow.parquet as parquet

from tests.support.message_commands import invoke


def submitted(lender, name, status=0):
    before = len(lender.messages("applications"))
    invoke(lender, "submit", "loan", name, role="worker", status=status)
    return lender.read("applications")[before:]


def test_a_file_gives_the_same_messages_however_it_was_saved(lender):
    (lender.folder / "clean.csv").write_text("application_id,income,home,name\n007,20.5,own,Ada\n")
    messy = "May\r\n\r\nHome;Name; INCOME ;Application_ID\r\nown;Ada;20,50;007\r\nown;Bo;1;\r\n"
    (lender.folder / "messy.csv").write_text(messy, "utf-16")

    (message,) = submitted(lender, "clean.csv")

    assert (message["application_id"], message["features"]) == (
        "007",
        {"income": 20.5, "home": "own"},
    )
    assert submitted(lender, "messy.csv", status=1) == [message]


def test_an_infinite_value_is_not_sent_as_a_missing_one(lender):
    rows = {"application_id": [1, 2], "income": [math.inf, math.nan], "home": ["own", "own"]}
    parquet.write_table(pa.table(rows), lender.folder / "rows.parquet")
    incomes = [each["features"]["income"] for each in submitted(lender, "rows.parquet")]
    assert incomes == ["Infinity", None]
