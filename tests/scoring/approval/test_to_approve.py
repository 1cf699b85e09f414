"""The smallest change of inputs that would have been approved."""

import random
from itertools import compress, product

import pytest

from scorestream.scoring import Change, NoExactAnswer
from tests.support.cards import APPROVED, card, lending_policy
from tests.support.pmml import (
    ALWAYS,
    both,
    characteristic,
    linear,
    model_of,
    pmml,
    scorecard,
    segmented,
    when,
)

FIELDS = ["a", "b", "c", "d"]
VALUES = range(6)


def changes(model, features):
    found = model.to_approve(features)
    return found and {change.field: change.value for change in found}


def bands(name, *edges_and_points):
    """Points, then an edge and the points from it on, and so on. Missing earns the first points."""
    first, *rest = edges_and_points
    upwards = [
        (when(name, "greaterOrEqual", e), p) for e, p in zip(rest[::2], rest[1::2], strict=True)
    ]
    return characteristic(*reversed(upwards), (ALWAYS, first))


def one_field(*attributes, name="x", kind="double", shared="", **settings):
    document = pmml(scorecard(characteristic(*attributes)), shared, **{name: kind})
    return model_of(document, policy={"decline_at_or_below": 0}, **settings)


def test_the_nearest_value_of_the_nearest_bin_that_passes():
    declined = {"INCOME": "20000", "home": "rent"}
    assert card().to_approve(declined) == [Change("income", 30_000, 20_000)]
    assert changes(card(cutoff=560), declined) == {"income": 30_000, "home": "own"}
    assert card(cutoff=580).to_approve(declined) is None
    assert card().to_approve({"income": 50_000, "home": "own"}) == []


@pytest.mark.parametrize(
    ("operator", "edge", "current", "expected"),
    [
        ("greaterThan", 30_000, 100, 30_001),
        ("lessThan", 0.35, 0.62, 0.34),
        ("lessOrEqual", 0.35, 0.62, 0.35),
        ("lessThan", 2.5, 7, 2),
        ("lessOrEqual", 2.5, 7, 2),
        ("lessOrEqual", 1.5, None, 1),
        ("lessThan", 0, 3, None),
        ("equal", -8, 3, None),
        ("isMissing", None, 3, None),
    ],
)
def test_a_proposed_number_is_round_and_is_no_code(operator, edge, current, expected):
    model = one_field((when("x", operator, edge), 10), (ALWAYS, 0))
    assert changes(model, {"x": current}) == (expected and {"x": expected})


def test_an_edge_is_found_through_a_derived_field():
    monthly = (
        '<DerivedField name="monthly" dataType="double" optype="continuous"><Apply function="/">'
        '<FieldRef field="x"/><Constant>12</Constant></Apply></DerivedField>'
    )
    model = one_field((when("monthly", "greaterOrEqual", 2500), 10), (ALWAYS, 0), shared=monthly)
    assert changes(model, {"x": 18_000}) == {"x": 30_000}


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("age", {}),
        ("YOB", {}),
        ("x", {"age": "x"}),
        ("x", {"protected": ["X"]}),
        ("x", {"fixed": ["x"]}),
        ("x", {"special_codes": {"x": [98]}}),
    ],
)
def test_some_changes_are_never_proposed(name, fields):
    attributes = (when(name, "equal", 98), 10), (ALWAYS, 0)
    unrestricted = one_field((when("x", "equal", 98), 10), (ALWAYS, 0))
    assert changes(unrestricted, {"x": 20}) == {"x": 98}
    assert one_field(*attributes, name=name, fields=fields).to_approve({name: 20}) is None


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ({"payment": 2500, "amount": 1}, [{"payment": 2000}, {"income": 75_000}]),
        ({"amount": 40_000}, [{"amount": 15_000}]),
        ({"devices": 5}, [{"devices": 1}]),
        ({"devices": 2, "income": 20_000, "payment": 2500}, [{"income": 75_000, "devices": 1}]),
    ],
)
def test_rules_the_offer_and_other_cards_are_included(features, expected):
    assert changes(lending_policy(), APPROVED | features) in expected


def test_a_model_without_bins_says_so():
    model = model_of(pmml(linear(x=1)), policy={"decline_at_or_below": 5})
    with pytest.raises(NoExactAnswer, match="not a scorecard"):
        model.to_approve({"x": 1})


def random_scorecard(rng):
    parts = []
    for name in FIELDS:
        edges = sorted(rng.sample(range(1, 6), rng.randint(1, 3)))
        points = [rng.randint(0, 20)]
        for edge in edges:
            points += [edge, rng.randint(0, 20)]
        parts.append(bands(name, *points))
    if rng.random() < 0.3:
        joint = both(when("a", "greaterThan", rng.randint(0, 4)), when("b", "lessThan", 3))
        parts.append(characteristic((joint, 15), (ALWAYS, 0)))
    return scorecard(*parts)


def random_model(rng):
    body = random_scorecard(rng)
    if rng.random() < 0.3:
        body = segmented(
            "selectFirst", (when("d", "lessThan", 3), body), (ALWAYS, random_scorecard(rng))
        )
    formulas = ["c == 2", "a + 1 < b", "d > 3 and score < 60", "b in [0, 5] or c > 4"]
    rules = [{"when": text} for text in rng.sample(formulas, rng.randint(0, 2))]
    if rng.random() < 0.5:
        rules.append({"field": rng.choice(FIELDS), "operator": "greaterThan", "value": 3})
    rules = [rule | {"outcome": "decline", "code": "r"} for rule in rules]
    ranges = dict.fromkeys(
        FIELDS, '<Interval closure="closedClosed" leftMargin="0" rightMargin="5"/>'
    )
    document = pmml(body, declared=ranges, **dict.fromkeys(FIELDS, "integer"))
    fixed = rng.sample(FIELDS, rng.randint(0, 1))
    policy = {"refer_at_or_below": rng.randint(35, 65), "rules": rules}
    return model_of(document, policy=policy, fields={"fixed": fixed}), fixed


@pytest.mark.parametrize("seed", [*range(25), 245])
def test_no_approved_application_differs_in_fewer_inputs(seed):
    rng = random.Random(seed)
    model, fixed = random_model(rng)
    for _ in range(8):
        applicant = {name: rng.choice([*VALUES, *VALUES, None]) for name in FIELDS}
        allowed = [{own} if name in fixed else {own, *VALUES} for name, own in applicant.items()]
        reachable = [dict(zip(FIELDS, values, strict=True)) for values in product(*allowed)]
        passing = list(compress(reachable, model.score_records(reachable).outcome == 0))
        fewest = min((sum(row[n] != applicant[n] for n in FIELDS) for row in passing), default=None)
        found = model.to_approve(applicant)
        assert (None if found is None else len(found)) == fewest, applicant
        if found:
            assert applicant | {change.field: change.value for change in found} in passing
