"""Results as JSON. The worker and the `score` command both write exactly these bytes."""

from collections.abc import Sequence
from typing import Any, cast

import msgspec
import numpy as np
import pyarrow as pa

from scorestream.pmml.values import Column
from scorestream.scoring.results import OUTCOMES, Scores

_json = msgspec.json.encode

# A row is a list of pieces. These come first among all pieces, so their numbers are fixed.
_FIXED = (b"", b'"score":', b',"raw_score":', b',"bad_probability":', b"null", b"[]", b"}]")
_EMPTY, _SCORE, _RAW_SCORE, _BAD_PROBABILITY, _NULL, _NO_REASONS, _END = range(len(_FIXED))
# Below this many numbers, finding the distinct ones costs more than encoding them all.
_FEW = 200


class Encoder:
    """Encodes each distinct piece once, and has Arrow copy the pieces of all rows in order."""

    def __init__(self, grades: Sequence[str], reasons: Sequence[tuple[str, str | None]]) -> None:
        verdicts = [
            b',"grade":%b,"outcome":%b,"reasons":' % (_json(grade), _json(outcome))
            for grade in (None, *grades)
            for outcome in (None, *OUTCOMES)
        ]
        heads = [b'{"code":%b,"text":%b,"points":' % (_json(c), _json(t)) for c, t in reasons]
        first, later = [b"[" + head for head in heads], [b"}," + head for head in heads]
        self._pieces = pa.array([*_FIXED, *verdicts, *first, *later], pa.binary())
        self._first_heads = len(_FIXED) + len(verdicts)
        self._later_heads = self._first_heads + len(heads)

    def encode(self, scores: Scores) -> pa.BinaryArray:
        """Return each row's members from `score` to `reasons`, without braces."""
        size = len(scores)
        points = [] if scores.reason_points is None else list(scores.reason_points.T)
        numbers = np.array([scores.score, scores.raw_score, scores.bad_probability, *points])
        texts, at = _encode_numbers(numbers + 0.0)
        at += len(self._pieces)
        order = np.empty((8 + 2 * len(points), size), np.int32)
        order[0:6:2], order[1:6:2] = [[_SCORE], [_RAW_SCORE], [_BAD_PROBABILITY]], at[:3]
        grades = scores.grade.astype(np.int32) + 1
        order[6] = grades * (len(OUTCOMES) + 1) + scores.outcome + (len(_FIXED) + 1)
        order[-1] = _NULL
        if scores.reasons is not None:
            entries = scores.reasons.T.astype(np.int32)
            given = entries >= 0
            entries[:1] += self._first_heads
            entries[1:] += self._later_heads
            order[7:-1:2], order[8:-1:2] = entries * given, at[3:] * given
            order[-1] = np.where(given.any(axis=0), _END, _NO_REASONS)
        pieces = pa.concat_arrays([self._pieces, texts]).take(order.T.ravel())
        buffers: list[Any] = pieces.buffers()
        offsets = np.frombuffer(buffers[1], np.int32, order.size + 1)
        return _binary(offsets[:: len(order)].copy(), buffers[2])


def _encode_numbers(numbers: Column) -> tuple[pa.BinaryArray, Any]:
    """Return JSON texts, and which each number has. The first line is written whole if it is."""
    if numbers.size < _FEW:
        scores, others = numbers[0], numbers[1:].ravel()
        at = np.arange(numbers.size, dtype=np.int32)
    else:
        first, rest = (pa.array(n.ravel()).dictionary_encode() for n in (numbers[0], numbers[1:]))
        scores, others = first.dictionary.to_numpy(), rest.dictionary.to_numpy()
        at = np.concatenate([first.indices.to_numpy(), rest.indices.to_numpy() + len(scores)])
    text = _json(scores.tolist())[1:-1] + b","
    text = text.replace(b".0,", b",") + _json(others.tolist())[1:-1] + b","
    commas = np.flatnonzero(np.frombuffer(text, np.uint8) == ord(","))
    offsets = np.zeros(len(commas) + 1, np.int32)
    offsets[1:] = commas - np.arange(len(commas))
    return _binary(offsets, pa.py_buffer(text.replace(b",", b""))), at.reshape(numbers.shape)


def _binary(offsets: Any, data: pa.Buffer) -> pa.BinaryArray:
    buffers: Any = [None, pa.py_buffer(offsets), data]
    return cast(pa.BinaryArray, pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers))
