"""Results as JSON. The worker and the `score` command both write exactly these bytes."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from scorestream.pmml.values import Column
from scorestream.scoring.results import OUTCOMES, Scores, has_reasons

_json = msgspec.json.encode

# Below this many rows, NumPy's calls cost more than they save.
_FEW_ROWS = 40
_NUMBERS = b'"score":%b,"raw_score":%b,"bad_probability":%b'

Pieces = NDArray[np.object_]
"""An array of `bytes`."""


class ResultEncoder:
    """Writes one version's results from pieces of JSON that it encodes once."""

    def __init__(self, grades: Sequence[str], reasons: Sequence[tuple[str, str | None]]) -> None:
        # Each list ends with what an index of -1 stands for.
        self._verdicts = [
            [
                b',"grade":%b,"outcome":%b,"reasons":' % (_json(grade), _json(outcome))
                for outcome in (*OUTCOMES, None)
            ]
            for grade in (*grades, None)
        ]
        self._heads = [
            b'{"code":%b,"text":%b,"points":' % (_json(code), _json(text)) for code, text in reasons
        ]
        self._no_reasons = b"[]" if has_reasons(reasons) else b"null"
        self._verdict_pieces = np.array(self._verdicts, object)
        self._first_heads = np.array([*(b"[" + head for head in self._heads), b""], object)
        self._later_heads = np.array([*(b"," + head for head in self._heads), b""], object)
        self._ends = np.array([self._no_reasons, b"]"], object)

    def encode(self, scores: Scores) -> list[bytes]:
        """Return each row's members from `score` to `reasons`, without braces."""
        if len(scores) < _FEW_ROWS:
            return self._by_row(scores)
        return self._by_column(scores)

    def _by_row(self, scores: Scores) -> list[bytes]:
        rows = zip(
            scores.score.tolist(),
            scores.raw_score.tolist(),
            scores.bad_probability.tolist(),
            scores.grade.tolist(),
            scores.outcome.tolist(),
            self._reason_lists(scores),
            strict=True,
        )
        return [
            _NUMBERS % (_number(score).removesuffix(b".0"), _number(raw), _number(probability))
            + self._verdicts[grade][outcome]
            + reasons
            for score, raw, probability, grade, outcome, reasons in rows
        ]

    def _reason_lists(self, scores: Scores) -> list[bytes]:
        if scores.reasons is None or scores.reason_points is None:
            return [b"null"] * len(scores)
        lists = []
        for row in map(zip, scores.reasons.tolist(), scores.reason_points.tolist()):
            reasons = [self._heads[at] + _number(points) + b"}" for at, points in row if at >= 0]
            lists.append(b"[%b]" % b",".join(reasons) if reasons else self._no_reasons)
        return lists

    def _by_column(self, scores: Scores) -> list[bytes]:
        columns = [
            _numbers(scores.score, b'"score":', whole=True).tolist(),
            _numbers(scores.raw_score, b',"raw_score":').tolist(),
            _numbers(scores.bad_probability, b',"bad_probability":').tolist(),
            self._verdict_pieces[scores.grade, scores.outcome].tolist(),
            *self._reason_columns(scores),
        ]
        return list(map(b"".join, zip(*columns, strict=True)))

    def _reason_columns(self, scores: Scores) -> Iterator[list[bytes]]:
        if scores.reasons is None or scores.reason_points is None:
            yield [b"null"] * len(scores)
            return
        # A version with many rules has many places that no row of a batch fills.
        width = int(np.flatnonzero(scores.reasons.max(axis=0) >= 0).max(initial=0)) + 1
        entries = scores.reasons.T[:width]
        points = _numbers(scores.reason_points.T[:width].ravel(), b"", b"}").reshape(width, -1)
        points[entries < 0] = b""
        for place in range(width):
            heads = self._later_heads if place else self._first_heads
            yield heads.take(entries[place]).tolist()
            yield points[place].tolist()
        yield self._ends.take(entries[0] >= 0).tolist()


def _number(value: float) -> bytes:
    """Return a number as JSON, with null for NaN. Adding zero turns -0.0 into 0.0."""
    return _json(value + 0.0)


def _numbers(values: Column, before: bytes, after: bytes = b"", whole: bool = False) -> Pieces:
    """Return each number as JSON between two texts, encoding each distinct number once."""
    # As integers, every NaN of a column is one value, and sorting is quicker.
    distinct, positions = np.unique((values + 0.0).view(np.int64), return_inverse=True)
    text = _json(distinct.view(np.float64).tolist())[1:-1] + b","
    if whole:
        text = text.replace(b".0,", b",")
    texts = (before + text.replace(b",", after + b"\n" + before)).split(b"\n")
    return np.array(texts, object).take(positions)
