"""The commands and SQL of the manual, run as they stand there."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from scorestream.tables import read_table
from tests.support import ROOT, cards
from tests.support.cards import application, card, lending_policy
from tests.support.office import APPROVED, OWNER, REFERRED, REPORT, Office

COMPLIANCE, UNDERWRITING, NOTICES, PROOF, API, SQL = (
    (ROOT / f"docs/{page}.md").read_text()
    for page in ("compliance", "underwriting", "notices", "proof", "audit-api", "sql")
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def loan(number, **details):
    return application(f"{number:05}", model="personal-loan", **details)


@pytest.fixture
def lender(office):
    office.configure(blocks(NOTICES, "toml")[0])
    office.release("personal-loan", card())
    report = REPORT | {"bureau": "Example Bureau"}
    office.decide(
        loan(17, applicant_id="P-204", credit_report=report, submitted_at="2020-01-01T00:00:00Z"),
        loan(18, **REFERRED),
        loan(19, **REFERRED),
        loan(20, income="plenty"),
    )
    return office


def test_the_commands(lender):
    today = datetime.now(UTC).date()
    period = f"--from {today - timedelta(1)} --to {today + timedelta(2)}"

    for line in "".join(blocks(COMPLIANCE + PROOF, "sh")).splitlines():
        program, _, arguments = re.sub(r"--from \S+ --to \S+", period, line).partition(" ")
        if program == "mkdir":
            (lender.folder / arguments).mkdir()
        else:
            result = lender(arguments, role=OWNER if "retention --months" in line else None)

    assert "Verified" in result.stdout
    letter = (lender.folder / "resend.html").read_text()
    assert letter == (lender.folder / "A00017.html").read_text()
    assert "800-555-0199" in letter
    sample = read_table(lender.folder / "sample.xlsx").read(["application_id"])
    assert sample["application_id"].to_pylist() == ["A00017"]


def test_the_relations_and_recipes(lender):
    lender.decide(loan(18, event_id="again", **APPROVED), loan(21, **APPROVED))
    lender.lift_retention()
    lender.notify("A00017")
    lender("audit override A00019 --outcome approve --reason Checked")
    lender("audit hold A00019 --reason Complaint")
    lender("audit erase A00021 --reason Request --retention-months 0")
    tomorrow = f"{datetime.now(UTC) + timedelta(1):%F %T}"
    [(actor, sent_at, due_on)] = lender.sql("SELECT actor, sent_at, due_on FROM notices")
    staff = ("maker", "checker", "operator") if lender.database else (actor,) * 3

    for name, columns in re.findall(r"^\| `(\w+)` \|.*\| `(.*)` \|$", SQL, re.MULTILINE):
        quoted = columns.replace("offset", '"offset"')
        assert lender.sql(f"SELECT {quoted} FROM {name}", "auditor"), name
    found = [
        lender.sql(recipe.replace("2027-03-03 14:05:00", tomorrow).replace(":", r"\:"), "auditor")
        for recipe in blocks(SQL, "sql")
    ]

    found[8].sort()
    assert found == [
        [(1, "Level of income", 40), (2, "Type of residence", 20)],
        [("income", 1)],
        [("personal-loan", 1, 4, 0.25)],
        [("own", "approve", 1), ("own", "refer", 2), ("rent", "decline", 1)],
        [("A00017", "P-204")],
        [("A00018", 550, 590)],
        [("underwriter" if lender.database else actor, "refer", "approve", 1)],
        [("A00017", due_on, sent_at)],
        [("loan", 1, "champion", *staff), ("personal-loan", 1, "champion", *staff)],
        [("invalid_value", "income", 1)],
        [("A00019", None, "Complaint")],
        [("erase", 1, 1)],
        [("approve", "model", 1), ("approve", "underwriter", 1), ("decline", "model", 1)],
    ]
    assert str(due_on) == "2020-01-31"


def test_the_python_example(lender, monkeypatch):
    monkeypatch.chdir(lender.folder)
    monkeypatch.setenv("SCORESTREAM_DATABASE_URL", lender.url("underwriter"))
    names = {}

    exec(blocks(API, "python")[0], names)

    assert (names["written"], names["population"]) == (1, 1)
    assert [each.application_id for each in names["applications"]] == ["A00017"]
    assert lender.json("referrals") == []


def test_underwriting_on_real_services(tmp_path, postgres_database, bootstrap_servers, prefix):
    office = Office(tmp_path, postgres_database, bootstrap_servers=bootstrap_servers, prefix=prefix)
    office.release("personal-loan", card())
    office.release("with-fraud", lending_policy())
    fraud = application("00022", model="with-fraud", features=cards.APPROVED | {"devices": 3})
    office.send([loan(17), *(loan(number, **REFERRED) for number in range(18, 22)), fraud])
    office.drain()
    (tmp_path / "corrected.csv").write_text("application_id,income,home\nA00017,52000,rent\n")
    started = f"{datetime.now(UTC) - timedelta(1):%F}"

    for line in "".join(blocks(UNDERWRITING, "sh")).splitlines():
        arguments = line.removeprefix("scorestream ").replace("2027-03-03T02:00Z", started)
        if arguments.startswith("report monitoring"):
            office.release("personal-loan", card(cutoff=572))
            office.send([loan(23, income=50_000), loan(24)])
            office.drain()
        if arguments.startswith("worker"):
            office.drain()
        else:
            office(arguments, role="worker" if arguments.startswith("submit") else None)

    latest = sorted(office.read("decisions"), key=lambda message: message["decided_at"])
    heard = {(m["application_id"], None): (m["outcome"], m["decided_by"]) for m in latest}
    assert heard == office.final()
    assert {id[-2:]: stands for (id, _), stands in heard.items()} == {
        "17": ("approve", "model"),
        "18": ("approve", "underwriter"),
        "19": ("decline", "underwriter"),
        "20": ("counteroffer", "underwriter"),
        "21": ("withdrawn", "underwriter"),
        "22": ("decline", "model"),
        "23": ("approve", "model"),
        "24": ("decline", "model"),
    }
    affected = read_table(tmp_path / "affected.xlsx").read(["application_id"])
    assert sorted(affected["application_id"].to_pylist()) == ["A00023", "A00024"]
    assert office.sql("SELECT count(*) FROM notices WHERE application_id = 'A00022'") == [(1,)]
    office("audit verify")
