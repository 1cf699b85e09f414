"""The frozen bins of a version: its attributes, or bands of each input, and bands of its score."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from scorestream.pmml.additive import Bounds
from scorestream.pmml.inputs import MISSING, InputField
from scorestream.pmml.native.kernel import Kernel
from scorestream.pmml.native.registers import Integer
from scorestream.pmml.step_functions import Steps
from scorestream.pmml.values import NUMERIC, Column, Strings, show
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.factors import FactorGroup

BANDS = 10
MAX_CATEGORIES = 1000


class Binning:
    """Puts each row in one bin of each factor."""

    def __init__(self, engine: CompiledModel, field_edges: Mapping[str, Sequence[float]]) -> None:
        self.labels: list[list[str]] = []
        """For each factor."""
        self._lines = engine.field_index
        self._steps: dict[str, Steps] = {}
        for factor in engine.factors:
            if factor.characteristic:
                self.labels.append(factor.characteristic.labels)
                continue
            field = engine.reader.fields[engine.field_index[factor.fields[0]]]
            edges = field_edges.get(field.name, ())
            self._steps[field.name], labels = _bands(field, edges, engine.document.names.strings)
            self.labels.append(labels)

    def emit_bins(self, kernel: Kernel, group: FactorGroup) -> list[Integer]:
        """Emit the band of each of a group's input fields. A replaced value is still missing."""
        bins = []
        for (name,) in (factor.fields for factor in group.factors):
            line = self._lines[name]
            value = kernel.state(line).equals(MISSING).choose(math.nan, kernel.value(line))
            bins.append(self._steps[name].integer(value))
        return bins


def quantile_edges(values: Column) -> list[float]:
    """Return where each tenth of the values but the first begins, without an empty band."""
    ordered = np.sort(values[np.isfinite(values)])
    if not len(ordered):
        return []
    at_tenths = ordered[np.arange(1, BANDS) * len(ordered) // BANDS]
    # Where one value fills several tenths, the next value must start a band of its own.
    after_ties = ordered.searchsorted(at_tenths[1:][at_tenths[1:] == at_tenths[:-1]], "right")
    edges = {*at_tenths.tolist(), *ordered[after_ties[after_ties < len(ordered)]].tolist()}
    return sorted(edges - {float(ordered[0])})


def even_edges(limits: Bounds) -> list[float]:
    """Return round numbers that divide a range into about ten equal bands."""
    low, high = limits
    if not 1e-9 < high - low < 1e15:
        return []
    magnitude = 10.0 ** math.floor(math.log10((high - low) / BANDS))
    step = next(
        m * magnitude for m in (1, 2, 5, 10) if (high - low) / (m * magnitude) <= 1.5 * BANDS
    )
    return [round(n * step, 12) for n in range(math.floor(low / step) + 1, math.ceil(high / step))]


def band_labels(edges: Sequence[float]) -> list[str]:
    """Return a label for each band that the edges make."""
    if not edges:
        return ["any value"]
    shown = [show(float(f"{edge:.7g}")) for edge in edges]
    return [f"< {shown[0]}", *(f">= {a} and < {b}" for a, b in pairwise(shown)), f">= {shown[-1]}"]


def _bands(field: InputField, edges: Sequence[float], strings: Strings) -> tuple[Steps, list[str]]:
    if field.type in NUMERIC:
        labels = [*band_labels(edges), "missing"]
        return Steps(list(edges), list(range(len(edges) + 1)), len(edges) + 1), labels
    if field.type == "boolean":
        return Steps([1.0], [0, 1], 2), ["false", "true", "missing"]
    names = [name for name in field.categories if name not in field.missing][:MAX_CATEGORIES]
    positions = {strings.code(name): position for position, name in enumerate(names)}
    return Steps.exact(positions, len(names), len(names) + 1), [*names, "any other", "missing"]
