"""The inputs of a version as a whole: those of its cards and its formulas, each once."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from scorestream.pmml.inputs import InputField
from scorestream.pmml.values import NUMERIC, fold
from scorestream.scoring.description import Input
from scorestream.scoring.inputs.records import FieldNames

States = NDArray[np.uint8]


class CombinedInputs:
    """Joins several lists of inputs. The first list keeps its order and its positions."""

    def __init__(self, own: Sequence[Input], *others: Sequence[Input]) -> None:
        inputs = list(own)
        self._columns = list(range(len(own)))
        exact = {item.name: position for position, item in enumerate(own)}
        folded = {fold(item.name): position for position, item in enumerate(own)}
        for column, item in enumerate((item for more in others for item in more), len(own)):
            position = exact.get(item.name, folded.get(fold(item.name)))
            if position is None:
                folded[fold(item.name)] = len(inputs)
                inputs.append(item)
                self._columns.append(column)
            else:
                inputs[position] = _joined(inputs[position], item)
        self.inputs = tuple(inputs)
        self.names = FieldNames(item.name for item in inputs)
        self.required = [item.name for item in inputs if item.used]

    def states(self, parts: Sequence[States]) -> States:
        """Return a column for each input, from one array of states for each list."""
        return np.concatenate([part.T for part in parts])[self._columns].T


def describe_field(field: InputField) -> Input:
    """Return a field that a formula reads as an input of the version."""
    numeric = field.type in NUMERIC
    cuts = sorted(cut for cut in field.cuts if numeric and math.isfinite(cut))
    categories = (text for text in field.categories if text)
    return Input(field.name, numeric, True, tuple(categories), tuple(cuts))


def _joined(first: Input, second: Input) -> Input:
    return replace(
        first,
        numeric=first.numeric or second.numeric,
        used=first.used or second.used,
        categories=tuple(dict.fromkeys([*first.categories, *second.categories])),
        cuts=tuple(sorted({*first.cuts, *second.cuts})),
    )
