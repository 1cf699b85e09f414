"""Fits against statsmodels, and constrained fits against the Clarabel conic solver."""

from itertools import pairwise

import clarabel
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import sparse

from scorestream.errors import ScorestreamError
from tests.support.loans import BINS, applicants, bins_of, counted, dummies, fit, said

OPTIMIZERS = ["auto", "lbfgs", "newton", "barrier", "sqp"]
LOANS = applicants(600)
GOOD = 1.0 - LOANS.bad.to_numpy()
DUMMIES = dummies(LOANS)
DESIGN = np.column_stack([np.ones(len(LOANS)), *DUMMIES.values()])


def all_weights(summary):
    return np.hstack([summary.intercept, *(summary.weights[name] for name in DUMMIES)])


def reference_fit(loss, columns):
    design = sm.add_constant(np.column_stack(columns))
    return sm.Logit(GOOD, design).fit(disp=0) if loss == "logistic" else sm.OLS(GOOD, design).fit()


def full_rank(names):
    return [DUMMIES[name][:, DUMMIES[name].any(axis=0)][:, 1:] for name in names]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("loss", ["logistic", "linear"])
def test_dummy_fit_matches_statsmodels_and_has_zero_means(loss, optimizer):
    summary = fit(LOANS, bins=BINS, loss=loss, optimizer=optimizer).summary
    reference = reference_fit(loss, full_rank(DUMMIES))
    expected = reference.model.exog @ reference.params
    assert DESIGN @ all_weights(summary) == pytest.approx(expected, abs=1e-6)
    for name, columns in DUMMIES.items():
        assert (columns @ summary.weights[name]).mean() == pytest.approx(0, abs=1e-12)


def test_p_value_and_marginal_contribution_are_of_the_whole_variable():
    home = fit(LOANS, bins=BINS).summary.variables[1]
    whole = reference_fit("logistic", full_rank(DUMMIES))
    without = reference_fit("logistic", full_rank(["years", "debt"]))
    wald = whole.wald_test(np.eye(len(whole.params))[5:7], scalar=True)
    assert home.p_value == pytest.approx(wald.pvalue, rel=1e-4)
    assert home.training.marginal_contribution == pytest.approx((whole.llf - without.llf) / 600)


def test_the_test_set_is_measured_with_its_own_woe_and_the_training_weights():
    trained = fit(
        counted({"a": (80, 20), "b": (20, 80)}),
        counted({"a": (30, 70), "b": (70, 30)}),
        bins={"x": {"groups": [["a"], ["b"]]}},
    )
    assert bins_of(trained)["a"].test.woe == pytest.approx(np.log(30 / 70))
    loss = -(0.3 * np.log(0.8) + 0.7 * np.log(0.2))
    assert trained.summary.variables[0].test.marginal_contribution == pytest.approx(
        np.log(2) - loss
    )
    assert trained.summary.test.auc == pytest.approx(0.3)


@pytest.mark.parametrize("loss", ["logistic", "linear"])
def test_woe_fit_matches_statsmodels(loss):
    columns = []
    for each in DUMMIES.values():
        each = each[:, each.any(axis=0)]
        columns.append(
            each @ np.log((GOOD @ each / GOOD.sum()) / ((1 - GOOD) @ each / (1 - GOOD).sum()))
        )
    reference = reference_fit(loss, columns)
    rows = fit(LOANS, bins=BINS, encoding="woe", loss=loss).summary.variables
    assert [row.coefficient for row in rows] == pytest.approx(reference.params[1:])
    assert [row.p_value for row in rows] == pytest.approx(reference.pvalues[1:], rel=1e-5)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_plain_fit_matches_statsmodels_whatever_the_units(optimizer):
    loans = LOANS.assign(years=LOANS.years * 1e6 + 1e8, debt=LOANS.debt.fillna(LOANS.debt.mean()))
    trained = fit(loans.assign(debt=LOANS.debt), encoding="none", optimizer=optimizer)
    reference = reference_fit("logistic", [loans.years, loans.debt])
    summary = trained.summary
    assert [summary.intercept, *summary.weights.values()] == pytest.approx(
        reference.params, rel=1e-5
    )
    chances = trained.model.score_frame(loans)["bad_probability"].to_numpy()
    assert chances == pytest.approx(1 - reference.predict(), abs=1e-6)
    assert "holds text" in summary.left_out["home"]


