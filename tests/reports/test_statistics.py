import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scorestream.reports import (
    ScoreCounts,
    auc,
    band_edges,
    bands,
    calibration,
    cutoffs,
    gini,
    impact_ratio,
    ks,
    observed_pdo,
    points_shift,
    psi,
)

SCORES = np.array([560, 580, 600, 620, 640])
ACCOUNTS = np.array([1000, 2000, 4000, 2000, 1000])
BADS = np.array([80, 100, 120, 36, 10])
BOOK = ScoreCounts.from_totals(SCORES, ACCOUNTS - BADS, BADS)
MIRRORED = ScoreCounts.from_totals(-SCORES, ACCOUNTS - BADS, BADS, high_is_bad=True)

quick = settings(max_examples=60, derandomize=True, deadline=None)
loans = st.lists(
    st.tuples(st.integers(-30, 30) | st.integers(0, 999).map(lambda n: n / 1000), st.booleans()),
    min_size=1,
    max_size=40,
)


def test_psi_over_frozen_bins():
    result = psi(ACCOUNTS, [300, 500, 700, 350, 150])
    assert (result.value, result.smoothed) == (pytest.approx(0.048637, abs=1e-6), False)


def test_a_vanished_band_is_not_called_stable():
    result = psi(ACCOUNTS, [300, 500, 700, 500, 0])
    assert (result.value, result.smoothed) == (pytest.approx(0.647224, abs=1e-6), True)


def test_a_bin_that_nobody_ever_reaches_changes_nothing():
    assert psi([10, 0, 30], [2000, 0, 6000]).value == 0


def test_a_characteristic_has_a_psi_and_a_shift_in_points():
    before, after = [50, 250, 450, 250], [150, 300, 400, 150]
    assert psi(before, after).value == pytest.approx(0.175949, abs=1e-6)
    assert points_shift(before, after, [10, 20, 35, 50]) == pytest.approx(-4.75)


@pytest.mark.parametrize("counts", [BOOK, MIRRORED])
def test_ks_gini_and_pdo_whichever_end_is_risky(counts):
    assert (ks(counts), gini(counts)) == pytest.approx((0.228124, 0.303567), abs=1e-6)
    assert observed_pdo(counts) == pytest.approx(26.37, abs=0.005)


def test_a_backwards_score_does_not_look_good():
    backwards = ScoreCounts.from_totals(-SCORES, ACCOUNTS - BADS, BADS)
    assert (ks(backwards), gini(backwards)) == pytest.approx((0, -0.303567), abs=1e-6)
    assert observed_pdo(backwards) < 0


def test_calibration_is_observed_over_expected_bads():
    promised = 1 / (1 + 50 * 2 ** ((SCORES - 600) / 20))
    assert calibration(BOOK, promised) == pytest.approx(1.3611, abs=1e-4)


def test_one_class_or_perfect_separation_has_no_made_up_figure():
    goods = ScoreCounts.of([1, 2], [0, 0])
    assert (ks(goods), gini(goods), observed_pdo(goods)) == (None, None, None)
    assert observed_pdo(ScoreCounts.of([1, 2, 2, 3], [1, 1, 0, 0])) is None


def test_unknown_outcomes_count_in_shares_but_never_as_good():
    counts = ScoreCounts.of([1, 1, 1, 1, 2], [1, 0, math.nan, math.nan, 0])
    low = bands(counts, band_edges(counts))[0]
    assert (low.count, low.share, low.bad_rate) == (4, 0.8, 0.5)


def test_a_weight_counts_as_that_many_accounts():
    weighted = ScoreCounts.of([*SCORES, *SCORES], [1] * 5 + [0] * 5, [*BADS, *(ACCOUNTS - BADS)])
    assert gini(weighted) == gini(BOOK)


def test_impact_ratio_has_an_interval():
    result = impact_ratio(270, 500, 1440, 2000)
    assert (result.ratio, result.low, result.high) == pytest.approx((0.75, 0.689, 0.817), abs=5e-4)


def test_a_group_with_no_approvals_still_has_an_upper_bound():
    result = impact_ratio(0, 40, 50, 100)
    assert result.ratio == result.low == 0 < result.high < 0.8


def test_equal_width_and_equal_frequency_bands():
    counts = ScoreCounts.of([0, 1, 2, 3, 4, 5, 50, 100], [1, 1, 0, 1, 0, 0, 0, 0])
    width = bands(counts, band_edges(counts, "width", 2))
    frequency = bands(counts, band_edges(counts, "frequency", 2))
    assert [(band.label, band.count) for band in width] == [("0 to 49", 6), ("50 to 100", 2)]
    assert [(band.label, band.bad_rate) for band in frequency] == [
        ("0 to 3", 0.75),
        ("4 to 100", 0),
    ]


@pytest.mark.parametrize(("counts", "score"), [(BOOK, 580), (MIRRORED, -580)])
def test_a_cutoff_declines_its_own_score(counts, score):
    second = cutoffs(counts, band_edges(counts))[1]
    assert (second.score, second.approval_rate) == (score, 0.7)
    assert second.bad_rate == pytest.approx((120 + 36 + 10) / 7000)


@quick
@given(loans)
def test_auc_is_the_share_of_rightly_ordered_pairs(rows):
    pairs = [(g > b) + (g == b) / 2 for g, bad in rows if not bad for b, went in rows if went]
    area = auc(ScoreCounts.of(*zip(*rows, strict=True)))
    assert area == (pytest.approx(np.mean(pairs)) if pairs else None)


@quick
@given(loans, st.sampled_from(["width", "frequency"]), st.integers(1, 12), st.booleans())
def test_bands_hold_every_account_once(rows, method, count, high_is_bad):
    counts = ScoreCounts.of(*zip(*rows, strict=True), high_is_bad=high_is_bad)
    result = bands(counts, band_edges(counts, method, count))
    assert len({band.label for band in result}) == len(result) <= count
    assert sum(band.count for band in result) == len(rows)
    assert result[-1].cumulative_share == pytest.approx(1)
