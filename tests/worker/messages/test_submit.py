import csv
import hashlib
import math

import pyarrow as pa
import pyarrow.parquet as parquet

from tests.support.cards import application


def submitted(lender, name, status=0):
    before = len(lender.messages("applications"))
    lender.command("submit", "loan", name, role="worker", status=status)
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


def write(lender, **more):
    """A file of one application, with some more columns."""
    row = {"application_id": "A1", "income": 20_000, "home": "rent"} | more
    with (lender.folder / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([row, row.values()])
    return "rows.csv"


def test_the_derived_id_covers_all_that_is_sent(lender):
    additions = [
        {},
        {"language": "es"},
        {"applicant_id": "P1"},
        {"submitted_at": "2027-01-04"},
        {"credit_report": '{"bureau": "B", "score": 600}'},
        {"credit_report": '[{"bureau": "B"}, {"bureau": "C"}]'},
        {"applicants": '[{"applicant_id": "P1"}, {"applicant_id": "P2"}]'},
    ]
    messages = [submitted(lender, write(lender, **more))[0] for more in additions]
    (respelt,) = submitted(lender, write(lender, credit_report='{"score":600.0,"bureau":"B"}'))

    assert len({each["event_id"] for each in messages}) == len(additions)
    assert respelt["event_id"] == messages[4]["event_id"]
    assert messages[-1]["applicants"] == [{"applicant_id": "P1"}, {"applicant_id": "P2"}]


def test_applicants_that_a_worker_would_refuse_are_reported_by_line(lender):
    twice = '[{"applicant_id": "P1"}, {"applicant_id": "P1"}]'
    assert submitted(lender, write(lender, applicants=twice), status=1) == []


def test_a_file_that_the_first_release_submitted_is_still_a_repeat(lender):
    its_id = hashlib.sha256(b'["A1",{"home":"rent","income":20000}]').hexdigest()[:32]
    person = {"applicant_id": "P1", "submitted_at": "2027-01-01T09:30:00Z"}
    lender.send([application(1, event_id=its_id, credit_report={"bureau": "B"}, **person)])
    lender.drain()

    for more in ({}, {"language": "es"}):
        file = write(lender, credit_report='{"bureau": "B"}', **person, **more)
        lender.command("submit", "loan", file, role="operator")
    lender.drain()

    first, repeated, corrected = lender.read("decisions")
    assert repeated == first
    assert corrected["event_id"] != its_id
    assert lender.count() == 2
