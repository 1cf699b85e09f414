import pytest

from scorestream.errors import ScorestreamError
from scorestream.reports import Bars, ScoreCounts, band_edges, performance_sections
from tests.support import DATA, run, shared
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


def test_the_best_cutoff_declines_the_scores_that_lose_money(tmp_path):
    # A score loses money above 1 bad in 25: 560 and 580 do, with 8% and 5%.
    command = ["report", "bands", book(tmp_path), *BAD, "--profit", 100, "--loss", 2400]
    best = figures(*command, "--bands", 2)["best_cutoff"]
    assert (best["score"], best["approval_rate"]) == (580, 0.7)
    assert best["profit"] == (7000 - 166) * 100 - 166 * 2400
    assert [
        line.split()[0]
        for line in invoke(*command).stdout.splitlines()
        if line.rstrip().endswith("best")
    ] == ["580"]
    assert figures(*command[:-1], 100)["best_cutoff"] is None


def test_a_weight_counts_a_row_that_many_times(tmp_path):
    rows = [(s, "bad", bads) for s, _, bads in BOOK] + [(s, "good", n - b) for s, n, b in BOOK]
    loans = table(tmp_path / "weighted.csv", "score,status,loans", rows)
    weighted = figures("report", "bands", loans, *BAD, "--weight", "loans")
    assert weighted == figures("report", "bands", book(tmp_path), *BAD)
    table(loans, "score,status,loans", [*rows, (600, "good", -1)])
    with pytest.raises(ScorestreamError, match="line 12: the weight loans"):
        invoke("report", "bands", loans, *BAD, "--weight", "loans")


def test_the_distribution_is_drawn_in_equal_widths_whatever_the_bands():
    counts = ScoreCounts.of([0, 10, 20, 100], [1, 0, 0, 0])
    [section] = performance_sections(counts, band_edges(counts, "frequency", 2))
    [chart] = [block for block in section.blocks if isinstance(block, Bars)]
    assert chart.series[0].values == [0.75, 0.25]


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
    with pytest.raises(ScorestreamError, match=r"say with --good .* are good: current, paid"):
        invoke("report", "bands", loans, *BAD)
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


def test_a_price_that_is_no_number_is_refused(tmp_path):
    with pytest.raises(ScorestreamError, match="a number above 0"):
        invoke("report", "bands", book(tmp_path), *BAD, "--profit", "nan", "--loss", 1)


def test_a_third_status_is_in_no_bad_rate_of_a_model():
    folder = DATA / "cases" / "many-statuses"
    loans = (folder / "loans.csv").read_text()
    bads = loans.count("Charged Off")
    labels = ["--target", "status", "--bad", "Charged Off", "--good", "Fully Paid"]
    model = ["--model", folder / "model.pmml"]
    report = figures("report", "bands", folder / "loans.csv", *labels, *model)
    assert report["bad_rate"] == pytest.approx(bads / (bads + loans.count("Fully Paid")))
