"""`model calibrate`, on a trained card and on models of other kinds."""

import numpy as np
import pandas as pd
import pytest

from scorestream.errors import ScorestreamError
from scorestream.scoring import check, load
from tests.support.loans import applicants, drawn, fit
from tests.support.report_commands import invoke

PMML = """<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/><DataDictionary>
<DataField name="x" optype="continuous" dataType="double"/>{target}</DataDictionary>
<RegressionModel {kind}><MiningSchema><MiningField name="x"/>
<MiningField name="y" usageType="target"/></MiningSchema>{tables}</RegressionModel></PMML>"""
TABLE = """<RegressionTable intercept="{}" {}><NumericPredictor name="x" coefficient="{}"/>
</RegressionTable>"""
ODDS = 'base_score = 600\ngood_odds = "50:1"\npdo = 20\n'


def regression(intercept, slope):
    tables = TABLE.format(intercept, "", slope)
    return PMML.format(target=NUMBER, kind='functionName="regression"', tables=tables)


def classifier(first, second, intercept, slope):
    tables = TABLE.format(intercept, f'targetCategory="{first}"', slope)
    tables += f'<RegressionTable intercept="0" targetCategory="{second}"/>'
    kind = 'functionName="classification" normalizationMethod="logit"'
    return PMML.format(target=CLASSES, kind=kind, tables=tables)


def tree(kind, leaves, target=""):
    """Return a tree with a leaf for x below 0, and one for the rest."""
    low, high = leaves
    return f"""<TreeModel functionName="{kind}"><MiningSchema><MiningField name="x"/>{target}
    </MiningSchema><Node><True/>
    {low.format('<SimplePredicate field="x" operator="lessThan" value="0"/>')}
    {high.format("<True/>")}</Node></TreeModel>"""


def document(target, model):
    return PMML.partition("<RegressionModel")[0].format(target=target) + f"{model}</PMML>"


def ensemble(kind, method, trees):
    segments = "".join(f"<Segment><True/>{each}</Segment>" for each in trees)
    return f"""<MiningModel functionName="{kind}"><MiningSchema><MiningField name="x"/>{TARGET}
    </MiningSchema><Segmentation multipleModelMethod="{method}">{segments}</Segmentation>
    </MiningModel>"""


def classifying_tree(*bads_in_100):
    leaves = [
        f'<Node score="good">{{}}<ScoreDistribution value="bad" recordCount="{bads}"/>'
        f'<ScoreDistribution value="good" recordCount="{100 - bads}"/></Node>'
        for bads in bads_in_100
    ]
    return tree("classification", leaves, TARGET)


def regression_tree(*scores):
    return tree("regression", [f'<Node score="{score}">{{}}</Node>' for score in scores])


TARGET = '<MiningField name="y" usageType="target"/>'
CLASSES = """<DataField name="y" optype="categorical" dataType="string">
<Value value="bad"/><Value value="good"/></DataField>"""
NUMBER = '<DataField name="y" optype="continuous" dataType="double"/>'
FOREST = ensemble("classification", "average", [classifying_tree(2, 9), classifying_tree(4, 15)])
BOOSTED = ensemble("regression", "sum", [regression_tree(-3, -2), regression_tree(-0.5, 0.1)])
MODELS = {
    "tree": (document(CLASSES, classifying_tree(3, 12)), f'bad_class = "bad"\n{ODDS}'),
    "forest": (document(CLASSES, FOREST), f'bad_class = "bad"\n{ODDS}'),
    "boosted trees": (document(NUMBER, BOOSTED), f'model_output = "log_odds"\n{ODDS}'),
    "bad first": (classifier("bad", "good", -3, 1), f'bad_class = "bad"\n{ODDS}'),
    "good first": (classifier("good", "bad", 3, -1), f'bad_class = "bad"\n{ODDS}'),
    "log-odds": (regression(-3, 1), f'model_output = "log_odds"\n{ODDS}'),
    "points": (regression(570, -30), ODDS),
    "linear": (regression(900, -20), 'method = "linear"\nbest_score = 1000\nworst_score = 0\n'),
}


def calibrate(model, loans, out):
    options = ["--target", "bad", "--bad", 1, "--config", model / "model.toml", "--out", out]
    return invoke("model", "calibrate", model / "model.pmml", loans, *options)


def loaded(folder):
    return load(folder / "model.pmml", folder / "model.toml")


@pytest.fixture
def recent(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000).round(2)
    drawn(rng, x - 1.5, x=x).to_csv(tmp_path / "recent.csv", index=False)
    return tmp_path / "recent.csv"


@pytest.mark.parametrize("kind", MODELS)
def test_any_model_moves_to_the_new_bad_rate_and_keeps_its_ranking(kind, recent, tmp_path):
    pmml, scaling = MODELS[kind]
    (tmp_path / "model.pmml").write_text(pmml)
    (tmp_path / "model.toml").write_text(f"[scaling]\n{scaling}")
    calibrate(tmp_path, recent, tmp_path / "once")
    calibrate(tmp_path / "once", recent, tmp_path / "twice")
    loans = pd.read_csv(recent)
    before = loaded(tmp_path).score_frame(loans)
    assert before.bad_probability.mean() < loans.bad.mean() / 2
    for folder in ("once", "twice"):
        after = loaded(tmp_path / folder).score_frame(loans)
        assert after.bad_probability.mean() == pytest.approx(loans.bad.mean(), rel=0.02)
        assert after.bad_probability.rank().equals(before.bad_probability.rank())
        assert (after.score < before.score).all()
        assert after.reason_1[loans.x.idxmax()] == "x"


def test_a_card_moves_by_whole_base_points_and_keeps_its_policy(tmp_path):
    fit(applicants()).save(tmp_path)
    with (tmp_path / "model.toml").open("a") as settings:
        settings.write("[policy]\ndecline_at_or_below = 490\nnotices = false\n")
    loans = applicants(seed=1)
    loans = pd.concat([loans, loans[loans.bad == 1]])  # Twice the odds of bad: one PDO.
    loans.to_csv(tmp_path / "recent.csv", index=False)
    calibrate(tmp_path, tmp_path / "recent.csv", tmp_path / "new")
    old = loaded(tmp_path)
    new = loaded(tmp_path / "new")
    (moved,) = set(new.score_frame(loans).score - old.score_frame(loans).score)
    assert moved == round(moved) == pytest.approx(-20, abs=3)
    assert new.score_frame(loans).reason_1.equals(old.score_frame(loans).reason_1)
    assert new.config.policy == old.config.policy
    assert not [finding for finding in check(new) if finding.severity == "error"]
    with pytest.raises(ScorestreamError, match="another folder"):
        calibrate(tmp_path, tmp_path / "recent.csv", tmp_path)


@pytest.mark.parametrize(
    ("scaling", "rows", "message"), [("", 2000, "no probability of bad"), (ODDS, 30, "too few")]
)
def test_what_cannot_be_calibrated_is_refused(scaling, rows, message, recent, tmp_path):
    (tmp_path / "model.pmml").write_text(regression(570, -30))
    (tmp_path / "model.toml").write_text(f"[scaling]\n{scaling}")
    pd.read_csv(recent)[:rows].to_csv(recent, index=False)
    with pytest.raises(ScorestreamError, match=message):
        calibrate(tmp_path, recent, tmp_path / "new")
    assert not (tmp_path / "new").exists()
