"""The card in scikit-learn and in a notebook."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from scorestream.training import ScorecardClassifier
from tests.support.loans import applicants, counted, fit

LOANS = applicants(1500)
FEATURES = LOANS.drop(columns="bad")


def test_it_passes_scikit_learns_checks():
    results = check_estimator(ScorecardClassifier(), on_skip=None, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert failed == {}
    assert len(results) > 40


def test_it_cross_validates_on_a_frame_with_text_and_gaps():
    areas = cross_val_score(ScorecardClassifier(), FEATURES, LOANS.bad, cv=3, scoring="roc_auc")
    assert areas.min() > 0.6


def test_it_predicts_as_the_trained_card_whichever_class_is_bad():
    expected = fit(LOANS).model.score_frame(FEATURES)["bad_probability"].to_numpy()
    status = np.where(LOANS.bad, "default", "repaid")
    classifier = ScorecardClassifier(bad="default").fit(FEATURES, status)
    restored = pickle.loads(pickle.dumps(classifier))
    assert restored.predict_proba(FEATURES)[:, 0] == pytest.approx(expected)


def test_training_does_not_need_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None; import scorestream.training as t"
    code += "; print(t.train.__name__); t.ScorecardClassifier"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "train\n"
    assert "pip install scikit-learn" in result.stderr


def test_a_notebook_shows_the_points_table_with_text_as_text():
    trained = fit(counted({"<b>own</b>": (90, 10), "rent": (50, 50)}))
    html = trained._repr_html_()
    points = trained.summary.variables[0].bins[1].points
    assert f"<td>&lt;b&gt;own&lt;/b&gt;</td><td>50.0%</td><td>{points:g}</td>" in html
