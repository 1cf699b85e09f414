"""How a variable enters a regression: the weights that it may take, and what they cost."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from scorestream.training.data.bins import Binned
from scorestream.training.data.columns import Floats
from scorestream.training.options import Loss

# Precisions of a normal prior on one bin's weight. The first acts like half a loan of the absent
# class. The others are per loan, and only settle weights that the data leave open.
_PURE_BIN = 0.25
_EMPTY_BIN = 1e-7
_ANY_BIN = 1e-10


@dataclass(frozen=True)
class RegressionTerm:
    """Its weights are `offset + basis @ x`, at a cost of x' penalty x / 2.

    `rows @ weights <= limits` are its inequalities. Equalities, of which the zero mean is one,
    are built into `offset` and `basis`, so that no step of an optimiser can leave them.
    """

    basis: Floats
    penalty: Floats
    offset: Floats
    rows: Floats
    limits: Floats

    @classmethod
    def of(cls, basis: Floats, penalty: Floats) -> "RegressionTerm":
        return cls(basis, penalty, np.zeros(len(basis)), np.empty((0, len(basis))), np.empty(0))


def plain_term() -> RegressionTerm:
    """One coefficient, with no penalty."""
    return RegressionTerm.of(np.ones((1, 1)), np.zeros((1, 1)))


def dummy_term(binned: Binned, loss: Loss) -> RegressionTerm:
    """A free weight for each bin. Only a bin of one class is held back, to keep it finite."""
    basis = np.asarray(linalg.null_space(binned.shares[None, :]), float)
    settling = np.where(binned.counts > 0, _ANY_BIN, _EMPTY_BIN) * binned.counts.sum()
    precision = settling + _pure_precision(binned, loss)
    return RegressionTerm.of(basis, (basis.T * precision) @ basis)


def woe_term(binned: Binned, loss: Loss) -> RegressionTerm:
    """One coefficient on the bins' WOE, centred. An empty bin gets the mean, which is 0."""
    basis = np.where(binned.counts > 0, binned.woe - binned.shares @ binned.woe, 0.0)[:, None]
    # Two bins that each hold both classes pin the coefficient down without help.
    mixed = np.count_nonzero((binned.counts > 0) & ~binned.pure)
    return RegressionTerm.of(basis, (basis.T * _pure_precision(binned, loss) * (mixed < 2)) @ basis)


def _pure_precision(binned: Binned, loss: Loss) -> Floats:
    if loss == "linear":
        return np.zeros(binned.bins.size)
    # Under the zero mean, a bin's weight is its distance from the rest times their share.
    return np.asarray(_PURE_BIN * binned.pure / np.maximum(1 - binned.shares, 1e-3) ** 2)