def test_every_optimiser_gives_the_same_automatic_card():
    first, *others = (fit(LOANS, optimizer=optimizer).summary for optimizer in OPTIMIZERS)
    for other in others:
        assert all_weights(other) == pytest.approx(all_weights(first), abs=1e-6)
    assert {row.p_value for row in first.variables} == {None}


def conic_fit(loss, equal, at_most):
    """Fit under (row, value) constraints and the zero means. Log loss is two exponential cones."""
    rows, size = DESIGN.shape
    starts = np.cumsum([1, *(each.shape[1] for each in DUMMIES.values())])
    for start, end in pairwise(starts):
        equal = [*equal, (DESIGN.mean(axis=0) * np.isin(range(size), range(start, end)), 0)]
    extra = 3 * rows * (loss == "logistic")
    linear = np.array([np.pad(row, (0, extra)) for row, _ in [*equal, *at_most]])
    blocks, limits = [linear], [value for _, value in [*equal, *at_most]]
    cones = [clarabel.ZeroConeT(len(equal)), clarabel.NonnegativeConeT(len(at_most))]
    quadratic, cost = DESIGN.T @ DESIGN, -DESIGN.T @ GOOD
    if loss == "logistic":
        t, u, v = np.split(np.eye(size + extra)[size:], 3)
        against = np.pad(DESIGN * (1 - 2 * GOOD)[:, None], ((0, 0), (0, extra)))
        blocks.append(u + v)
        limits += [1] * rows
        cones.append(clarabel.NonnegativeConeT(rows))
        for exponent, bound in ((against - t, u), (-t, v)):
            blocks.append(-np.stack([exponent, 0 * t, bound], axis=1).reshape(3 * rows, -1))
            limits += [0, 1, 0] * rows
            cones += [clarabel.ExponentialConeT()] * rows
        quadratic, cost = np.zeros((size + extra,) * 2), t.sum(axis=0)
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
    matrices = (
        sparse.triu(sparse.csc_matrix(quadratic), format="csc"),
        sparse.csc_matrix(np.vstack(blocks)),
    )
    solver = clarabel.DefaultSolver(
        matrices[0], cost, matrices[1], np.array(limits, float), cones, settings
    )
    return np.array(solver.solve().x[:size])


@pytest.mark.parametrize("loss", ["logistic", "linear"])
def test_all_six_constraints_match_an_independent_solver(loss):
    constraints = [
        {"name": "years", "<": [[0, 1, 2]], ">": [[2, 3]], "UP": ["4:0.05"]},
        {"name": "home", "=": ["2:0.02"]},
        {"name": "debt", "%": [["0:1.0", "1:2.0"]], "LO": ["-1:-0.01"]},
    ]
    years, home, debt = np.split(np.eye(19)[1:], [7, 12])
    equal = [(home[2], 0.02), (2 * debt[0] - debt[1], 0)]
    order = [(years[0] - years[1], 0), (years[1] - years[2], 0), (years[3] - years[2], 0)]
    expected = conic_fit(loss, equal, [*order, (years[4], 0.05), (-debt[-1], 0.01)])
    seen = DESIGN.any(axis=0)
    for optimizer in ("auto", "barrier", "sqp"):
        trained = fit(LOANS, bins=BINS, constraints=constraints, loss=loss, optimizer=optimizer)
        assert all_weights(trained.summary)[seen] == pytest.approx(expected[seen], abs=2e-5)
        assert trained.summary.weights["years"][4] == pytest.approx(0.05)


