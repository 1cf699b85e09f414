"""The design matrix X of a regression, held so that a million rows are quick to pass over.

Its first column is the intercept. Each variable's columns follow, in order.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Protocol

import numpy as np
from scipy import sparse

from scorestream.training.data.bins import Binned
from scorestream.training.data.columns import Floats, Integers, parallel_map

_CELLS_IN_A_BLOCK = 400_000


class Design(Protocol):
    def predict(self, weights: Floats) -> Floats:
        """Return X weights."""

    def totals(self, per_row: Floats) -> Floats:
        """Return X' per_row."""

    def gram(self, per_row: Floats) -> Floats:
        """Return X' diag(per_row) X."""


class PlainDesign:
    """One column for each variable."""

    def __init__(self, rows: int, columns: Sequence[Floats]) -> None:
        self._transposed = np.array([np.ones(rows), *columns])

    def predict(self, weights: Floats) -> Floats:
        return weights @ self._transposed

    def totals(self, per_row: Floats) -> Floats:
        return self._transposed @ per_row

    def gram(self, per_row: Floats) -> Floats:
        scaled = self._transposed * np.sqrt(per_row)
        return np.asarray(scaled @ scaled.T)


class DummyDesign:
    """One column of 0 and 1 for each bin.

    Neighbouring variables are packed: a row's bins in all of them make one cell number. A pass
    then reads one number for each pack, and the Gram matrix is one table for each pair of packs.
    """

    def __init__(self, rows: int, variables: Sequence[Binned]) -> None:
        # A pair's table has the square of this many cells, and must be cheap beside the rows.
        most_cells = min(int((rows / 2) ** 0.5), 700)
        self._cells: list[Integers] = [np.zeros(rows, np.int32)]
        self._dummies: list[Floats] = [np.ones((1, 1))]
        for variable in variables:
            self._pack(variable, most_cells)
        self._unpack = sparse.block_diag(list(map(sparse.csr_array, self._dummies)), format="csr")
        starts = np.cumsum([0, *map(len, self._dummies)], dtype=np.int32)
        # The rows are held in blocks, which share one array of ones.
        packs = len(self._cells)
        block_rows = max(_CELLS_IN_A_BLOCK // packs, 1)
        ones = np.ones(min(rows, block_rows) * packs)
        row_starts = np.arange(0, len(ones) + 1, packs, dtype=np.int32)
        self._rows = rows

        def block(start: int) -> tuple[slice, sparse.csr_array]:
            span = slice(start, start + block_rows)
            cells = np.stack([pack[span] for pack in self._cells], axis=1)
            cells += starts[:-1]
            parts = ones[: cells.size], cells.ravel(), row_starts[: len(cells) + 1]
            return span, sparse.csr_array(parts, (len(cells), int(starts[-1])))

        self._blocks = parallel_map(block, range(0, rows, block_rows), rows)

    def _pack(self, variable: Binned, most_cells: int) -> None:
        filled = variable.counts > 0
        dummies = np.eye(variable.bins.size)[filled]
        cells = variable.index if filled.all() else (filled.cumsum() - 1).take(variable.index)
        before = self._dummies[-1]
        if len(before) > 1 and len(before) * len(dummies) > most_cells:
            self._cells.append(cells.astype(np.int32))
            self._dummies.append(dummies)
        else:
            self._cells[-1] *= len(dummies)
            self._cells[-1] += cells
            self._dummies[-1] = np.hstack(
                [before.repeat(len(dummies), axis=0), np.tile(dummies, (len(before), 1))]
            )

    def predict(self, weights: Floats) -> Floats:
        by_cell = self._unpack @ weights
        predicted = np.empty(self._rows)
        for span, block in self._blocks:
            predicted[span] = np.asarray(block @ by_cell)
        return predicted

    def totals(self, per_row: Floats) -> Floats:
        by_cell = np.zeros(self._unpack.shape[0])
        for span, block in self._blocks:
            by_cell += per_row[span] @ block
        return np.asarray(self._unpack.T @ by_cell)

    def gram(self, per_row: Floats) -> Floats:
        ends = np.cumsum([0, *(dummies.shape[1] for dummies in self._dummies)])
        gram = np.zeros((ends[-1], ends[-1]))

        def fill(packs: tuple[int, int]) -> None:
            a, b = packs
            left = self._dummies[a]
            right = self._dummies[b]
            if a == b:
                block = (left.T * np.bincount(self._cells[a], per_row, len(left))) @ left
            else:
                pairs = self._cells[a], self._cells[b]
                table = sparse.coo_array((per_row, pairs), shape=(len(left), len(right)))
                block = left.T @ table.toarray() @ right  # `toarray` adds up the rows of a cell.
            gram[ends[a] : ends[a + 1], ends[b] : ends[b + 1]] = block
            gram[ends[b] : ends[b + 1], ends[a] : ends[a + 1]] = block.T

        parallel_map(fill, combinations_with_replacement(range(len(self._cells)), 2), len(per_row))
        return gram
