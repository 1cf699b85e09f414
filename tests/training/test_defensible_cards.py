"""What a validator looks for in a card that was trained with no options."""

import hashlib
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.scoring import amend, check
from tests.support import DATA
from tests.support.loans import applicants, bins_of, counted, drawn, fit, said, score
from tests.support.report_commands import invoke

LOANS = applicants()
CASES = DATA / "cases"


def ordinary_bins(trained, name="x"):
    rule = trained.bins[name]
    count = len(rule.groups) if rule.groups else len(rule.cuts) + 1
    return list(bins_of(trained, name).values())[:count]


def with_noise(count):
    rng = np.random.default_rng(count)
    kinds = [
        lambda: rng.normal(size=len(LOANS)),
        lambda: rng.poisson(0.5, len(LOANS)),
        lambda: rng.choice(list("abcdefgh"), len(LOANS)),
        lambda: np.where(rng.random(len(LOANS)) < 0.2, np.nan, rng.random(len(LOANS))),
    ]
    noise = pd.DataFrame({f"noise{number}": kinds[number % 4]() for number in range(count)})
    return pd.concat([LOANS, noise], axis=1)


WEIGHTS = {
    "none": 1,
    "goods": np.where(LOANS.bad, 1, 20),
    "bads": np.where(LOANS.bad, 20, 1),
    "amounts": np.random.default_rng(0).lognormal(9, 0.7, len(LOANS)).round(),
}


@pytest.mark.parametrize("encoding", ["dummy", "woe"])
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(("count", "most_kept"), [(10, 1), (100, 5)])
def test_noise_stays_out_whatever_the_weights(count, most_kept, weights, encoding):
    loans = with_noise(count).assign(w=WEIGHTS[weights])
    weight = None if weights == "none" else "w"
    selected = fit(loans, weight=weight, encoding=encoding).summary.selected
    assert selected[:3] == ["years", "home", "debt"]
    assert len(selected[3:]) <= most_kept


def test_goods_that_stand_for_twenty_move_the_odds_and_little_else():
    plain = fit(LOANS).summary
    weighted = fit(LOANS.assign(w=WEIGHTS["goods"]), weight="w").summary
    assert weighted.training.count == pytest.approx(WEIGHTS["goods"].sum())
    assert weighted.training.auc == pytest.approx(plain.training.auc, abs=0.003)
    assert weighted.intercept - plain.intercept == pytest.approx(np.log(20), rel=0.05)


def test_a_variable_that_tells_only_beside_another_is_not_called_noise():
    rng = np.random.default_rng(0)
    risk, error = rng.normal(size=(2, 5000))
    loans = drawn(rng, risk - 2, blurred=risk + error, error=error)
    assert fit(loans, exclude=["blurred"]).summary.selected == []
    assert "noise" not in fit(loans).summary.left_out.get("error", "")


def test_points_never_run_against_a_variables_own_trend():
    # Beside `worse`, the most late payments look safer than fewer do.
    counts = {(0, 0): (19000, 1000), (1, 0): (1380, 620), (2, 0): (510, 490)}
    counts |= {(3, 1): (440, 560), (0, 1): (100, 100)}
    trained = fit(counted(counts, ["late", "worse"]))
    points = [score(trained, late=late, worse=0) for late in range(9)]
    assert points == sorted(points, reverse=True)
    assert points[0] > points[1]


@pytest.mark.parametrize("seed", range(5))
def test_no_bin_is_thin_and_riskier_bins_never_get_more(seed):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=4000)
    columns = {f"x{n}": np.exp(shared + rng.normal(size=4000)).round() for n in range(5)}
    columns["kind"] = [f"k{n}" for n in (3 * shared + rng.normal(0, 3, 4000)).round()]
    risk = np.log1p(columns["x0"]) - 0.5 * np.log1p(columns["x1"]) + shared / 2 - 2
    trained = fit(drawn(rng, risk, **columns))
    assert "x0" in trained.summary.selected
    for name in trained.summary.selected:
        rows = ordinary_bins(trained, name)
        assert min(row.training.share for row in rows) >= 0.02
        steps = np.diff([(row.weight, row.training.rate) for row in rows], axis=0)
        assert (steps.prod(axis=1) <= 0).all()


def test_each_variable_takes_a_direction_a_least_share_and_a_bin_limit():
    rules = {"years": {"min_share": 0.25}, "debt": {"max_bins": 2}}
    trained = fit(LOANS, bins=rules)
    assert min(row.training.share for row in ordinary_bins(trained, "years")) >= 0.25
    assert len(ordinary_bins(trained, "debt")) == 2
    against = fit(LOANS, bins={"years": {"direction": "higher-is-worse"}})
    assert "higher-is-worse" in against.summary.left_out["years"]
    even = fit(LOANS, binning="equal-width", min_share=0.2)
    assert min(row.training.share for row in ordinary_bins(even, "debt")) >= 0.2


