"""Four ways to minimise a smooth convex function. Barrier and SQP keep `rows @ x <= limits`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize

from scorestream.errors import ScorestreamError
from scorestream.training.data.columns import Floats
from scorestream.training.options import Optimizer

_MOST_ITERATIONS = 200
_ROUNDING = 1e-13


class NoConvergence(ScorestreamError):
    def __init__(self) -> None:
        super().__init__(
            "The fit did not converge. Look for columns that repeat one another or that give "
            "away the target, and leave them out with --exclude"
        )


@dataclass(frozen=True)
class Problem:
    """`start` is feasible, and `curvature` is about the Hessian there.

    A solution is reached when a Newton step would gain less than `tolerance`.
    """

    evaluate: Callable[[Floats], tuple[float, Floats]]
    hessian: Callable[[Floats], Floats]
    start: Floats
    curvature: Floats
    rows: Floats
    limits: Floats
    tolerance: float


def solve_quadratic(hessian: Floats, gradient: Floats, rows: Floats, limits: Floats) -> Floats:
    """Return the d that minimises d'Hd / 2 + g'd where rows @ d <= limits.

    This is Lawson and Hanson's reduction to least distance, then to non-negative least squares.
    """
    lower = linalg.cholesky(hessian, lower=True)
    free: Floats = -linalg.cho_solve((lower, True), gradient)
    excess = rows @ free - limits
    if not (excess > 0).any():
        return free
    normals = -linalg.solve_triangular(lower, rows.T, lower=True)
    lengths = np.linalg.norm(normals, axis=0)
    distances = excess / lengths
    system = np.vstack([normals / lengths, distances / distances.max()])
    goal = np.append(np.zeros(len(free)), 1.0)
    residual = system @ optimize.nnls(system, goal, maxiter=30 * len(limits))[0] - goal
    if residual[-1] >= 0:
        raise NoConvergence
    shift = -residual[:-1] / residual[-1] * distances.max()
    return np.asarray(free + linalg.solve_triangular(lower.T, shift))


def sqp(problem: Problem) -> Floats:
    """Sequential quadratic programming. A Hessian, which is dear, is kept while it serves well."""
    x = problem.start
    hessian = problem.curvature
    value, gradient = problem.evaluate(x)
    last_gain = np.inf
    fresh = False  # Whether the Hessian is that of x itself.
    for _ in range(_MOST_ITERATIONS):
        step = solve_quadratic(hessian, gradient, problem.rows, problem.limits - problem.rows @ x)
        gain = float(step @ hessian @ step) / 2
        if gain <= problem.tolerance:
            return x
        if gain > last_gain / 2 and fresh and gain < _ROUNDING * abs(value):
            return x
        if gain > last_gain / 10 and not fresh:
            hessian = problem.hessian(x)
            fresh = True
            continue
        x, value, gradient = _line_search(problem, x, step, value, gain)
        last_gain = gain
        fresh = False
    raise NoConvergence


def _line_search(
    problem: Problem, x: Floats, step: Floats, value: float, gain: float
) -> tuple[Floats, float, Floats]:
    for length in 0.5 ** np.arange(50):
        trial, gradient = problem.evaluate(x + length * step)
        if trial <= value - 1e-4 * length * gain + _ROUNDING * (1 + abs(value)):
            return x + length * step, trial, gradient
    raise NoConvergence


def newton(problem: Problem) -> Floats:
    """Newton's method with a line search, which is what SQP is without constraints."""
    return sqp(replace(problem, rows=problem.rows[:0], limits=problem.limits[:0]))


def lbfgs(problem: Problem) -> Floats:
    """SciPy's L-BFGS, in coordinates that make the starting curvature the identity."""
    whiten = linalg.inv(linalg.cholesky(problem.curvature))

    def evaluate(z: Floats) -> tuple[float, Floats]:
        value, gradient = problem.evaluate(problem.start + whiten @ z)
        return value, whiten.T @ gradient

    result = optimize.minimize(
        evaluate,
        np.zeros(len(whiten)),
        jac=True,
        method="L-BFGS-B",
        options={"ftol": 0.0, "gtol": problem.tolerance**0.5 / 10, "maxiter": 2000, "maxcor": 30},
    )
    # It also stops when rounding hides all progress, so its own verdict says little.
    if result.jac @ result.jac > max(2 * problem.tolerance, 1e-9 * (1 + abs(result.fun))):
        raise NoConvergence
    return np.asarray(problem.start + whiten @ result.x)


def barrier(problem: Problem) -> Floats:
    """A primal-dual logarithmic barrier, which needs no start strictly inside the constraints."""
    if not len(problem.limits):
        return newton(problem)
    rows = problem.rows
    x = problem.start
    slack = np.maximum(problem.limits - rows @ x, 0.1)
    dual = 1 / slack
    for _ in range(_MOST_ITERATIONS):
        gap = float(slack @ dual) / len(slack)
        height = max(gap / 5, 1e-11)
        outside = rows @ x + slack - problem.limits
        hessian = problem.hessian(x)
        pull = problem.evaluate(x)[1] + rows.T @ dual
        # Eliminating the multipliers would lose precision as the barrier falls.
        system = np.block([[hessian, rows.T], [rows, -np.diag(slack / dual + 1e-14)]])
        both = np.linalg.solve(system, np.append(-pull, slack - height / dual - outside))
        step, dual_step = np.split(both, [len(x)])
        if gap < 1e-10 and step @ hessian @ step < 1e-10 and np.abs(outside).max() < 1e-9:
            return x
        slack_step = (height - slack * dual_step) / dual - slack
        shrink = max((-slack_step / slack).max(), (-dual_step / dual).max()) / 0.99
        length = 1 / max(1.0, shrink, _overreach(problem, x, step, hessian))
        x = x + length * step
        slack = slack + length * slack_step
        dual = dual + length * dual_step
    raise NoConvergence


def _overreach(problem: Problem, x: Floats, step: Floats, hessian: Floats) -> float:
    """Return what a step must be divided by for the quadratic model to hold along it."""
    value, gradient = problem.evaluate(x)
    for divisor in 2.0 ** np.arange(50):
        short = step / divisor
        bend = problem.evaluate(x + short)[0] - value - gradient @ short
        if bend <= 0.75 * short @ hessian @ short + 1e-9 * (1 + abs(value)):
            return float(divisor)
    raise NoConvergence


METHODS: dict[Optimizer, Callable[[Problem], Floats]] = {
    "lbfgs": lbfgs,
    "newton": newton,
    "barrier": barrier,
    "sqp": sqp,
}
