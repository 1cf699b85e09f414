import csv
import json
import stat
from functools import partial
from hashlib import sha256

import pyarrow.parquet as pq
import pytest

from scorestream.tables import read_table
from scorestream_registry.audit_log import Criteria, Sample
from scorestream_registry.compliance import final_search
from tests.support.cards import APPROVED as OFFERED
from tests.support.cards import application, card, lending_policy
from tests.support.office import APPROVED, REFERRED


def found(office, options):
    return [each["application_id"] for each in office.json(f"audit search {options}")["decisions"]]


def test_each_criterion_narrows_the_search(office):
    office.decide(application(1), application(2, **REFERRED), application(3, income=50_000))
    office.release("loan", card(high_income_points=60))
    [message] = office.decide(application(4, applicant_id="P4", **APPROVED)).messages
    second = json.loads(message)["decided_at"]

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


def decide_with_reversals(office):
    """Of the model's declines, A1 stands. A2 is approved by hand, and A3 by a correction."""
    office.decide(*map(application, (1, 2, 3)), application(4, **APPROVED))
    office.decide(application(3, event_id="corrected", **APPROVED), application(5, income="lots"))
    office("audit override A2 --outcome approve --reason Checked")
    for id in ("A4", "A5"):
        office(f"audit override {id} --outcome decline --reason Fraud --notice-reason Identity")


def table(result):
    return list(csv.DictReader(result.stdout.splitlines()))


def test_an_export_holds_the_models_decisions_or_the_final_ones_and_says_which(office):
    decide_with_reversals(office)

    models = office("audit export --outcome decline")
    final = office("audit export --outcome decline --final")

    assert [row["application_id"] for row in table(models)] == ["A1", "A2", "A3"]
    assert "3 matching decisions of models" in models.stderr
    assert [(r["application_id"], r["decided_by"], r["reason_1_text"]) for r in table(final)] == [
        ("A1", "model", "Level of income"),
        ("A4", "underwriter", "Identity"),
        ("A5", "underwriter", "Identity"),
    ]
    assert "3 matching final decisions" in final.stderr


def test_a_final_sample_can_be_drawn_again_by_hand(embedded):
    decide_with_reversals(embedded)
    rows = embedded.sql("SELECT event_id, application_id FROM final_decisions")

    drawn = embedded.json("audit search --final --sample 2 --seed 7")

    by_lot = sorted(rows, key=lambda row: sha256(f"7:loan:{row[0]}".encode()).digest())
    assert drawn["population"] == 5
    assert {each["application_id"] for each in drawn["decisions"]} == {r[1] for r in by_lot[:2]}


@pytest.mark.parametrize("kind", ["", "--final"])
def test_pages_give_each_decision_once(office, kind):
    decide_with_reversals(office)
    office.decide(application(6, applicants=[{"applicant_id": "P1"}, {"applicant_id": "P2"}]))

    pages = [office.json(f"audit search {kind} --limit 1")]
    while pages[-1]["next"]:
        pages.append(office.json(f"audit search {kind} --limit 1 --after", pages[-1]["next"]))

    whole = office.json(f"audit search {kind}")["decisions"]
    assert [each for page in pages for each in page["decisions"]] == whole
    assert len(whole) == (7 if kind else 6)
    office("audit search --after nonsense", status=2)


@pytest.mark.parametrize("kind", ["", "--final"])
def test_one_joint_applicants_export_has_no_other_report(embedded, kind):
    people = [{"applicant_id": id, "credit_report": {"bureau": f"of-{id}"}} for id in ("P1", "P2")]
    embedded.decide(application(1, applicants=people), application(2, applicant_id="P1"))

    exported = embedded(f"audit export {kind} --applicant P2")

    assert [(row["application_id"], row["applicant_id"]) for row in table(exported)] == [
        ("A1", "P2")
    ]
    assert "of-P2" in exported.stdout
    assert "P1" not in exported.stdout