def test_a_direction_holds_over_given_cuts():
    loans = counted({1: (90, 10), 2: (60, 40), 3: (70, 30)})
    trained = fit(loans, bins={"x": {"cuts": [1, 2], "direction": "higher-is-worse"}})
    assert score(trained, x=1) > score(trained, x=2) == score(trained, x=3)


@pytest.mark.parametrize("options", [{}, {"encoding": "woe"}, {"selection": {"max_step": 9}}])
def test_a_cap_keeps_the_strongest_and_the_forced(options):
    assert set(fit(LOANS, max_variables=2, **options).summary.selected) == {"years", "debt"}
    assert fit(LOANS, max_variables=1, force=["home"], **options).summary.selected == ["home"]
    with pytest.raises(ScorestreamError, match="--max-variables is 1"):
        fit(LOANS, max_variables=1, force=["home", "debt"], **options)


@pytest.mark.parametrize(
    ("amounts", "others", "codes"),
    [
        (range(12), [96, 98], (96, 98)),
        (range(-9000, 0, 100), [365243], (365243,)),
        (range(0, 900, 10), [-88888], (-88888,)),
        (range(500, 5000, 500), [50000], None),
        ([3, 6, 9, 12], [36], None),
        (range(5000, 6000, 50), [0], None),
    ],
)
def test_codes_are_found_from_the_shape_of_the_data(amounts, others, codes):
    counts = {value: (50, 5 + rank) for rank, value in enumerate(amounts)}
    assert fit(counted(counts | dict.fromkeys(others, (20, 20)))).bins["x"].special == codes


def test_a_code_for_the_retired_does_not_get_the_worst_points():
    trained = fit(CASES / "sentinel-gets-worst-points/loans.csv")
    assert bins_of(trained, "days_employed")["special 365243"].points > 0
    retired = trained.model.score({"days_employed": 365243, "income_type": "retired", "years": 61})
    assert "days_employed" not in [reason.code for reason in retired.reasons]


@pytest.mark.parametrize("seen_codes", [{}, {-9: (30, 30)}])
def test_an_unseen_negative_code_is_missing_and_so_referred(seen_codes):
    trained = fit(counted({0: (950, 50), 1: (160, 40), 2: (60, 40)} | seen_codes))
    model = amend(trained.model, ["policy.decline_at_or_below=400"])
    assert model.score({"x": 0}).outcome == "approve"
    for code in (-8, -99):
        assert score(trained, x=code) == score(trained, x=None) < score(trained, x=0)
        assert model.score({"x": code}).outcome == "refer"
    assert score(trained, x=-0.5) == score(trained, x=None)
    assert "overlap" not in {finding.code for finding in check(model)}
    with pytest.raises(InvalidApplication):
        model.score({"x": "none at all"})


def test_no_one_is_faulted_for_the_best_real_value():
    trained = fit(counted({0: (700, 100), 1: (60, 40), None: (990, 10)}))
    assert score(trained, x=0) < trained.summary.base_points
    assert not trained.model.score({"x": 0}).reasons
    assert [reason.code for reason in trained.model.score({"x": 1}).reasons] == ["x"]


def test_a_special_code_is_not_worded_as_an_amount():
    trained = fit(counted({0: (950, 50), 1: (160, 40), 2: (60, 40), -9: (50, 50)}))
    model = amend(trained.model, ["reasons.x=Delinquency"])
    assert model.score({"x": 2}).reasons[0].text == "Delinquency"
    assert model.score({"x": -9}).reasons[0].text.startswith("No usable value")


@pytest.mark.parametrize("seed", range(5))
def test_rounding_alone_is_never_a_reason(seed):
    for characteristic in fit(applicants(seed=seed)).model.characteristics:
        shortfalls = [characteristic.baseline - item.points for item in characteristic.bins]
        assert not [shortfall for shortfall in shortfalls if 0 < shortfall <= 0.5]


@pytest.mark.parametrize("name", ["SEX", "MARITAL_STATUS", "YOB", "public_assistance"])
def test_a_protected_column_is_left_out_unless_named(name):
    loans = LOANS.rename(columns={"years": name})
    assert "protected" in fit(loans).summary.left_out[name]
    named = fit(loans, features=[name, "debt"])
    assert name in named.summary.selected
    assert f"Warning: {name} is used because an option names it" in said(named)


def test_a_leak_is_left_out_unless_named_and_its_information_value_is_shown():
    loans = LOANS.assign(in_collection=LOANS.bad * (LOANS.index % 2))
    summary = fit(loans).summary
    assert "leak" in summary.left_out["in_collection"]
    assert summary.left_out_information_values["in_collection"] > 1
    assert "in_collection" in fit(loans, force=["in_collection"]).summary.selected


