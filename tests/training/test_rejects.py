"""Reject inference, on tables small enough to work by hand and on simulated selection."""

import pandas as pd
import pytest

from benchmarks.rejects import trial
from scorestream.errors import ScorestreamError
from scorestream.reports import render_html
from scorestream.training import Options, train
from tests.support.loans import bins_of, counted

BOOKED = counted({"a": (900, 100), "b": (400, 100)})
REJECTS = pd.DataFrame({"x": ["b"] * 600})
GROUPS = {"x": {"groups": [["a"], ["b"]]}}


def inferred(booked=BOOKED, rejects=REJECTS, **options):
    return train(booked, Options("bad", bad=1, bins=GROUPS, **options), rejects=rejects)


@pytest.mark.parametrize("method", ["fuzzy", "parcelling"])
@pytest.mark.parametrize(("odds", "bads"), [(1, 120), (2, 200), (4, 300)])
def test_rejects_go_bad_at_the_stated_multiple_of_the_booked_odds(method, odds, bads):
    trained = inferred(reject_method=method, reject_odds=odds)
    assert bins_of(trained)["b"].training.count == pytest.approx(1100)
    assert bins_of(trained)["b"].training.rate == pytest.approx((100 + bads) / 1100)
    assert bins_of(trained)["a"].training.rate == pytest.approx(0.1)
    assert trained.summary.training.count == 1500
    assert trained.model.reference.volume == 2100
    assert f"taken to be {odds} times those of booked loans" in render_html(trained.document)


def test_rejects_are_weighed_in_the_units_of_the_booked_loans():
    booked = BOOKED.assign(w=10)
    assert inferred(booked, REJECTS.assign(w=5), weight="w").summary.rejects.count == 3000
    counts = bins_of(inferred(booked, weight="w"))["b"].training
    assert counts.count == pytest.approx(5600)


def test_a_category_that_only_rejects_have_is_any_other():
    trained = inferred(rejects=pd.DataFrame({"x": ["B", "c", None] * 10}))
    counts = [row.training.count for row in bins_of(trained).values()]
    assert counts == pytest.approx([1000, 510, 10, 10])


def test_rejects_that_cannot_be_scored_are_refused():
    with pytest.raises(ScorestreamError, match="no columns named x"):
        inferred(rejects=pd.DataFrame({"y": [1]}))
    with pytest.raises(ScorestreamError, match="--loss linear"):
        inferred(loss="linear")


@pytest.mark.parametrize(
    ("policy", "gains"), [("also on an interview", True), ("on recorded columns", False)]
)
def test_inference_helps_only_if_the_old_policy_knew_more_than_the_table(policy, gains):
    cards = ["booked loans alone", "fuzzy, odds 2"]
    without, with_rejects = (trial(policy, cards, 0, 8000)["expected over true bads"] - 1).abs()
    assert (with_rejects < without) == gains
