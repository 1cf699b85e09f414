"""Logistic and linear regression on any subset of a set of terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, sparse, special

from scorestream.training.data.columns import Floats, Integers, PastLoans
from scorestream.training.options import Loss, Optimizer
from scorestream.training.regression.design import Design
from scorestream.training.regression.optimizers import (
    METHODS,
    NoConvergence,
    Problem,
    solve_quadratic,
)
from scorestream.training.regression.terms import RegressionTerm

_BLOCK = 32_768  # Rows whose intermediate arrays stay in the cache.
_ROWS_FOR_INTERCEPT = 8192


def loss_and_slopes(loss: Loss, loans: PastLoans, predicted: Floats) -> tuple[float, Floats]:
    """Return the summed log loss, or half the squared error, and its slope for each loan."""
    if loss == "linear":
        error = predicted - loans.target
        return float(loans.weight @ error**2) / 2, loans.weight * error
    summed = 0.0
    slopes = np.empty(len(predicted))
    for start in range(0, len(predicted), _BLOCK):
        rows = slice(start, start + _BLOCK)
        log_odds = predicted[rows].clip(-500, 500)
        good = loans.target[rows]
        weight = loans.weight[rows]
        inverse_of_bad = np.exp(log_odds)
        inverse_of_bad += 1
        losses = np.log(inverse_of_bad)
        losses -= good * log_odds
        summed += float(weight @ losses)
        np.subtract(loans.bad_weight[rows], weight / inverse_of_bad, out=slopes[rows])
    return summed, slopes


def mean_loss(loss: Loss, loans: PastLoans, predicted: Floats) -> float:
    """Return the mean log loss, or the mean squared error."""
    return _mean(loss, loans, loss_and_slopes(loss, loans, predicted)[0])


def _mean(loss: Loss, loans: PastLoans, summed: float) -> float:
    return summed / loans.total * (2 if loss == "linear" else 1)


@dataclass(frozen=True)
class Fit:
    """`x` has every term's parameters, 0 outside `names`. `weights` has the design's columns."""

    names: tuple[str, ...]
    x: Floats
    weights: Floats
    mean_loss: float


class PenalisedRegression:
    """Minimises the summed loss plus the terms' penalties. Parameter 0 is the intercept.

    A linear objective is divided by the target's variance, so that tolerances have no unit.
    """

    def __init__(
        self,
        loans: PastLoans,
        design: Design,
        terms: Mapping[str, RegressionTerm],
        loss: Loss,
        optimizer: Optimizer = "sqp",
    ) -> None:
        self.loans = loans
        self.design = design
        self.terms = terms
        self.loss = loss
        self._minimise = METHODS[optimizer]
        self.unit = loans.variance if loss == "linear" else 1.0
        bases = [np.ones((1, 1)), *(term.basis for term in terms.values())]
        self._basis = sparse.block_diag([sparse.coo_array(basis) for basis in bases], format="csr")
        penalties = [np.zeros((1, 1)), *(term.penalty for term in terms.values())]
        self.penalty: Floats = linalg.block_diag(*penalties)
        ends = np.cumsum([basis.shape for basis in bases], axis=0)
        self.columns = {name: slice(*ends[i : i + 2, 0]) for i, name in enumerate(terms)}
        """Where each term's weights are among the design's columns."""
        self.parameters = {name: np.arange(*ends[i : i + 2, 1]) for i, name in enumerate(terms)}
        """Where each term's parameters are in a fit's `x`."""
        self._last_hessian: tuple[Floats, Floats] | None = None

    def with_terms(self, terms: Mapping[str, RegressionTerm]) -> "PenalisedRegression":
        """Return a regression on the same columns, with other bases, penalties or limits."""
        return PenalisedRegression(self.loans, self.design, terms, self.loss)

    def resembling(self, weights: Mapping[str, Floats]) -> Fit:
        """Return a start at about these terms' weights, with an intercept to suit them."""
        x = np.zeros(len(self.penalty))
        mean = self.loans.mean
        for name, wanted in weights.items():
            term = self.terms[name]
            x[self.parameters[name]] = np.linalg.lstsq(term.basis, wanted - term.offset)[0]
        x[0] = mean
        if self.loss == "logistic":
            some = slice(None, None, 1 + len(self.loans.target) // _ROWS_FOR_INTERCEPT)
            rest = self.design.predict(self._weights(list(weights), x))[some] - mean

            def surplus(intercept: float) -> float:
                good = special.expit(intercept + rest)
                return float(np.average(good, weights=self.loans.weight[some])) - mean

            reach = np.abs(rest).max() + 50
            x[0] = optimize.brentq(surplus, -reach, reach)
        return self.fit_at(list(weights), x)

    def split(self, fit: Fit) -> dict[str, Floats]:
        """Return the weights of each term in a fit."""
        return {name: fit.weights[self.columns[name]] for name in fit.names}

    def null_fit(self) -> Fit:
        """Return the fit of the intercept alone."""
        x = np.zeros(len(self.penalty))
        mean = self.loans.mean
        x[0] = mean if self.loss == "linear" else np.log(mean / (1 - mean))
        return self.fit_at((), x)

    def fit_at(self, names: Sequence[str], x: Floats) -> Fit:
        weights = self._weights(names, x)
        loss = mean_loss(self.loss, self.loans, self.design.predict(weights))
        return Fit(tuple(names), x, weights, loss)

    def fit(self, names: Sequence[str], near: Fit | None = None, *, rough: bool = False) -> Fit:
        """Fit these terms, starting from a similar fit. `rough` is enough to compare losses."""
        near = near or self.null_fit()
        own = self.indexes(names)
        x = np.zeros(len(near.x))
        seen: dict[bytes, Fit] = {}

        def spread(values: Floats) -> Floats:
            x[own] = values
            return x

        def evaluate(values: Floats) -> tuple[float, Floats]:
            weights = self._weights(names, spread(values))
            value, gradient, loss = self._evaluate(weights, x)
            seen[values.tobytes()] = Fit(tuple(names), x.copy(), weights, loss)
            return value, gradient[own]

        def hessian(values: Floats) -> Floats:
            whole = self._hessian(self._weights(names, spread(values)))
            return np.asarray(whole[np.ix_(own, own)])

        rows, limits = self._inequalities(names, own)
        around = self.hessian(near)
        curvature = around[np.ix_(own, own)]
        x[own] = near.x[own]
        pull = around[own] @ (x - near.x)  # What the terms that leave hand over to the rest.
        total = self.loans.total
        tolerance = min(1e-12 * total**2, 1e-6 * total) if rough else 1e-18 * total
        try:
            start = x[own] + solve_quadratic(curvature, pull, rows, limits - rows @ x[own])
            problem = Problem(evaluate, hessian, start, curvature, rows, limits, tolerance)
            best = self._minimise(problem)
        except linalg.LinAlgError:
            raise NoConvergence from None
        return seen.get(best.tobytes()) or self.fit_at(names, spread(best))

    def indexes(self, names: Sequence[str]) -> Integers:
        """Return where the intercept and these terms' parameters are."""
        return np.concatenate([[0], *(self.parameters[name] for name in names)])

    def gradient(self, fit: Fit) -> Floats:
        return self._evaluate(fit.weights, fit.x)[1]

    def hessian(self, fit: Fit) -> Floats:
        """Return the objective's Hessian at a fit, over the parameters of every term."""
        last = self._last_hessian
        if last is None or (self.loss == "logistic" and last[0] is not fit.weights):
            last = self._last_hessian = fit.weights, self._hessian(fit.weights)
        return last[1]

    def curvatures(self, weights: Floats) -> Floats:
        """Return the second derivative of each loan's loss."""
        if self.loss == "linear":
            return self.loans.weight
        odds = np.exp(-np.abs(self.design.predict(weights)))
        return np.asarray(self.loans.weight * odds / (1 + odds) ** 2)

    def _weights(self, names: Sequence[str], x: Floats) -> Floats:
        weights = np.asarray(self._basis @ x)
        for name in names:
            weights[self.columns[name]] += self.terms[name].offset
        return weights

    def _evaluate(self, weights: Floats, x: Floats) -> tuple[float, Floats, float]:
        """Return the objective, its gradient and the mean loss."""
        value, slopes = loss_and_slopes(self.loss, self.loans, self.design.predict(weights))
        held = self.penalty @ x
        gradient = self._basis.T @ self.design.totals(slopes) + held
        objective = (value + float(x @ held) / 2) / self.unit
        return objective, gradient / self.unit, _mean(self.loss, self.loans, value)

    def _hessian(self, weights: Floats) -> Floats:
        gram = self.design.gram(self.curvatures(weights))
        return np.asarray((self._basis.T @ gram @ self._basis + self.penalty) / self.unit)

    def _inequalities(self, names: Sequence[str], own: Integers) -> tuple[Floats, Floats]:
        terms = [self.terms[name] for name in names]
        rows = linalg.block_diag(np.empty((0, 1)), *(term.rows @ term.basis for term in terms))
        limits = np.concatenate([[], *(term.limits - term.rows @ term.offset for term in terms)])
        return rows.reshape(len(limits), len(own)), limits
