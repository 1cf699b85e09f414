"""The modeller's constraints on a variable's unscaled weights."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import msgspec
import numpy as np
from scipy import linalg, optimize

from scorestream.errors import ScorestreamError
from scorestream.training.data.bins import OTHER, Binned, Ranges
from scorestream.training.data.columns import Floats
from scorestream.training.options import Direction, parsed
from scorestream.training.regression.terms import RegressionTerm

_KEYS = {
    "ascending": "<",
    "descending": ">",
    "fixed": "=",
    "proportional": "%",
    "at_most": "UP",
    "at_least": "LO",
}


class Constraint(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename=_KEYS):
    """Bins count from 0, with -1 for missing and -2 for other. Text is "bin:value"."""

    name: str
    ascending: list[list[int]] = []
    descending: list[list[int]] = []
    fixed: list[str] = []
    proportional: list[list[str]] = []
    at_most: list[str] = []
    at_least: list[str] = []
    woe_order: bool = False
    direction: Direction | None = None


class Relation(msgspec.Struct, frozen=True):
    """`row @ weights` equals `limit`, or is at most that."""

    row: Floats
    limit: float
    equal: bool
    text: str


def read_constraints(value: object) -> list[Constraint]:
    """Return the constraints in plain JSON values: one object, or a list of them."""
    found = []
    for item in value if isinstance(value, list | tuple) else [value]:
        name = item.get("name") if isinstance(item, dict) else None
        found.append(parsed(item, Constraint, f"Constraints on {name}" if name else "Constraints"))
    return found


def relations(constraint: Constraint, binned: Binned) -> Iterator[Relation]:
    """Yield the constraint as linear relations between the weights of these bins."""
    name = constraint.name
    each = np.eye(binned.bins.size)

    def weight(index: int) -> Floats:
        if not OTHER <= index < len(each) + OTHER:
            raise ScorestreamError(
                f"Constraints on {name}: it has no bin {index}. Its bins are 0 to "
                f"{len(each) + OTHER - 1}, -2 for other and -1 for missing; set them with --bins"
            )
        return np.asarray(each[index])

    chains = [*constraint.ascending, *(chain[::-1] for chain in constraint.descending)]
    if constraint.woe_order:
        filled = [i for i in range(OTHER, len(each) + OTHER) if binned.counts[i] > 0]
        chains.append(sorted(filled, key=binned.woe.__getitem__))
    if constraint.direction:
        if not isinstance(binned.bins, Ranges):
            raise ScorestreamError(f"Constraints on {name}: categories have no direction")
        ranges = list(range(binned.bins.ordinary))
        chains.append(ranges if constraint.direction == "higher-is-better" else ranges[::-1])
    for low, high in (pair for chain in chains for pair in pairwise(chain)):
        yield Relation(weight(low) - weight(high), 0.0, False, f"w[{low}] <= w[{high}]")
    for index, value in _pairs(constraint.fixed, name):
        yield Relation(weight(index), value, True, f"w[{index}] = {value:g}")
    for index, value in _pairs(constraint.at_most, name):
        yield Relation(weight(index), value, False, f"w[{index}] <= {value:g}")
    for index, value in _pairs(constraint.at_least, name):
        yield Relation(-weight(index), -value, False, f"w[{index}] >= {value:g}")
    for texts in constraint.proportional:
        pairs = _pairs(texts, name)
        if len(pairs) < 2 or not any(value for _, value in pairs):
            raise ScorestreamError(f"Constraints on {name}: % needs two bins, not both at 0")
        anchor = next(pair for pair in pairs if pair[1])
        first, share = anchor
        for index, value in (pair for pair in pairs if pair is not anchor):
            text = f"w[{first}] : w[{index}] = {share:g} : {value:g}"
            yield Relation(weight(index) - weight(first) * value / share, 0.0, True, text)


def _pairs(texts: Sequence[str], name: str) -> list[tuple[int, float]]:
    try:
        pairs = [(int(index), float(value)) for index, value in (t.split(":") for t in texts)]
        if all(math.isfinite(value) and abs(value) < 1e12 for _, value in pairs):
            return pairs
    except ValueError:
        pass
    raise ScorestreamError(f'Constraints on {name}: write each as "bin:value", such as "3:0.25"')


def constrained(term: RegressionTerm, name: str, wanted: Sequence[Relation]) -> RegressionTerm:
    """Return the term restricted to the weights that satisfy these relations."""
    size = len(term.basis)
    fixed, values = _stacked([relation for relation in wanted if relation.equal], size)
    rows, limits = _stacked([relation for relation in wanted if not relation.equal], size)
    feasible = optimize.linprog(
        np.zeros(term.basis.shape[1]),
        *(rows @ term.basis, limits, fixed @ term.basis, values),
        bounds=(None, None),
        options={"primal_feasibility_tolerance": 1e-10},
    )
    if not feasible.success or feasible.x is None:
        raise ScorestreamError(
            f"The constraints on {name} are infeasible: they contradict one another, or the rule "
            "that its weights average 0 over the training loans"
        )
    free = linalg.null_space(fixed @ term.basis, rcond=1e-10)
    penalty = free.T @ term.penalty @ free
    # From the cheapest point that meets the equalities, the penalty has no linear part.
    point = feasible.x - free @ np.linalg.solve(penalty, free.T @ term.penalty @ feasible.x)
    basis = term.basis @ free
    undecided = np.linalg.norm(rows @ basis, axis=1) > 1e-10
    return RegressionTerm(basis, penalty, term.basis @ point, rows[undecided], limits[undecided])


def _stacked(wanted: Sequence[Relation], size: int) -> tuple[Floats, Floats]:
    rows = np.array([relation.row for relation in wanted]).reshape(-1, size)
    return rows, np.array([relation.limit for relation in wanted], float)
