"""General regressions, link functions, classification trees and votes."""

import math
from statistics import NormalDist

import pyarrow as pa
import pytest

from scorestream.errors import ScorestreamError
from tests.support.pmml import ALWAYS, logistic, model_of, output, pmml, raw, segmented, when

BAD = {"scaling": {"bad_class": "1"}}
SCALE = {"bad_class": "1", "base_score": 600, "good_odds": "50:1", "pdo": 20}


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def with_target(document, classes="01"):
    values = "".join(f'<Value value="{label}"/>' for label in classes)
    field = f'<DataField name="bad" dataType="string">{values}</DataField></DataDictionary>'
    target = '<MiningSchema><MiningField name="bad" usageType="predicted"/>'
    text = document.decode().replace("</DataDictionary>", field)
    return text.replace("<MiningSchema>", target).encode()


def glm(options, category="1", coding="", classes="01"):
    """-1 + 0.5 x + 2 x^2 [home is rent]"""
    of_class = f'targetCategory="{category}"' if category else ""
    betas = "".join(
        f'<PCell parameterName="p{n}" beta="{beta}" {of_class}/>'
        for n, beta in enumerate([-1, 0.5, 2])
    )
    model = f"""<GeneralRegressionModel functionName="classification" {options}>SCHEMA
        <ParameterList><Parameter name="p0"/><Parameter name="p1"/><Parameter name="p2"/>
        </ParameterList>
        <FactorList><Predictor name="home">{coding}</Predictor></FactorList>
        <CovariateList><Predictor name="x"/></CovariateList>
        <PPMatrix><PPCell parameterName="p1" predictorName="x" value="1"/>
        <PPCell parameterName="p2" predictorName="x" value="2"/>
        <PPCell parameterName="p2" predictorName="home" value="rent"/></PPMatrix>
        <ParamMatrix>{betas}</ParamMatrix></GeneralRegressionModel>"""
    return with_target(pmml(model, x="double", home="string"), classes)


LOGIT = 'modelType="generalizedLinear" linkFunction="logit"'


@pytest.mark.parametrize(
    ("options", "category", "of_sum"),
    [
        (LOGIT, "1", sigmoid),
        (LOGIT, "0", lambda total: 1 - sigmoid(total)),
        (LOGIT + ' targetReferenceCategory="0"', None, sigmoid),
        (LOGIT + ' offsetValue="0.25"', "1", lambda total: sigmoid(total + 0.25)),
        (LOGIT.replace("logit", "probit"), "1", NormalDist().cdf),
        (LOGIT.replace("logit", "cloglog"), "1", lambda total: 1 - math.exp(-math.exp(total))),
        ('modelType="multinomialLogistic"', "1", sigmoid),
        ('modelType="ordinalMultinomial" cumulativeLink="logit"', None, lambda t: 1 - sigmoid(t)),
    ],
)
def test_a_general_regression_gives_the_probability_of_the_bad_class(options, category, of_sum):
    model = model_of(glm(options, category), **BAD)
    assert raw(model, x=0.5, home="rent") == pytest.approx(of_sum(-1 + 0.25 + 0.5))
    assert raw(model, x=0.5, home="own") == pytest.approx(of_sum(-1 + 0.25))
    assert raw(model, x=0.5, home=None) == "missing_value"


def test_a_contrast_matrix_codes_a_factor():
    coding = (
        '<Categories><Category value="rent"/><Category value="own"/></Categories>'
        "<Matrix><Array>0.5</Array><Array>-0.5</Array></Matrix>"
    )
    model = model_of(glm(LOGIT, coding=coding), **BAD)
    assert raw(model, x=1, home="own") == pytest.approx(sigmoid(-1 + 0.5 - 1))


def test_a_class_is_never_guessed_and_a_third_is_our_limit():
    with pytest.raises(ScorestreamError, match="add targetReferenceCategory"):
        model_of(glm(LOGIT, None))
    with pytest.raises(
        ScorestreamError, match=r"more than two classes .* our limit.* good and bad"
    ):
        model_of(glm(LOGIT, classes="012"))


@pytest.mark.parametrize("link", ["probit", "cloglog"])
@pytest.mark.parametrize("bad_class", ["0", "1"])
def test_the_reasons_of_any_link_add_up_to_the_distance_in_points(link, bad_class):
    document = pmml(logistic(x=0.5, y=0.25).replace("logit", link), x="double", y="double")
    sample = pa.table({"x": [-1, 1], "y": [-1, 1]})
    model = model_of(document, sample, scaling={**SCALE, "bad_class": bad_class})
    worse = 1 if bad_class == "1" else -1
    result, average = model.score({"x": worse, "y": worse}), model.score({"x": 0, "y": 0})
    odds = [r.bad_probability / (1 - r.bad_probability) for r in (result, average)]
    distance = 20 * math.log2(odds[0] / odds[1])
    expected = [("x", pytest.approx(distance * 2 / 3)), ("y", pytest.approx(distance / 3))]
    assert [(reason.code, reason.points) for reason in result.reasons] == expected


