"""The test for thin data: an application that lacks what the model has always been given."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorestream.errors import ScorestreamError
from scorestream.pmml.inputs import INVALID, MISSING, VALID, InputField
from scorestream.pmml.native.kernel import Kernel
from scorestream.pmml.native.memory import Integers
from scorestream.pmml.native.registers import Flag, Variable
from scorestream.pmml.values import Mask, fold
from scorestream.scoring.config import Config
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.formats import Fix

_COMMON_SHARE = 0.01


class ThinData(NamedTuple):
    """Data is thin if any of `never_missing` is absent, or at least `limit` of `counted` are."""

    counted: Sequence[int]
    """Positions in the card's inputs."""
    never_missing: Sequence[int]
    limit: int
    last_absent_states: Sequence[int]
    """For each input. Its states from MISSING up to this one mean that it is absent."""

    def holds(self, states: NDArray[np.uint8]) -> Mask:
        """Return the thin rows, given a row of states for each application."""
        own = states[:, : len(self.last_absent_states)]
        absent = (own != VALID) & (own <= np.array(self.last_absent_states, np.uint8))
        return absent @ self._weights() >= self.limit

    def emit(self, kernel: Kernel) -> Flag:
        """Emit whether the row is thin."""
        code = kernel.code
        # For each input, its weight in each of the three states.
        states = np.arange(INVALID + 1)
        absent = (states != VALID) & (states <= np.array(self.last_absent_states)[:, None])
        weights = Integers.constant(code, (absent * self._weights()[:, None]).ravel())
        total = Variable(code.integer(0))
        with code.loop(len(self.last_absent_states), total) as line:
            total.value += weights[line * len(states) + kernel.state(line)]
        return total.value >= self.limit

    def _weights(self) -> NDArray[np.int32]:
        weights = np.zeros(len(self.last_absent_states), np.int32)
        weights[list(self.counted)] = 1
        weights[list(self.never_missing)] = self.limit
        return weights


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
    return ThinData(counted, (), math.ceil(len(counted) / 2), list(map(last_absent_state, fields)))


def thin_data(engine: CompiledModel, config: Config) -> ThinData | None:
    """Return the version's test, in the light of its sample, or None if it has none."""
    test = half_missing(engine, config)
    reference = config.reference
    if test is None or reference is None or (tally := reference.tally) is None:
        return test
    if min(len(tally.missing), len(tally.invalid)) < len(test.last_absent_states):
        raise ScorestreamError(
            "model.toml [reference] was counted under another model or scale; "
            "give a --sample, or remove the [reference] sections"
        )
    never_missing = [
        line
        for line in test.counted
        if not tally.missing[line]
        and not (test.last_absent_states[line] == INVALID and tally.invalid[line])
    ]
    is_common = reference.thin_rows > 0 and reference.thin_rows >= _COMMON_SHARE * tally.volume
    limit = len(test.counted) + 1 if is_common else test.limit
    return test._replace(never_missing=never_missing, limit=limit)
