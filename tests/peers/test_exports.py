"""Models fitted and exported just now by other tools score as those tools say that they do."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from optbinning import BinningProcess, Scorecard
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn2pmml import make_pmml_pipeline, sklearn2pmml
from sklearn2pmml.decoration import CategoricalDomain
from sklearn2pmml.pipeline import PMMLPipeline
from xgboost import DMatrix, XGBClassifier, XGBRegressor

from scorestream.scoring import load

pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS = ["income", "use", "inquiries"]
SCALE = """
[scaling]
model_output = "probability"
bad_class = "1"
base_score = 600
good_odds = "20:1"
pdo = 30
"""


def loans(seed, count):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "income": rng.lognormal(10.8, 0.5, count).round(2),
            "use": rng.random(count).round(3),
            "inquiries": rng.poisson(1.5, count).astype(float),
            "housing": pd.Series(rng.choice(["own", "rent", "with parents"], count), dtype=object),
        }
    )
    risk = 2 * rows.use - rows.income / 4e4 + 0.3 * rows.inquiries + (rows.housing == "rent") - 1.5
    bad = (risk + rng.logistic(size=count) > 0).astype(int).rename("bad")
    rows.loc[rng.random(count) < 0.1, "income"] = np.nan
    return rows, bad


def one_hot(numbers):
    categories = OneHotEncoder(sparse_output=False)
    return ColumnTransformer([("n", numbers, NUMBERS), ("c", categories, ["housing"])])


def named_categories():
    columns = [
        ("n", "passthrough", NUMBERS),
        ("c", CategoricalDomain(dtype="category"), ["housing"]),
    ]
    return ColumnTransformer(columns).set_output(transform="pandas")


def woe():
    return BinningProcess([*NUMBERS, "housing"], categorical_variables=["housing"])


def xgboost(**options):
    return XGBClassifier(n_estimators=25, max_depth=4, n_jobs=1, **options)


def lightgbm():
    return LGBMClassifier(n_estimators=25, num_leaves=12, n_jobs=1, verbose=-1)


CLASSIFIERS = {
    "scikit-learn": lambda: make_pipeline(
        one_hot(make_pipeline(SimpleImputer(), StandardScaler())), LogisticRegression()
    ),
    "optbinning weights of evidence": lambda: PMMLPipeline(
        [("woe", woe()), ("fit", LogisticRegression())]
    ),
    "scikit-learn tree": lambda: make_pipeline(
        one_hot(SimpleImputer()), DecisionTreeClassifier(max_depth=5, random_state=0)
    ),
    "scikit-learn forest": lambda: make_pipeline(
        one_hot(SimpleImputer()), RandomForestClassifier(10, max_depth=5, random_state=0)
    ),
    "scikit-learn boosting": lambda: make_pipeline(
        one_hot(SimpleImputer()), GradientBoostingClassifier(n_estimators=10, random_state=0)
    ),
    "xgboost one-hot": lambda: make_pipeline(one_hot("passthrough"), xgboost()),
    "xgboost categories": lambda: make_pipeline(
        named_categories(), xgboost(enable_categorical=True)
    ),
    "lightgbm one-hot": lambda: make_pipeline(one_hot("passthrough"), lightgbm()),
    "lightgbm categories": lightgbm,
}


def assert_raw_scores(model, rows, expected, tolerance):
    in_batch = model.score_frame(rows)["raw_score"].to_numpy()
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    assert in_batch == pytest.approx(expected, abs=tolerance)
    assert [model.score(row).raw_score for row in records] == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_gives_its_own_probabilities(name, tmp_path):
    (rows, bad), (unseen, _) = loans(0, 1500), loans(1, 200)
    if name.endswith("categories"):
        rows, unseen = (frame.astype({"housing": "category"}) for frame in (rows, unseen))
    classifier = CLASSIFIERS[name]().fit(rows, bad)
    sklearn2pmml(classifier, str(tmp_path / "model.pmml"))
    (tmp_path / "model.toml").write_text(SCALE + '[baselines]\nmethod = "mean"\n')
    model = load(tmp_path / "model.pmml", tmp_path / "model.toml", sample=rows)
    # The rows that it was fitted on lie exactly on its thresholds.
    applicants = pd.concat([rows[:200], unseen], ignore_index=True)
    tolerance = 1e-5 if name.startswith("xgboost") else 1e-9
    assert_raw_scores(model, applicants, classifier.predict_proba(applicants)[:, 1], tolerance)


def test_an_optbinning_scorecard_gives_its_own_points(tmp_path):
    (rows, bad), (unseen, _) = loans(0, 1500), loans(1, 400)
    scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    card = Scorecard(woe(), LogisticRegression(), "pdo_odds", scale).fit(rows, bad)
    exported = make_pmml_pipeline(card, active_fields=list(rows), target_fields=["points"])
    sklearn2pmml(exported, str(tmp_path / "model.pmml"))
    assert_raw_scores(load(tmp_path / "model.pmml"), unseen, card.score(unseen), 1e-9)


@pytest.mark.parametrize("library", ["xgboost", "xgboost classifier", "lightgbm"])
def test_the_points_of_trees_are_the_librarys_own_contributions(library, tmp_path):
    rows, bad = loans(0, 1500)
    if library == "xgboost":
        # XGBoost weighs a node by its hessians, which for squared error are a count of its rows.
        rows = rows[NUMBERS]
        trees = XGBRegressor(n_estimators=25, max_depth=5, n_jobs=1).fit(rows, bad)
        theirs = trees.get_booster().predict(DMatrix(rows[:50]), pred_contribs=True)
        settings = '[scaling]\nmodel_output = "log_odds"'
    elif library == "xgboost classifier":
        rows = rows[NUMBERS]
        trees = xgboost().fit(rows, bad)
        theirs = trees.get_booster().predict(DMatrix(rows[:50]), pred_contribs=True)
        settings = '[scaling]\nbad_class = "1"'
    else:
        rows = rows.astype({"housing": "category"})
        trees = lightgbm().fit(rows, bad)
        theirs = trees.predict(rows[:50], pred_contrib=True)
        settings = '[scaling]\nbad_class = "1"'
    sklearn2pmml(trees, str(tmp_path / "model.pmml"))
    (tmp_path / "model.toml").write_text(settings)
    model = load(tmp_path / "model.pmml", tmp_path / "model.toml", sample=rows)
    for record, contributions in zip(rows[:50].to_dict("records"), theirs, strict=True):
        expected = dict(zip(rows, contributions.tolist(), strict=False))
        explanation = model.explain(record)
        ours = {item.name: item.shortfall for item in explanation.characteristics}
        assert ours == pytest.approx(expected, abs=2e-6)
        harmful = sorted((n for n in expected if expected[n] > 0), key=expected.get, reverse=True)
        assert [reason.code for reason in explanation.result.reasons] == harmful
