import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scorestream.training.binning.unsupervised import roundest
from tests.support import shared
from tests.support.loans import applicants, bins_of, counted, drawn, fit, said, score


def range_weights(trained, name="x"):
    return np.array(trained.summary.weights[name][: len(trained.bins[name].cuts) + 1])


def test_woe_and_information_value():
    trained = fit(counted({"a": (80, 10), "b": (20, 40)}))
    bins = bins_of(trained)
    assert bins["a"].training.woe == pytest.approx(np.log(0.8 / 0.2))
    assert bins["b"].training.woe == pytest.approx(np.log(0.2 / 0.8))
    assert trained.summary.variables[0].training.information_value == pytest.approx(1.2 * np.log(4))


def test_equal_frequency_bins_hold_equal_counts_and_include_their_upper_edge():
    loans = counted(dict.fromkeys(range(20), (3, 2)))
    loans.loc[:1, "bad"] = 1
    bins = bins_of(fit(loans, binning="equal-frequency", max_bins=4))
    assert list(bins)[:4] == ["<= 4", "5 to 9", "10 to 14", "> 14"]
    assert [row.training.count for row in bins.values()] == [25, 25, 25, 25, 0, 0]


@pytest.mark.parametrize("seed", range(4))
def test_noisy_trend_comes_out_monotone_in_few_bins(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=2000)
    weights = range_weights(fit(drawn(rng, 0.5 * x - 2, x=x)))
    assert 3 <= len(weights) <= 8
    assert (np.diff(weights) < 0).all()


def test_u_shape_is_kept_unless_monotone_is_asked_for():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 5000)
    loans = drawn(rng, 0.6 * x**2 + 0.2 * x - 2.5, x=x)
    signs = np.sign(np.diff(range_weights(fit(loans))))
    assert (signs[0], signs[-1], np.count_nonzero(np.diff(signs))) == (1, -1, 1)
    assert (np.diff(range_weights(fit(loans, binning="monotone"))) < 0).all()


def test_supervised_bins_follow_any_shape_within_the_limit():
    loans = counted({value: (180, 20) if value % 2 else (100, 100) for value in range(5)})
    assert fit(loans, binning="supervised").bins["x"].cuts == (0, 1, 2, 3)
    assert len(fit(loans, binning="supervised", max_bins=3).bins["x"].cuts) <= 2


def test_undeclared_special_codes_get_bins_and_are_pointed_out():
    rng = np.random.default_rng(0)
    x = rng.choice([-9, -7, 9999, *range(30)], 8000, p=[0.05] * 3 + [0.85 / 30] * 30)
    trained = fit(drawn(rng, np.select([x == -9, x == -7, x == 9999], [1, -3, 1], -x / 15), x=x))
    assert trained.bins["x"].special == (-9, -7, 9999)
    assert "special codes (-9, -7, 9999)" in said(trained)
    assert score(trained, x=9999) < score(trained, x=1) < score(trained, x=-7)


@pytest.mark.parametrize("values", [range(-5, 6), range(100), np.arange(-1.5, 9)])
def test_ordinary_numbers_are_not_taken_for_codes(values):
    loans = counted({value: (10 + 4 * rank, 10) for rank, value in enumerate(values)})
    assert fit(loans).bins["x"].special is None


def test_like_categories_are_grouped_and_rare_ones_are_never_named():
    rare = {f"Rare {number}": (1, 1) for number in range(20)}
    trained = fit(counted({"a": (90, 10), "b": (90, 10), "c": (50, 50)} | rare))
    assert trained.bins["x"].groups == [["c"], ["a", "b"]]
    assert bins_of(trained)["any other"].training.count == 40
    assert b"Rare" not in trained.model.definition.pmml


def test_numbers_can_be_grouped_as_categories():
    loans = counted({1: (90, 10), 2: (50, 50), 3: (90, 10)})
    trained = fit(loans, bins={"x": {"groups": [[1, 3], [2]]}})
    assert score(trained, x=1.0) == score(trained, x="3") > score(trained, x=2)


def test_a_column_that_is_only_present_or_missing_is_used():
    trained = fit(counted({1.0: (90, 10), None: (50, 50)}))
    assert score(trained, x=None) < score(trained, x=7)


@pytest.mark.parametrize(("rows", "base"), [(60, -0.5), (20_000, -6.5)])
def test_few_bads_give_a_modest_card_that_ranks_new_loans(rows, base):
    rng = np.random.default_rng(2)

    def loans(count):
        x = {f"x{number}": rng.normal(size=count) for number in range(8)}
        x["x1"][rng.random(count) < 0.9] = np.nan
        return drawn(rng, base + 1.2 * x["x0"], **x)

    summary = fit(loans(rows), test=loans(40_000)).summary
    assert summary.test.auc > 0.7
    assert max(np.abs(weights).max() for weights in summary.weights.values()) < 3


@pytest.mark.parametrize("encoding", ["dummy", "woe"])
def test_a_count_is_a_number_of_loans(encoding):
    loans = applicants(1000).assign(times=np.arange(1000) % 3)
    weighted = fit(loans, weight="times", weight_kind="count", encoding=encoding)
    repeated = fit(loans.loc[loans.index.repeat(loans.times)], exclude=["times"], encoding=encoding)
    assert weighted.bins == repeated.bins
    for name, weights in repeated.summary.weights.items():
        assert weighted.summary.weights[name] == pytest.approx(weights, abs=1e-6)


@pytest.mark.parametrize("weight", [1 / 1024, 25_000])
def test_fractions_and_amounts_weigh_only_in_proportion(weight):
    loans = applicants(1000)
    plain = fit(loans).summary.weights["debt"]
    assert fit(loans.assign(w=weight), weight="w").summary.weights["debt"] == pytest.approx(plain)


def test_a_sampled_search_still_fits_every_loan():
    loans = applicants(210_000)
    trained = fit(loans)
    assert (np.diff(range_weights(trained, "years")) > 0).all()
    chances = trained.model.score_frame(loans)["bad_probability"]
    assert chances.mean() == pytest.approx(loans.bad.mean(), rel=0.03)


@pytest.mark.parametrize(
    ("file", "target", "bad", "best_peer"),
    [
        ("training/data/german.csv", "class", 2, 0.781),
        ("training/data/taiwan.csv.gz", "default", 1, 0.776),
        ("lending-club/applications.csv", "Class", "bad", 0.730),
    ],
)
def test_default_card_matches_the_best_peer_on_public_data(file, target, bad, best_peer):
    loans = pd.read_csv(shared(file))
    held = loans.index % 10 < 3
    summary = fit(loans[~held], loans[held], target=target, bad=bad).summary
    assert summary.test.auc > best_peer - 0.005
    assert np.mean([len(weights) for weights in summary.weights.values()]) <= 10


@settings(derandomize=True, max_examples=200, database=None)
@given(st.lists(st.floats(-1e300, 1e300), min_size=2, max_size=2, unique=True).map(sorted))
def test_a_round_cut_parts_its_neighbours(pair):
    assert pair[0] <= roundest(*pair) < pair[1]


def test_cuts_are_round():
    assert [roundest(34_817.2, 35_203), roundest(0.2871, 0.3104), roundest(2, 3)] == [
        35_000,
        0.3,
        2,
    ]


def test_a_wide_table_keeps_the_few_columns_that_matter():
    rng = np.random.default_rng(0)
    columns = {f"x{number}": rng.integers(3, size=2000) for number in range(130)}
    summary = fit(drawn(rng, columns["x0"] - columns["x129"] - 1.5, **columns)).summary
    assert {"x0", "x129"} <= set(summary.selected)
    assert len(summary.selected) < 20
