"""Results as JSON. The worker and the `score` command both write exactly these bytes."""

from collections.abc import Sequence

import msgspec

from scorestream.joining import Choices, Form, Piece
from scorestream.scoring.results import OUTCOMES, Scores, has_reasons

_json = msgspec.json.encode


class ReasonLists:
    """Writes each row's reasons as a JSON array, whose items end with the points."""

    def __init__(self, heads: Sequence[bytes], points: Form, tail: bytes, if_none: bytes) -> None:
        """For each entry of the reason table, `heads` has what comes before the points."""
        # Each tuple ends with what an index of -1 stands for.
        self._first_heads = (*(b"[" + head for head in heads), b"")
        self._later_heads = (*(tail + b"," + head for head in heads), b"")
        self._ends = (*[tail + b"]"] * len(heads), if_none)
        self._points = points

    def pieces(self, scores: Scores) -> list[Piece] | None:
        """Return None if the scores have no reasons."""
        if scores.reasons is None or scores.reason_points is None:
            return None
        pieces: list[Piece] = []
        for place in range(scores.reasons.shape[1]):
            heads = self._later_heads if place else self._first_heads
            pieces.append((Form.LEAD, Choices(heads, scores.reasons[:, place])))
            pieces.append((self._points, scores.reason_points[:, place]))
        return [*pieces, (Form.TEXT, Choices(self._ends, scores.reasons[:, 0]))]


class ResultEncoder:
    """Writes one version's results from texts that it encodes once."""

    def __init__(self, grades: Sequence[str], reasons: Sequence[tuple[str, str | None]]) -> None:
        self._grades = tuple(b',"grade":' + _json(grade) for grade in (*grades, None))
        self._outcomes = tuple(
            b',"outcome":%b,"reasons":' % _json(outcome) for outcome in (*OUTCOMES, None)
        )
        heads = [
            b'{"code":%b,"text":%b,"points":' % (_json(code), _json(text)) for code, text in reasons
        ]
        if_none = b"[]" if has_reasons(reasons) else b"null"
        self._reasons = ReasonLists(heads, Form.JSON_NUMBER, b"}", if_none)

    def pieces(self, scores: Scores) -> list[Piece]:
        """Return each row's members from `score` to `reasons`, without braces."""
        return [
            (Form.TEXT, b'"score":'),
            (Form.JSON_PLAIN_NUMBER, scores.score),
            (Form.TEXT, b',"raw_score":'),
            (Form.JSON_NUMBER, scores.raw_score),
            (Form.TEXT, b',"bad_probability":'),
            (Form.JSON_NUMBER, scores.bad_probability),
            (Form.TEXT, Choices(self._grades, scores.grade)),
            (Form.TEXT, Choices(self._outcomes, scores.outcome)),
            *(self._reasons.pieces(scores) or [(Form.TEXT, b"null")]),
        ]