def test_the_elderly_get_the_best_points_for_age_though_they_are_riskier():
    loans = counted({20: (300, 200), 35: (450, 50), 50: (475, 25), 70: (240, 60)}, ["age"])
    trained = fit(loans)
    assert score(trained, age=20) < score(trained, age=50) <= score(trained, age=70)
    assert not [finding for finding in check(trained.model) if finding.code == "age_rule"]
    assert "62 and over" in said(fit(loans, bins={"age": {"cuts": [25, 61]}}))


def test_padded_amounts_are_numbers_and_padded_codes_are_not():
    padded = LOANS.years.map("{:05}".format)
    assert fit(LOANS.assign(years=padded)).bins == fit(LOANS).bins
    assert fit(LOANS.drop(columns="years").assign(zip_code=padded)).bins["zip_code"].groups


@pytest.mark.parametrize(
    ("name", "early", "late"),
    [
        ("month", 202403, 202411),
        ("opened", 20240315, 20241130),
        ("issue_year", 2023, 2024),
        ("issue_d", "Mar-24", "Nov-24"),
    ],
)
def test_dates_are_no_predictors(name, early, late):
    summary = fit(counted({early: (90, 10), late: (50, 50)}, [name])).summary
    assert "holds dates" in summary.left_out[name]


def test_labels_are_plain_and_a_real_other_is_told_apart():
    counts = counted({0: (950, 50), 1: (400, 100), 2: (70, 30), 3: (70, 30), 4: (40, 60)})
    assert list(bins_of(fit(counts)))[:4] == ["0", "1", "2 to 3", "> 3"]
    words = counted({"other": (90, 10), "missing": (50, 50)})
    assert list(bins_of(fit(words))) == ['"missing"', "other", "any other", "missing"]
    singles = pa.table(counted({71.3: (90, 10), 71.35: (70, 30), 71.4: (40, 60)}))
    singles = singles.set_column(0, "x", singles["x"].cast(pa.float32()))
    assert list(bins_of(fit(singles)))[:3] == ["<= 71.3", "> 71.3 and <= 71.35", "> 71.35"]


def test_na_in_text_scores_as_a_live_null_unless_it_is_named_as_a_category():
    loans = CASES / "r-na-trained-as-category/loans.csv"
    trained = fit(loans)
    assert score(trained, home="NA") == score(trained, home=None) < score(trained, home="rent")
    assert "NA is taken as missing" in said(trained)
    grouped = fit(loans, bins={"home": {"groups": [["own"], ["rent"], ["NA"]]}})
    assert score(grouped, home="NA") < score(grouped, home=None)


def train_case(case, file, *options, out):
    invoke("train", CASES / case / file, *options, "--out", out)
    return json.loads((out / "report.json").read_text())


@pytest.mark.parametrize(
    ("case", "file"),
    [("lc-footer", "loans.csv"), ("percent-sign", "loans.csv"), ("zipped-csv", "loans.csv.zip")],
)
def test_published_files_train_and_are_named_with_their_digest(case, file, tmp_path):
    report = train_case(case, file, "--target", "status", "--bad", "Charged Off", out=tmp_path)
    digest = hashlib.sha256((CASES / case / file).read_bytes()).hexdigest()
    assert report["data"] == [{"role": "training", "name": file, "rows": 400, "sha256": digest}]
    assert not next(row for row in report["variables"] if row["name"] == "util")["grouped"]


def test_a_file_with_no_header_trains(tmp_path):
    options = ["--no-header", "--target", "3", "--bad", "2"]
    report = train_case("no-header-spaces", "loans.data", *options, out=tmp_path)
    assert report["training"]["count"] == 400


def test_a_third_status_is_left_out_and_never_guessed_to_be_good(tmp_path):
    loans = CASES / "many-statuses/loans.csv"
    options = ["--target", "status", "--bad", "Charged Off"]
    with pytest.raises(ScorestreamError, match="say with --good"):
        fit(loans, target="status", bad="Charged Off")
    report = train_case("many-statuses", loans, *options, "--good", "Fully Paid", out=tmp_path)
    ended = pd.read_csv(loans).status.isin(["Charged Off", "Fully Paid"])
    assert report["training"]["count"] == ended.sum() < 400


def test_correlations_are_those_of_the_points():
    loans = LOANS.assign(debt=LOANS.debt + LOANS.years / 200 * LOANS.bad)
    trained = fit(loans)
    years = [score(trained, years=value) for value in loans.years]
    debt = [score(trained, debt=value) for value in loans.debt]
    expected = np.corrcoef(years, debt)[0, 1]
    assert trained.summary.correlations["years"]["debt"] == pytest.approx(expected, abs=1e-4)
