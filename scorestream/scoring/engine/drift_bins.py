"""The frozen bins of a version: its attributes, or bands of each input, and bands of its score."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from scorestream.pmml.additive import Bounds
from scorestream.pmml.inputs import MISSING, InputField
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.step_functions import Steps, StepTable, probes
from scorestream.pmml.values import NUMERIC, Column, Strings, show
from scorestream.scoring.engine.compiled import CompiledModel, Evaluation

BANDS = 10
MAX_CATEGORIES = 1000


class Binning:
    """Puts each row in one bin of each factor."""

    def __init__(self, engine: CompiledModel, field_edges: Mapping[str, Sequence[float]]) -> None:
        self._engine = engine
        self.labels: list[list[str]] = []
        self._tables: list[tuple[list[int], StepTable] | NDArray[np.intp]] = []
        for section in engine.sections:
            if isinstance(card := section.part.source, Scorecard):
                self._tables.append(np.array(card.firsts)[:, None])
                self.labels += [characteristic.labels for characteristic in card.characteristics]
                continue
            lines = [engine.lines[factor.fields[0]] for factor in section.factors]
            fields = [engine.reader.fields[line] for line in lines]
            strings = engine.document.names.strings
            bands = [_bands(field, field_edges.get(field.name, ()), strings) for field in fields]
            self._tables.append((lines, StepTable([steps for steps, _ in bands])))
            self.labels += [labels for _, labels in bands]

    def bins(self, evaluation: Evaluation) -> NDArray[np.int16]:
        """Return a line for each factor, with -1 in the rows of other segments."""
        features = evaluation.features
        bins = np.full((len(self.labels), evaluation.scope.size), -1, np.int16)
        for section, table in zip(self._engine.sections, self._tables, strict=True):
            if (trace := evaluation.scope.traces.get(section.part.source)) is None:
                continue
            if isinstance(table, tuple):
                lines, steps = table
                values = features.values[lines]
                values[features.states[lines] == MISSING] = np.nan
                found = steps.lookup(values[:, trace.rows])
            else:
                found = np.subtract(
                    np.asarray(trace.detail), table, dtype=np.int16, casting="unsafe"
                )
            bins[section.first : section.first + len(found), trace.rows] = found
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
    points = probes(positions)
    results = [positions.get(point, len(names)) for point in points[:-1].tolist()]
    return Steps.of(points, np.array([*results, len(names) + 1])), [*names, "any other", "missing"]
