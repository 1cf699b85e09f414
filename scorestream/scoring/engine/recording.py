"""The code that notes, for each factor of a row, its points and its bin."""

from collections.abc import Collection

import numpy as np

from scorestream.pmml.evaluation import EvaluationContext, Trace
from scorestream.pmml.models.segmentation import Segmentation
from scorestream.pmml.native.memory import Integers, Numbers
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.drift_bins import Binning
from scorestream.scoring.engine.factors import Section


class FactorRecorder:
    """Listens to a context while the model's code is written.

    `bins` is part of the result, and is -1 for the factors of segments that did not run. `points`
    is filled for the `wanted` sections that ran, and is part of the result if `keeps_points`.
    """

    def __init__(
        self,
        context: EvaluationContext,
        engine: CompiledModel,
        binning: Binning,
        wanted: Collection[Section],
        keeps_points: bool,
    ) -> None:
        code = context.code
        self._kernel = kernel = context.kernel
        self._binning = binning
        self._wanted = set(wanted)
        self._sections: dict[object, tuple[int, Section]] = {
            section.part.source: (number, section)
            for number, group in enumerate(engine.groups)
            for section in group
        }
        size = len(engine.factors)
        self.bins = kernel.result_integers("bins", np.int16, size)
        self.points = (
            kernel.result_numbers("points", size) if keeps_points else Numbers.temporary(code, size)
        )
        self.group = Integers.temporary(code, 1)
        """At index 0, the position in `engine.groups` of the last wanted one that ran, or -1."""
        self.group[0] = -1
        if isinstance(engine.document.model, Segmentation):
            self.bins.clear(size)
        context.on_trace = self._record

    def _record(self, source: object, trace: Trace) -> None:
        if source not in self._sections:
            return
        group, section = self._sections[source]
        bins = trace.attributes or self._binning.emit_bins(self._kernel, section)
        for line, found in enumerate(bins, section.first):
            self.bins[line] = found
        if section in self._wanted:
            self.group[0] = group
            for line, points in enumerate(
                section.emit_points(self._kernel.code, trace), section.first
            ):
                self.points[line] = points
