"""The test for thin data: an application that lacks what the model has always been given."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scorestream.errors import ScorestreamError
from scorestream.pmml.inputs import INVALID, MISSING, VALID, InputField
from scorestream.pmml.native.kernel import Kernel
from scorestream.pmml.native.registers import Flag
from scorestream.pmml.values import Mask, fold
from scorestream.scoring.config import Config
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.formats import Fix

_COMMON_SHARE = 0.01


class ThinData:
    """Data is thin if any of `never_missing` is absent, or at least `limit` of `counted` are."""

    def __init__(
        self,
        fields: Sequence[InputField],
        counted: Sequence[int],
        never_missing: Sequence[int],
        limit: int,
    ) -> None:
        """`counted` and `never_missing` hold positions in `fields`, the PMML's inputs."""
        self.counted = counted
        self.never_missing = never_missing
        self.limit = limit
        self._last_absent_states = np.array(list(map(last_absent_state, fields)), np.uint8)
        self._weights = np.zeros(len(fields), np.int32)
        self._weights[list(counted)] = 1
        self._weights[list(never_missing)] = limit

    def holds(self, states: NDArray[np.uint8]) -> Mask:
        """Return the thin rows, given a row of states for each application."""
        own = states[:, : len(self._weights)]
        absent = (own != VALID) & (own <= self._last_absent_states)
        thin: Mask = absent @ self._weights >= self.limit
        return thin

    def emit(self, kernel: Kernel) -> Flag:
        """Emit whether the row is thin."""
        total = kernel.code.integer(0)
        for line, weight in enumerate(self._weights.tolist()):
            if weight:
                state = kernel.state(line)
                only_missing = self._last_absent_states[line] == MISSING
                is_absent = state.equals(MISSING) if only_missing else state.differs(VALID)
                total += is_absent.count() * weight
        return total >= self.limit


def last_absent_state(field: InputField) -> int:
    """Return INVALID if the field treats an invalid value as missing, or else MISSING."""
    return INVALID if field.treatment.invalid == "asMissing" else MISSING


def half_missing(engine: CompiledModel, config: Config) -> ThinData | None:
    """Return the test for half of the inputs or more, or None if no input counts."""
    optional = set(map(fold, config.policy.optional_inputs))
    fields = engine.document.inputs
    counted = [
        line
        for line, field in enumerate(fields)
        if field.name in engine.used and fold(field.name) not in optional
    ]
    if not (counted and config.has_fix(Fix.THIN_DATA)):
        return None
    return ThinData(fields, counted, (), math.ceil(len(counted) / 2))


def thin_data(engine: CompiledModel, config: Config) -> ThinData | None:
    """Return the version's test, in the light of its sample, or None if it has none."""
    test = half_missing(engine, config)
    reference = config.reference
    if test is None or reference is None or (tally := reference.tally) is None:
        return test
    fields = engine.document.inputs
    if min(len(tally.missing), len(tally.invalid)) < len(fields):
        raise ScorestreamError(
            "model.toml [reference] was counted under another model or scale; "
            "give a --sample, or remove the [reference] sections"
        )
    never_missing = [
        line
        for line in test.counted
        if not tally.missing[line]
        and not (last_absent_state(fields[line]) == INVALID and tally.invalid[line])
    ]
    is_common = reference.thin_rows > 0 and reference.thin_rows >= _COMMON_SHARE * tally.volume
    limit = len(test.counted) + 1 if is_common else test.limit
    return ThinData(fields, test.counted, never_missing, limit)
