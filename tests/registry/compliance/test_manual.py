"""The commands and SQL of the manual, run as they stand there."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import ROOT
from tests.support.cards import application, card
from tests.support.office import APPROVED, REFERRED, REPORT

COMPLIANCE = "".join(
    (ROOT / f"docs/{page}.md").read_text() for page in ("compliance", "notices", "proof")
)
SQL = (ROOT / "docs/sql.md").read_text()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def loan(number, **details):
    return application(f"{number:05}", model="personal-loan", **details)


@pytest.fixture
def lender(office):
    office.configure(blocks(COMPLIANCE, "toml")[0])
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

    for line in "".join(blocks(COMPLIANCE, "sh")).splitlines():
        program, _, arguments = re.sub(r"--from \S+ --to \S+", period, line).partition(" ")
        if program == "mkdir":
            (lender.folder / arguments).mkdir()
        else:
            result = lender(arguments)

    assert "Verified" in result.stdout
    letter = (lender.folder / "resend.html").read_text()
    assert letter == (lender.folder / "A00017.html").read_text()
    assert "800-555-0199" in letter
    assert len(list((lender.folder / "outbox").glob("A00019.*"))) == 2


def test_the_relations_and_recipes(lender):
    lender.decide(loan(18, event_id="again", **APPROVED), loan(21, **APPROVED))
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
        [(actor, "refer", "approve", 1)],
        [("A00017", due_on, sent_at)],
        [("loan", 1, "champion", *staff), ("personal-loan", 1, "champion", *staff)],
        [("invalid_value", "income", 1)],
        [("A00019", None, "Complaint")],
        [("erase", 1, 1)],
    ]
    assert str(due_on) == "2020-01-31"
