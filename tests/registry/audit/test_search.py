import csv
import json
import stat
from hashlib import sha256

import pytest

from scorestream.tables import read_table
from tests.support.cards import application, card
from tests.support.office import APPROVED, REFERRED


def found(office, options):
    return [each["application_id"] for each in office.json(f"audit search {options}")["decisions"]]


def test_each_criterion_narrows_the_search(office):
    office.decide(application(1), application(2, **REFERRED), application(3, income=50_000))
    office.release("loan", card(high_income_points=60))
    second = office.decide(application(4, applicant_id="P4", **APPROVED)).decided_at.isoformat()

    for options, expected in {
        "": ["A1", "A2", "A3", "A4"],
        "--outcome Decline": ["A1"],
        "--reason home": ["A1", "A3"],
        "--reason income --min-score 550": ["A2"],
        "--max-score 550": ["A1", "A2"],
        "--model loan@2": ["A4"],
        "--model loan --version 1 --limit 2": ["A1", "A2"],
        "--applicant P4": ["A4"],
        f"--from {second}": ["A4"],
        f"--to {second}": ["A1", "A2", "A3"],
    }.items():
        assert found(office, options) == expected, options
    office("audit search --min-score 1000", status=1)


@pytest.mark.parametrize(
    "options", ["--model lone", "--reason incom", "--from 2027-02-01 --to 2027-01-01"]
)
def test_a_mistyped_search_does_not_pass_for_an_empty_one(embedded, options):
    embedded(f"audit search {options}", status=2)


def test_a_sample_can_be_drawn_again_by_hand(office):
    office.decide(*map(application, range(200)), application(200, **APPROVED))

    drawn = office.json("audit search --outcome decline --sample 50 --seed 7")

    by_lot = sorted(range(200), key=lambda n: sha256(f"7:loan:e{n}".encode()).digest())
    assert drawn["population"] == 200
    assert {each["event_id"] for each in drawn["decisions"]} == {f"e{n}" for n in by_lot[:50]}
    exported = office("audit export --outcome decline --sample 50 --seed 7 --format jsonl")
    assert list(map(json.loads, exported.stdout.splitlines())) == drawn["decisions"]
    assert "population of 200" in exported.stderr


def test_an_export_has_a_column_for_each_reason_and_input(office):
    office.decide(application(1, features={" Income": 20_000, "home": "=1+1"}))
    office("audit override A1 --outcome approve --reason Checked")

    [row] = csv.DictReader(office("audit export").stdout.splitlines())

    assert (row["outcome"], row["override"]) == ("decline", "approve")
    assert (row["reason_1"], row["reason_2_text"]) == ("income", "Type of residence")
    assert (row["income"], row["home"]) == ("20000", "'=1+1")


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.jsonl"])
def test_an_exported_file_is_private_and_reads_back(embedded, name):
    embedded.decide(application(1), application(2, **APPROVED))

    embedded("audit export --output", name)

    path = embedded.folder / name
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert read_table(path).read(["score"])["score"].cast("float64").to_pylist() == [530, 590]
