import pytest

from scorestream.errors import ScorestreamError
from tests.support import run, shared
from tests.support.report_commands import figures, invoke, table

BOOK = [(560, 1000, 80), (580, 2000, 100), (600, 4000, 120), (620, 2000, 36), (640, 1000, 10)]
BAD = ["--target", "status", "--bad", "bad"]


def book(folder, sign=1, labels=("bad", "good")):
    rows = [(sign * s, labels[row >= bads]) for s, count, bads in BOOK for row in range(count)]
    return table(folder / "loans.csv", "Score,Status", rows)


def test_a_score_column_gives_ks_gini_bands_and_cutoffs(tmp_path):
    report = figures("report", "bands", book(tmp_path), *BAD, "--bands", 5)
    assert (report["ks"], report["gini"]) == pytest.approx((0.228124, 0.303567), abs=1e-6)
    assert [(band["count"], band["bads"]) for band in report["bands"]] == [r[1:] for r in BOOK]
    assert [cutoff["approval_rate"] for cutoff in report["cutoffs"]] == [0.9, 0.7, 0.3, 0.1]


def test_a_high_score_may_be_the_bad_one(tmp_path):
    loans = book(tmp_path, sign=-1, labels=("1.0", "0"))
    arguments = ["report", "bands", loans, "--target", "status", "--bad", 1]
    assert figures(*arguments, "--high-is-bad")["gini"] == pytest.approx(0.303567, abs=1e-6)
    assert "ranks backwards" in invoke(*arguments).stdout


def test_a_blank_outcome_is_not_good_and_a_row_without_a_score_is_a_finding(tmp_path):
    rows = [(500, "Bad"), (500, ""), (500, "NA"), (600, "good"), ("secret", "good")]
    loans = table(tmp_path / "loans.csv", "score,status", rows)
    report = figures("report", "bands", loans, *BAD, status=1)
    assert [report[key] for key in ("count", "bad_rate", "without_outcome", "errors")] == [
        4,
        0.5,
        2,
        1,
    ]
    complaint = invoke("report", "bands", loans, *BAD, status=1).stderr
    assert "line 6" in complaint
    assert "secret" not in complaint


def test_a_number_too_large_to_be_a_score_is_a_finding(tmp_path):
    rows = [(500, "bad"), (600, "good"), (1e308, "good"), (-1e308, "bad")]
    loans = table(tmp_path / "loans.csv", "score,status", rows)
    report = figures("report", "bands", loans, *BAD, status=1)
    assert (report["count"], report["errors"]) == (2, 2)


def test_loans_that_are_still_running_can_be_left_out(tmp_path):
    loans = table(tmp_path / "l.csv", "score,status", [(1, "bad"), (2, "current"), (3, "paid")])
    assert "current, paid all count as good" in invoke("report", "bands", loans, *BAD).stderr
    assert figures("report", "bands", loans, *BAD, "--good", "paid")["bad_rate"] == 0.5


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("score,status", [(1, "default"), (2, "paid")], "never bad; it has default, paid"),
        ("score,status", [(n, n) for n in range(50)], "50 different values"),
        ("points,status", [(1, "bad")], "--score COLUMN"),
        ("score,result", [(1, "bad")], "no column status"),
        ("score,status", [], "no row with a score"),
    ],
)
def test_a_file_that_cannot_be_reported_on_says_why(tmp_path, header, rows, message):
    with pytest.raises(ScorestreamError, match=message):
        invoke("report", "bands", table(tmp_path / "loans.csv", header, rows), *BAD)


def test_real_loans_scored_by_a_model_make_a_page(tmp_path, page):
    club = shared("lending-club")
    loans, path = club / "applications.csv", tmp_path / "bands.html"
    model = ["--model", club / "model.pmml", "--config", club / "model.toml", "--sample", loans]
    run("report", "bands", loans, "--target", "Class", "--bad", "bad", *model, "--output", path)
    page.goto(path.as_uri())
    assert "9,857" in page.inner_text(".headline")
    assert page.locator("figure").first.locator("rect").count() == 10