def test_a_feed_gives_each_decision_once_and_then_its_tombstone(office):
    office.lift_retention()

    def feed(name):
        office(f"audit export --cursor feed.cursor --output {name}.parquet")
        return pq.read_table(office.folder / f"{name}.parquet").to_pylist()

    office.decide(application(1, **APPROVED), application(2))
    first = {row["application_id"]: row for row in feed("first")}
    office.decide(application(2), application(3), partition=1)
    office("audit erase A1 --reason Request")
    office("audit export --cursor feed.cursor --output missing/out.csv", status=2)
    office("audit export --cursor feed.cursor --output first.parquet", status=2)
    assert pq.read_table(office.folder / "first.parquet").num_rows == 2
    new, tombstone = feed("second")

    assert {id: row["score"] for id, row in first.items()} == {"A1": 590, "A2": 530}
    assert (new["application_id"], new["erased_at"]) == ("A3", None)
    assert {name for name, value in tombstone.items() if value} == {"record", "erased_at"}
    assert tombstone["record"] == first["A1"]["record"]
    assert feed("third") == []
    office("audit export --cursor feed.cursor --outcome decline", status=2)


def test_a_stopped_export_leaves_no_file_and_no_cursor(embedded):
    embedded.decide(application(1))
    folder = embedded.folder / "out"
    folder.mkdir()

    def stop(count):
        raise SystemExit(143)

    with embedded.audit_log("auditor") as log:
        for export in (
            partial(log.export, Criteria(), folder / "a.xlsx"),
            partial(log.export_feed, folder / "cursor", folder / "b.parquet"),
            partial(log.export_with_letters, Criteria(), folder / "c.zip"),
        ):
            with pytest.raises(SystemExit):
                export(progress=stop)

    assert list(folder.iterdir()) == []


def test_a_search_without_patience_finds_the_same_in_more_pages(office, monkeypatch):
    monkeypatch.setattr(final_search, "DECISIONS_IN_A_STEP", 1)
    office.register("car", card())
    office.decide(application(1), application(2), application(3, **REFERRED))
    office.decide(application(4), application(5), application(6, model="car"))
    office("audit override A3 --outcome withdrawn --reason Asked")
    office("audit override A6 --outcome approve --reason Payslips")
    office.decide(application(7), application(8))
    office.decide(application(9, **APPROVED))

    def pages(after=None, **criteria):
        chosen = Criteria(final=True, **criteria)
        page = log.search(chosen, after=after, limit=2, patience_seconds=0)
        ids = [each["application_id"] for each in page.items]
        return [ids, *(pages(page.next, **criteria) if page.next else [])]

    with office.audit_log("underwriter") as log:
        assert pages(outcome="approve") == [[], [], ["A6"], ["A9"]]
        assert pages(outcome="withdrawn") == [["A3"]]
        assert pages(model="car") == [["A6"]]
        listed = [id for page in pages() for id in page]
        assert listed == ["A1", "A2", "A4", "A5", "A3", "A6", "A7", "A8", "A9"]


def test_a_search_with_patience_finds_a_models_counteroffer(embedded):
    embedded.release("offer", lending_policy())
    too_much = {"features": OFFERED | {"amount": 20_000}}
    embedded.decide(application(1), application(2, model="offer") | too_much)
    with embedded.audit_log("auditor") as log:
        page = log.search(Criteria(outcome="counteroffer", final=True), patience_seconds=0)
    assert [each["application_id"] for each in page.items] == ["A2"]


def test_one_pass_over_the_log_counts_and_samples_as_asking_one_by_one_does(office, monkeypatch):
    couple = [{"applicant_id": "P1"}, {"applicant_id": "P2"}]
    office.decide(
        application(1),
        application(2),
        application(3, **REFERRED),
        application(4, applicants=couple),
        application(5, income="plenty"),
        application(6, **APPROVED),
        application(7, **REFERRED),
    )
    for decided in ("A3 --outcome approve", "A5 --outcome withdrawn", "A7 --outcome approve"):
        office(f"audit override {decided} --reason Seen")
    office.decide(application(2, event_id="fixed", **APPROVED), application(7, event_id="worse"))
    counts = {None: 8, "decline": 3, "approve": 3, "refer": 1, "withdrawn": 1}
    searches = [Criteria(outcome=outcome, final=True) for outcome in counts]

    with office.audit_log("underwriter") as log:
        one_by_one = [log.search(each, Sample(4, 7)).items for each in searches]
        monkeypatch.setattr(final_search, "MOST_ASKED_ONE_BY_ONE", 0)
        assert [log.count(each) for each in searches] == list(counts.values())
        assert [log.search(each, Sample(4, 7)).items for each in searches] == one_by_one