@pytest.mark.parametrize("seed", range(25))
def test_barrier_and_sqp_agree_on_any_constraints(seed):
    rng = np.random.default_rng(seed)

    def bounds(count):
        return [
            f"{rng.integers(-2, 4)}:{rng.normal(0, 0.7):.1f}" for _ in range(rng.integers(count))
        ]

    chains = [rng.permutation(range(-2, 4))[:3].tolist() for _ in range(2)]
    constraint = {"name": "debt", "<": chains, "=": bounds(2), "UP": bounds(3), "LO": bounds(3)}
    rules = BINS | {"debt": BINS["debt"] | ({"smoothing": {}} if seed % 2 else {})}
    results = []
    for optimizer in ("barrier", "sqp"):
        try:
            summary = fit(LOANS, bins=rules, constraints=constraint, optimizer=optimizer).summary
            results.append(DESIGN @ all_weights(summary))
        except ScorestreamError as error:
            results.append(float("infeasible" in str(error)) or np.nan)
    assert results[0] == pytest.approx(results[1], abs=1e-4)


def test_woe_order_undoes_a_reversal():
    loans = counted(
        {(0, 0): (360, 40), (0, 1): (95, 5), (1, 0): (40, 60), (1, 1): (200, 200)}, "ab"
    )
    trained = fit(loans, bins={"b": {"cuts": [0.5]}}, constraints={"name": "b", "woe_order": True})
    assert trained.summary.weights["b"] == pytest.approx([0] * 4, abs=1e-9)


def test_a_bin_that_no_loan_fell_in_can_be_given_a_weight():
    constraint = {"name": "home", "=": ["-1:-0.5"], "UP": ["-2:-0.25"]}
    for bins in (BINS, {}):
        weights = fit(LOANS, bins=bins, constraints=constraint).summary.weights["home"]
        assert weights[-2:] == pytest.approx([-0.25, -0.5])


@pytest.mark.parametrize("optimizer", ["lbfgs", "newton"])
def test_unconstrained_optimisers_say_that_they_ignore_constraints(optimizer):
    trained = fit(LOANS, bins=BINS, constraints={"name": "home", "=": ["0:0"]}, optimizer=optimizer)
    assert trained.summary.weights["home"][0] > 0.2
    assert "CONSTRAINTS IGNORED" in said(trained)


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ({"LO": ["0:0.1", "1:0.1", "2:0.1"]}, "on home are infeasible"),
        ({"=": ["0:1", "1:0"], "<": [[0, 1]]}, "on home are infeasible"),
        ({"<": [[0, 3]]}, "on home: it has no bin 3"),
        ({"=": ["0=1"]}, "on home: write each as"),
        ({"<=": [[0, 1]]}, "on home: unknown key <="),
    ],
)
def test_impossible_constraints_name_the_variable(constraint, message):
    with pytest.raises(ScorestreamError, match=message):
        fit(LOANS, bins=BINS, constraints={"name": "home"} | constraint)


def test_collinear_columns_are_left_out_with_a_message():
    loans = LOANS.dropna().assign(total=lambda x: x.years + x.debt, months=lambda x: x.years * 12)
    left_out = fit(loans, encoding="none", exclude=["home"]).summary.left_out
    assert {name for name, why in left_out.items() if "collinear" in why} == {"total", "months"}
    copied = fit(LOANS.assign(tenure=LOANS.home + "!", months=LOANS.years * 12)).summary
    assert list(copied.left_out) == ["tenure", "months"]


@pytest.mark.parametrize("optimizer", ["lbfgs", "newton"])
@pytest.mark.parametrize("middle", [(0, 5), (5, 5)])
def test_separated_classes_are_refused_without_bins(optimizer, middle):
    loans = counted({1: (10, 0), 2: middle, 3: (0, 10)})
    with pytest.raises(ScorestreamError, match="not converge"):
        fit(loans, encoding="none", optimizer=optimizer)


def test_lbfgs_converges_when_rows_stand_for_many_loans():
    loans = applicants(90).assign(loans=np.resize([1, 100_000, 1000], 90))
    newton, lbfgs = (
        fit(loans, weight="loans", weight_kind="count", encoding="woe", optimizer=name).summary
        for name in ("newton", "lbfgs")
    )
    assert lbfgs.weights == pytest.approx(newton.weights, abs=1e-5)
