"""A trained card as a model that scores, with the training distribution as its reference."""

import numpy as np

from scorestream.errors import ScorestreamError
from scorestream.scoring import Config, Model, build
from scorestream.scoring.config import Fields, Scaling
from scorestream.training.card.pmml import made_up_loans, to_pmml
from scorestream.training.card.points import PointsCard
from scorestream.training.data.bins import number_text
from scorestream.training.data.columns import PastLoans

_MOST_TYPICAL_LOANS = 100_000


def typical_loans(loans: PastLoans, count: int) -> PastLoans:
    """Return about so many loans, within a limit, drawn by weight. Equal weights draw each once.

    A column that some loan lacks is lacked by one of these too, as the test for thin data asks.
    """
    size = max(1, min(count, _MOST_TYPICAL_LOANS))
    marks = (np.arange(size) + np.random.default_rng(0).uniform(0.001, 0.999, size)) / size
    rows = np.searchsorted(loans.weight.cumsum(), marks * loans.total)
    for column in loans.columns.values():
        is_missing = column.is_missing()
        if is_missing.any() and not is_missing[rows].any():
            rows = np.append(rows, is_missing.argmax())
    return loans.take(rows)


def model_of(card: PointsCard, typical: PastLoans) -> Model:
    """Load the written card in the engine, and make sure that it scores as its table adds up."""
    scaling = Scaling()
    if scale := card.scale:
        odds = f"{number_text(scale.odds)}:1"
        scaling = Scaling(base_score=scale.scaled_value, good_odds=odds, pdo=scale.pdo)
    config = Config(scaling=scaling, fields=Fields(special_codes=card.special_codes()))
    pmml = to_pmml(card, {name: column.missing_words for name, column in typical.columns.items()})
    if not card.characteristics:
        return build(pmml, config)
    model = build(pmml, config, sample=typical.to_arrow())
    probes = made_up_loans(card)
    scored = model.score_batch(probes.to_arrow()).raw_score
    if not np.allclose(scored, card.score(probes), rtol=1e-9, atol=1e-9):
        raise ScorestreamError("The written card does not score as its table; please report it")
    return model
