"""Every shell block of every guide, run as it stands."""

import re
import shlex
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import pytest
from openpyxl import load_workbook

from tests.manual.shell import run_blocks, shell_blocks
from tests.support import ROOT, SCORESTREAM, environment

GUIDES = ROOT / "docs" / "guides"


class Demo:
    """A running `demo --keep`, and the second terminal of someone who follows a guide."""

    def __init__(self, process, log):
        self.process = process
        self.log = log
        self.followed = set()
        printed = self.wait_for("Ctrl-C")
        self.pasted = "".join(re.findall(r"^  ((?:export SCORESTREAM_|cd ).*\n)", printed, re.M))
        self.folder = Path(shlex.split(self.pasted)[-1])
        self.address = re.search(r"curl (http://[^/]+)", printed)[1]

    def wait_for(self, text):
        deadline = time.monotonic() + 300
        while text not in (printed := self.log.read_text()):
            assert self.process.poll() is None, printed
            assert time.monotonic() < deadline, printed
            time.sleep(0.1)
        return printed

    def wait_for_rows(self, query, count):
        """Return a query's rows, once the worker has recorded as many."""
        deadline = time.monotonic() + 60
        with closing(sqlite3.connect(self.folder / "scorestream.db")) as database:
            while len(rows := database.execute(query).fetchall()) < count:
                assert time.monotonic() < deadline, rows
                time.sleep(0.1)
        return rows

    def follow(self, guide, findings=()):
        start, *steps = shell_blocks(f"guides/{guide}.md")
        assert start == "scorestream demo --keep\n"
        self.followed.add(guide)
        # The demo takes another port where 8000 is in use.
        steps = [step.replace("http://127.0.0.1:8000", self.address) for step in steps]
        return run_blocks([self.pasted, *steps], self.log.parent, {"no_proxy": "*"}, findings)


@pytest.fixture
def demo(tmp_path):
    log = tmp_path / "demo.log"
    with (
        log.open("w") as output,
        subprocess.Popen(
            [*SCORESTREAM, "demo", "--keep"],
            cwd=tmp_path,
            env=environment({"TMPDIR": str(tmp_path)}),
            stdout=output,
            stderr=output,
        ) as process,
    ):
        try:
            yield Demo(process, log)
        finally:
            process.send_signal(signal.SIGINT)


def follow_the_producers(demo):
    printed = demo.follow("producer")
    assert len(re.findall(r'"score":430\b[^{]*"outcome":"decline"', printed)) == 2
    assert '"code":"invalid_value","field":"annual_income"' in printed
    query = "SELECT event_id FROM audit_log WHERE application_id = 'W1' ORDER BY decided_at"
    assert demo.wait_for_rows(query, 2) == [("W1-1",), ("W1-2",)]


def follow_the_checkers(demo):
    printed = demo.follow("checker")
    assert re.search(r"decline_at_or_below.*579.*589", printed)
    assert "Validation report 2027-04" in printed
    assert "Type of residence" in (demo.folder / "review.html").read_text()


def follow_the_underwriters(demo):
    demo.follow("underwriter")
    query = """SELECT model_outcome, outcome FROM final_decisions
        WHERE decided_by = 'underwriter' ORDER BY application_id"""
    outcomes = ["approve", "decline", "counteroffer", "withdrawn"]
    assert demo.wait_for_rows(query, 4) == [("refer", outcome) for outcome in outcomes]


def follow_compliances(demo):
    printed = demo.follow("compliance")
    assert (demo.folder / "again.pdf").read_bytes() == (demo.folder / "letter.pdf").read_bytes()
    assert "Verified" in printed
    assert "retained" in printed
    with ZipFile(demo.folder / "examiner.zip") as archive:
        assert len(archive.read("decisions.jsonl").splitlines()) == 50


def follow_the_operators(demo):
    printed = demo.follow("operator", findings=["scorestream report monitoring"])
    assert "annual_income" in printed
    query = """SELECT outcome FROM final_decisions
        WHERE application_id = 'B00009' AND version = 1 AND event_id LIKE 'redecide-%'"""
    assert demo.wait_for_rows(query, 1) == [("approve",)]


def test_the_guides_that_start_from_the_demo(demo):
    follow_the_producers(demo)
    follow_the_checkers(demo)
    follow_the_underwriters(demo)
    follow_compliances(demo)
    follow_the_operators(demo)
    assert {guide.stem for guide in GUIDES.glob("*.md")} == demo.followed | {"modeller"}


def test_the_modellers_guide(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    printed = run_blocks(shell_blocks("guides/modeller.md"), tmp_path, {})
    best = re.search(r"the best cut-off declines at or below (\d+)", " ".join(printed.split()))
    assert 540 < int(best[1]) <= 550
    assert "Gini" in (tmp_path / "modelling/validation.html").read_text()
    workbook = load_workbook(tmp_path / "modelling/committee.xlsx")
    cells = {cell for sheet in workbook for row in sheet.values for cell in row}
    assert {"late_payments", "Number of late payments", 540} <= cells


def test_the_index_of_compliance_tasks_has_all_24_with_links():
    rows = re.findall(r"^\| (\d+) \|.*\]\(.*\) \|$", (GUIDES / "compliance.md").read_text(), re.M)
    assert rows == [str(number) for number in range(1, 25)]
