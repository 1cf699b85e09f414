"""Random scorecards give JPMML-Evaluator's scores, errors and reasons."""

import re

import numpy as np
import pytest

from scorestream.errors import InvalidApplication
from scorestream.scoring import Config, build
from scorestream.scoring.config import Policy
from tests.support import jpmml
from tests.support.random_cards import applications, random_card

# The last two keep an invalid value as it is, in a field that treats outliers.
SEEDS = [*range(250), 310, 447]
ROWS = 40
RANKS = range(1, 9)
# JPMML gives no score where a formula compares a missing value, or is given one kept by `asIs`.
STRICTER = re.compile('"lessThan" cannot accept missing|returned invalid value|Undefined result')


def comparable(card):
    """Return the card's PMML, said in a way that both engines read alike."""
    pmml = card.pmml.decode()
    # JPMML takes mapMissingTo for text, which it then cannot calculate with.
    pmml = re.sub(
        r'(<FieldRef field="\w+") mapMissingTo="1"/>',
        r'<Apply function="if"><Apply function="isMissing">\1/></Apply>'
        r'<Constant dataType="double">1</Constant>\1/></Apply>',
        pmml,
    )
    # JPMML holds a float field to 64-bit margins.
    pmml = re.sub(
        r'"float" optype="continuous"><Interval[^>]*',
        lambda field: re.sub(r"-?\d+\.\d+", lambda n: str(float(np.float32(n[0]))), field[0]),
        pmml,
    )
    # JPMML validates only the fields that it comes to read.
    outputs = [
        *(
            f'name="r{rank}" feature="reasonCode" rank="{rank}" dataType="string">'
            for rank in RANKS
        ),
        *(
            f'name="no_{field.name}" feature="transformedValue" optype="categorical" '
            f'dataType="boolean"><Apply function="isMissing"><FieldRef field="{field.name}"/>'
            "</Apply>"
            for field in card.fields
        ),
    ]
    fields = "".join(f"<OutputField {output}</OutputField>" for output in outputs)
    return pmml.replace("</MiningSchema>", f"</MiningSchema><Output>{fields}</Output>").encode()


def difference(ours, theirs):
    refused = isinstance(theirs, str) or theirs["score"] is None
    if isinstance(ours, InvalidApplication):
        return None if refused else "only JPMML scores it"
    if refused:
        return None if STRICTER.search(str(theirs)) else "only we score it"
    if ours.raw_score != pytest.approx(theirs["score"], abs=1e-9):
        return "score"
    # JPMML goes on to blame factors that cost nothing, and lets rounding noise break a tie.
    codes = [theirs[f"r{rank}"] for rank in RANKS][: len(ours.reasons)]
    points = {reason.code: reason.points for reason in ours.reasons}
    exact = all(value.is_integer() for value in points.values())
    if [points.get(code) for code in codes] != list(points.values()):
        return "reasons"
    return "tie" if exact and codes != list(points) else None


def test_random_cards_score_as_in_jpmml():
    cards = {seed: random_card(seed) for seed in SEEDS}
    jobs = [(comparable(card), applications(card, ROWS, seed)) for seed, card in cards.items()]
    differences, scored_by_both = [], 0
    for seed, (pmml, rows), results in zip(SEEDS, jobs, jpmml.evaluate(jobs), strict=True):
        model = build(pmml, Config(policy=Policy(max_reasons=len(RANKS))))
        for row, ours, theirs in zip(
            rows, model.results(model.score_records(rows)), results, strict=True
        ):
            scored_by_both += not isinstance(ours, InvalidApplication) and isinstance(theirs, dict)
            if kind := difference(ours, theirs):
                differences.append((seed, kind, row, ours, theirs))
    assert differences == []
    assert scored_by_both > 0.75 * ROWS * len(SEEDS)
