"""The code that notes, for each factor of a row, its points and its bin."""

from collections.abc import Collection

import numpy as np

from scorestream.pmml.evaluation import EvaluationContext, Trace
from scorestream.pmml.models.segmentation import Segmentation
from scorestream.pmml.native.memory import Integers, Numbers
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.drift_bins import Binning
from scorestream.scoring.engine.factors import FactorGroup


class FactorRecorder:
    """Listens to a context while the model's code is written.

    `bins` is part of the result, and is -1 for the factors of segments that did not run. `points`
    is filled for the `wanted` groups that ran, and is part of the result if `keeps_points`.
    """

    def __init__(
        self,
        context: EvaluationContext,
        engine: CompiledModel,
        binning: Binning,
        wanted: Collection[FactorGroup],
        keeps_points: bool,
    ) -> None:
        code = context.code
        self._kernel = kernel = context.kernel
        self._binning = binning
        self._wanted = set(wanted)
        self._factor_groups: dict[object, tuple[int, FactorGroup]] = {
            group.part.source: (number, group)
            for number, alternative in enumerate(engine.alternatives)
            for group in alternative
        }
        size = len(engine.factors)
        self.bins = kernel.result_integers("bins", np.int16, size)
        self.points = (
            kernel.result_numbers("points", size) if keeps_points else Numbers.temporary(code, size)
        )
        self.alternative = Integers.temporary(code, 1)
        """At index 0, the last wanted one of `engine.alternatives` that ran, or -1."""
        self.alternative[0] = -1
        if isinstance(engine.document.model, Segmentation):
            self.bins.clear(size)
        context.on_trace = self._record

    def _record(self, source: object, trace: Trace) -> None:
        if source not in self._factor_groups:
            return
        alternative, group = self._factor_groups[source]
        bins = trace.attributes or self._binning.emit_bins(self._kernel, group)
        for line, found in enumerate(bins, group.first):
            self.bins[line] = found
        if group in self._wanted:
            self.alternative[0] = alternative
            for line, points in enumerate(group.emit_points(self._kernel.code, trace), group.first):
                self.points[line] = points
