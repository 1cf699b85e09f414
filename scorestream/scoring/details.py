"""The offer and the other cards' results of a decision as JSON, and back again without loss."""

from collections.abc import Sequence

import msgspec
import numpy as np

from scorestream.scoring.results import OUTCOMES, CardResult, Scores, Terms, card_results

_OUTCOME_INDEXES = {name: index for index, name in enumerate(OUTCOMES)} | {None: -1}


class _StoredCard(msgspec.Struct, gc=False):
    """A CardResult as it is read back. A row in error has no score."""

    score: float | None = None
    outcome: str | None = None


class _StoredDetails(msgspec.Struct, gc=False):
    offer: Terms | None = None
    cards: dict[str, _StoredCard] = {}


class _Details(msgspec.Struct, gc=False):
    """A member that the version cannot give is unset, and so left out."""

    offer: Terms | msgspec.UnsetType | None = msgspec.UNSET
    cards: dict[str, CardResult] | msgspec.UnsetType = msgspec.UNSET


_encode_lines = msgspec.json.Encoder().encode_lines
_decode = msgspec.json.Decoder(_StoredDetails).decode


def to_details(scores: Scores) -> list[bytes] | None:
    """Return a JSON object for each row, or None for scores with no offer and no other card."""
    if scores.offer is None and scores.cards is None:
        return None
    unset = [msgspec.UNSET] * len(scores)
    offers = unset if scores.offer is None else scores.offer
    cards = unset if scores.cards is None else card_results(scores.cards)
    return _encode_lines(list(map(_Details, offers, cards))).split(b"\n")[:-1]


def restore_offers(details: Sequence[bytes | str | None]) -> list[Terms | None]:
    """Return the terms that `to_details` wrote."""
    return [_decode(row or "{}").offer for row in details]


def restore_cards(details: Sequence[bytes | str | None], names: Sequence[str]) -> dict[str, Scores]:
    """Return the cards' scores and outcomes that `to_details` wrote. The rest is null."""
    rows = [_decode(row or "{}").cards for row in details]
    absent = _StoredCard()
    cards = {}
    for name in names:
        results = [row.get(name, absent) for row in rows]
        cards[name] = Scores(
            score=np.array([result.score for result in results], np.float64),
            raw_score=np.full(len(rows), np.nan),
            bad_probability=np.full(len(rows), np.nan),
            outcome=np.array([_OUTCOME_INDEXES[result.outcome] for result in results], np.int8),
            grade=np.full(len(rows), -1),
            reasons=None,
            reason_points=None,
        )
    return cards
