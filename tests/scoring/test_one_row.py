"""The function that is written for a card, at the edges of what it writes out."""

import math
from xml.sax.saxutils import quoteattr

import pytest

from scorestream.errors import InvalidApplication
from scorestream.scoring import Config, build
from scorestream.scoring.config import Scaling

NAME = 'x"]\nraise SystemExit #'


def card(cuts, characteristics=1, config=None):
    """One point for each cut that the value has reached, and -1 if it is missing."""
    field = quoteattr(NAME)
    tests = [f'operator="lessThan" value="{cut}"' for cut in cuts] + ['operator="isNotMissing"']
    attributes = "".join(
        f'<Attribute partialScore="{points}"><SimplePredicate field={field} {test}/></Attribute>'
        for points, test in enumerate(['operator="isMissing"', *tests], -1)
    )
    return build(
        f'<PMML version="4.4"><DataDictionary><DataField name={field} dataType="double" '
        'optype="continuous"/></DataDictionary><Scorecard functionName="regression" '
        f'useReasonCodes="false"><MiningSchema><MiningField name={field}/></MiningSchema>'
        f"<Characteristics>{f'<Characteristic>{attributes}</Characteristic>' * characteristics}"
        "</Characteristics></Scorecard></PMML>".encode(),
        config,
    )


@pytest.mark.parametrize("cuts", [[-3e9, -0.5, 2**30 - 1, 2**30, 5e9], range(100)])
def test_a_number_of_any_size_finds_its_bin_and_a_name_stays_text(cuts):
    model = card(cuts)
    for value in [math.ceil(cut) + offset for cut in cuts for offset in (-1, 0, 1)] + [2**60]:
        points = sum(value >= cut for cut in cuts)
        assert model.score({NAME: value}).score == model.score({NAME: float(value)}).score == points
    assert model.score({NAME: math.nan}).score == model.score({NAME: None}).score == -1
    with pytest.raises(InvalidApplication):
        model.score({NAME: math.inf})


def test_one_application_has_its_batchs_probability_to_the_last_bit():
    scaling = Scaling(base_score=100, good_odds="50:1", pdo=20)
    model, records = (
        card(range(200), config=Config(scaling=scaling)),
        [{NAME: n} for n in range(200)],
    )
    assert list(map(model.score, records)) == model.results(model.score_records(records))


def test_a_card_too_long_to_write_out_adds_up_all_the_same():
    assert card([1, 2], characteristics=450).score({NAME: 1.5}).score == 450
