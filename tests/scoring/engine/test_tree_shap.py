"""The points of trees are their Shapley values, worked out here from the definition."""

import math
import random
from itertools import combinations

import pyarrow as pa
import pytest

from scorestream.scoring import check
from tests.support.pmml import ALWAYS, model_of, node, pmml, segmented, tree, when

FIELDS = "abcdef"
LOG_ODDS = {"model_output": "log_odds"}


def grow(rng, depth, leaf_chance=0.15):
    """A leaf is its value and its records. A split is a field, a cut, and the two sides."""
    if not depth or rng.random() < leaf_chance:
        return rng.uniform(-1, 1), rng.randint(1, 50)
    sides = [grow(rng, depth - 1, leaf_chance) for _ in range(2)]
    return rng.choice(FIELDS), rng.random(), *sides


def records(grown):
    return grown[1] if len(grown) == 2 else records(grown[2]) + records(grown[3])


def written(grown, predicate=ALWAYS):
    count = f'recordCount="{records(grown)}"'
    if len(grown) == 2:
        return node(predicate, grown[0], options=count)
    field, cut, below, above = grown
    sides = (
        written(below, when(field, "lessThan", cut)),
        written(above, when(field, "greaterOrEqual", cut)),
    )
    return node(predicate, 0, *sides, options=count)


def expected_value(grown, known):
    if len(grown) == 2:
        return grown[0]
    field, cut, *sides = grown
    if field in known:
        return expected_value(sides[known[field] >= cut], known)
    return sum(expected_value(side, known) * records(side) for side in sides) / records(grown)


def shapley_value(grown, application, field):
    others = [name for name in FIELDS if name != field]
    total = 0
    for size in range(len(FIELDS)):
        for names in combinations(others, size):
            known = {name: application[name] for name in names}
            gain = expected_value(grown, known | {field: application[field]})
            gain -= expected_value(grown, known)
            total += gain / (len(FIELDS) * math.comb(len(others), size))
    return total


def ensemble(trees):
    model = segmented("sum", *((ALWAYS, tree(written(grown))) for grown in trees))
    sample = pa.table({name: [0.5] for name in FIELDS})
    return model_of(pmml(model, **dict.fromkeys(FIELDS, "double")), sample, scaling=LOG_ODDS)


@pytest.mark.parametrize("depth", [1, 3, 7])
def test_each_fields_points_are_its_shapley_value(depth):
    rng = random.Random(depth)
    trees = [grow(rng, depth) for _ in range(3)]
    model = ensemble(trees)
    for _ in range(3):
        application = {name: rng.random() for name in FIELDS}
        found = {item.name: item.points for item in model.explain(application).characteristics}
        expected = {name: sum(shapley_value(t, application, name) for t in trees) for name in found}
        assert found
        assert found == pytest.approx(expected, abs=1e-12)


def test_registration_says_what_deep_trees_will_cost():
    def findings(depth):
        rng = random.Random(0)
        model = ensemble([grow(rng, depth, 0) for _ in range(8)])
        return [f.message for f in check(model) if f.code == "costly_reasons"]

    assert findings(4) == []
    assert "a decision will cost about 33 microseconds" in findings(9)[0]