def leaf(predicate, good, bad, score=None):
    counts = "".join(
        f'<ScoreDistribution value="{label}" recordCount="{n}"/>'
        for label, n in enumerate([good, bad])
    )
    return f'<Node score="{int(bad > good) if score is None else score}">{predicate}{counts}</Node>'


def stump(field, options="", extra=""):
    """A quarter are bad below 0, and three quarters from 0."""
    below = leaf(when(field, "lessThan", 0), 3, 1)
    above = leaf(when(field, "greaterOrEqual", 0), 1, 3)
    root = f"<Node>{ALWAYS}{below}{above}</Node>"
    return f'<TreeModel functionName="classification" {options}>SCHEMA{extra}{root}</TreeModel>'


def forest(method, options="", member=stump):
    members = [(ALWAYS, member(field), weight) for field, weight in zip("xyz", (1, 1, 2))]  # noqa: B905
    model = segmented(method, *members, function="classification")
    model = model.replace("<Segmentation ", f"<Segmentation {options} ", 1)
    return with_target(pmml(model, x="double", y="double", z="double"))


@pytest.mark.parametrize("strategy", ["none", "weightedConfidence"])
def test_a_tree_gives_its_leafs_share_of_bad_records_or_no_result(strategy):
    model = model_of(with_target(pmml(stump("x", f'missingValueStrategy="{strategy}"'))), **BAD)
    assert [raw(model, x=x) for x in (-1, 1, None)] == [0.25, 0.75, "invalid_result"]


def test_a_tree_predicts_its_nodes_own_class_even_if_it_is_the_less_likely():
    tree = f'<TreeModel functionName="classification">SCHEMA{output("class")}'
    model = model_of(with_target(pmml(f"{tree}{leaf(ALWAYS, 3, 1, score=1)}</TreeModel>")), **BAD)
    assert model.score_records([{"x": 0}], outputs=True).outputs["class"].to_pylist() == ["1"]


@pytest.mark.parametrize(
    ("method", "options", "inputs", "expected"),
    [
        ("average", "", (1, 1, -1), 1.75 / 3),
        ("weightedAverage", "", (1, 1, -1), 0.5),
        ("average", "", (1, 1, None), "invalid_result"),
        ("average", 'missingPredictionTreatment="skipSegment"', (1, -1, None), 0.5),
        ("majorityVote", "", (1, 1, -1), 2 / 3),
        ("weightedMajorityVote", "", (1, -1, -1), 0.25),
        ("majorityVote", "", (1, -1, None), 0.5),
        ("majorityVote", "", (1, None, None), "invalid_result"),
        ("majorityVote", 'missingPredictionTreatment="skipSegment"', (1, None, None), 1),
        (
            "majorityVote",
            'missingPredictionTreatment="returnMissing"',
            (1, 1, None),
            "invalid_result",
        ),
    ],
)
def test_a_forest_averages_or_votes(method, options, inputs, expected):
    model = model_of(forest(method, options), **BAD)
    assert raw(model, **dict(zip("xyz", inputs, strict=True))) == pytest.approx(expected)


def test_regressions_vote_and_abstain_too():
    model = model_of(forest("majorityVote", member=lambda field: logistic(**{field: 1})), **BAD)
    assert raw(model, x=1, y=1, z=-1) == pytest.approx(2 / 3)
    assert raw(model, x=1, y=-1, z=None) == 0.5
    assert raw(model, x=1, y=None, z=None) == "invalid_result"


def test_a_forest_has_reasons_and_blames_no_tree_that_abstained():
    sample = pa.table({name: [-1, 1] for name in "xyz"})
    model = model_of(forest("majorityVote"), sample, scaling=SCALE)
    assert [r.code for r in model.score({"x": -1, "y": 1, "z": 1}).reasons] == ["y", "z"]
    assert [r.code for r in model.score({"x": None, "y": 1, "z": 1}).reasons] == ["y", "z"]


def test_pmml_3_is_read():
    document = with_target(pmml(stump("x"))).replace(b"4_4", b"3_2").replace(b'"4.4"', b'"3.2"')
    untyped = document.replace(b'dataType="double"', b'optype="continuous"')
    assert raw(model_of(untyped, **BAD), x=1) == 0.75


def test_a_link_that_the_model_type_would_ignore_is_refused():
    document = glm('modelType="generalLinear" linkFunction="logit"')
    with pytest.raises(ScorestreamError, match='write modelType="generalizedLinear"'):
        model_of(document.replace(b'"classification"', b'"regression"'))
