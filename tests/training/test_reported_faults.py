"""The faults that users of other scorecard libraries have reported."""

import numpy as np
import pytest

from scorestream.errors import ScorestreamError
from tests.support.loans import applicants, bins_of, counted, fit, said, score


def test_zero_as_a_special_value_gets_its_own_points():
    loans = counted({0: (10, 30), 1: (45, 5), 2: (30, 20)})
    trained = fit(loans, bins={"x": {"special": [0]}})
    special = bins_of(trained)["special 0"]
    assert special.training.rate == 0.75
    expected = trained.summary.base_points + special.points
    assert score(trained, x=0) == score(trained, x=0.0) == expected < score(trained, x=2)


def test_unseen_category_gets_the_stated_points_of_other():
    trained = fit(counted({"a": (45, 5), "b": (25, 25)}))
    expected = trained.summary.base_points + bins_of(trained)["any other"].points
    assert score(trained, x="b") < score(trained, x="c") == expected < score(trained, x="a")


def test_missing_has_a_learnt_bin():
    trained = fit(counted({-5: (95, 5), 5: (25, 25), None: (2, 8)}))
    assert score(trained, x=None) < score(trained, x=5) < score(trained, x=-5)


@pytest.mark.parametrize("encoding", ["dummy", "woe"])
@pytest.mark.parametrize("bins", [{}, {"x": {"cuts": [1.5]}}])
def test_bin_of_only_bads_shows_that_and_has_finite_points(encoding, bins):
    trained = fit(counted({1: (45, 5), 2: (35, 15), None: (0, 10)}), encoding=encoding, bins=bins)
    assert bins_of(trained)["missing"].training.rate == 1
    assert 300 < score(trained, x=None) < score(trained, x=2)


def test_manual_cuts_survive_a_bin_of_only_goods():
    loans = counted({1: (20, 0), 2: (15, 5), 3: (10, 10)})
    trained = fit(loans, bins={"x": {"cuts": [1.5, 2.5]}})
    assert trained.bins["x"].cuts == (1.5, 2.5)
    assert score(trained, x=3) < score(trained, x=2) < score(trained, x=1) < 650


SIMPSON = {(0, 0): (360, 40), (0, 1): (95, 5), (1, 0): (40, 60), (1, 1): (200, 200)}


def test_riskier_bin_does_not_get_more_points():
    trained = fit(counted(SIMPSON, "ab"))
    assert score(trained, a=0, b=1) <= score(trained, a=0, b=0)


@pytest.mark.parametrize(
    "options", [{"bins": {"b": {"cuts": [0.5]}}}, {"encoding": "woe"}, {"force": ["b"]}]
)
def test_riskier_bin_with_more_points_is_flagged_where_it_is_not_prevented(options):
    assert "points of b are reversed" in said(fit(counted(SIMPSON, "ab"), **options))


def test_empty_equal_width_bins_are_merged():
    loans = counted({0: (9, 1), 1: (7, 3), 100: (2, 8)})
    bins = bins_of(fit(loans, binning="equal-width", max_bins=5))
    counts = {label: row.training.count for label, row in bins.items()}
    assert counts == {"<= 20": 20, "> 20": 10, "any other": 0, "missing": 0}


def test_descending_cuts_are_refused_by_name():
    with pytest.raises(ScorestreamError, match=r"years.*ascending"):
        fit(applicants(100), bins={"years": {"cuts": [40, 20]}})


@pytest.mark.parametrize("encoding", ["dummy", "woe", "none"])
@pytest.mark.parametrize("bins", [False, True])
def test_one_useless_variable_gives_an_intercept_only_card(encoding, bins):
    rules = {"x": {"cuts": [0.5]}} if bins and encoding != "none" else {}
    loans = counted({0: (40, 10), 1: (40, 10)})
    trained = fit(loans, encoding=encoding, bins=rules, selection={"max_step": 5})
    assert trained.summary.selected == []
    assert trained.summary.intercept == pytest.approx(np.log(4))
    assert "intercept-only" in said(trained)
    assert score(trained, x=1) == round(600 + 20 * np.log2(4 / 50))


def test_ids_are_left_out_and_many_distinct_amounts_are_not():
    loans = applicants(100_000)
    rng = np.random.default_rng(1)
    loans["amount"] = rng.normal(size=len(loans)) + loans.bad / 2
    loans["reference"] = [f"L{number}" for number in range(len(loans))]
    loans["row"] = range(len(loans))
    loans["customer_id"] = rng.integers(10**9, size=len(loans))
    summary = fit(loans).summary
    assert summary.selected == ["years", "home", "debt", "amount"]
    assert ["looks like an id" in reason for reason in summary.left_out.values()] == [True] * 3
