"""Made-up applications that reach every attribute of a card. No real loan goes into a model."""

import math
from itertools import cycle, islice
from typing import Any

import numpy as np
import pyarrow as pa

from scorestream.training.card.points import BinPoints, Card, LinePoints
from scorestream.training.data.bins import Groups, Ranges
from scorestream.training.data.columns import Categories, Column, Loans, Numbers

_UNSEEN = "(a category never seen)"


def is_text(characteristic: BinPoints | LinePoints) -> bool:
    if isinstance(characteristic, LinePoints) or isinstance(characteristic.bins, Ranges):
        return False
    return all(isinstance(group[0], str) for group in characteristic.bins.groups)


def made_up_loans(card: Card) -> Loans:
    """Return loans with both sides of every cut, every group, other and missing among them."""
    probes = {name: _probes(c) for name, c in card.characteristics.items()}
    count = max(map(len, probes.values()), default=0)
    columns: dict[str, Column] = {}
    for position, (name, values) in enumerate(probes.items()):
        # Each column starts at another value, so that no row is all missing.
        order = np.fromiter(
            islice(cycle(range(len(values) + 1)), position, position + count + 1), int
        )
        if is_text(card.characteristics[name]):
            columns[name] = Categories(
                np.where(order < len(values), order, -1), list(map(str, values))
            )
        else:
            columns[name] = Numbers(np.array([*values, math.nan], float)[order])
    return Loans(columns, np.zeros(count + 1), np.ones(count + 1), binary=False)


def _probes(characteristic: BinPoints | LinePoints) -> list[str | float]:
    if isinstance(characteristic, LinePoints):
        return [0.0, 1.0, float(f"{characteristic.mean:.2g}")]
    bins = characteristic.bins
    if isinstance(bins, Groups):
        listed = [value for group in bins.groups for value in group]
        unseen = _UNSEEN if is_text(characteristic) else 2 * max(map(float, listed)) ** 2 + 1
        return [*(group[0] for group in bins.groups), unseen]
    above = [float(f"{cut + max(abs(cut), 1) * 1e-6:.12g}") for cut in bins.cuts]
    return [*bins.cuts, *above, *bins.special] if bins.cuts else [0.5, *bins.special]


def to_arrow(loans: Loans, names: list[str]) -> pa.Table:
    """Return these columns as the engine takes them."""
    arrays: dict[str, Any] = {}
    for name in names:
        column = loans.columns[name]
        if isinstance(column, Numbers):
            arrays[name] = pa.array(column.values, from_pandas=True)
        else:
            codes: Any = pa.array(column.codes, mask=column.codes < 0)
            arrays[name] = pa.DictionaryArray.from_arrays(
                codes, pa.array(column.labels, pa.string())
            )
    return pa.table(arrays)
