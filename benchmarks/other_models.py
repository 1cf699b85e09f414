"""Models that cannot be scored from one table a field: expressions, segments and boosted trees."""

import contextlib
import copy
import io
from pathlib import Path

import numpy as np
from lxml import etree

from benchmarks.workload import PMML, applicants, features, write_scorecard

_TREE_SETTINGS = """\
[scaling]
model_output = "probability"
bad_class = "1"
base_score = 600
good_odds = "20:1"
pdo = 30
"""


def write_expressions(folder: Path) -> tuple[Path, Path]:
    """A card of 20 that bins an expression on two fields, and computes a third of its points."""
    pmml, config = write_scorecard(folder)
    document = etree.parse(pmml)
    names = [feature.name for feature in features() if not feature.categories]
    derived = []
    for name, other in zip(names, names[1:] + names[:1], strict=True):
        size = _apply("ln", _apply("+", _apply("max", _field(other), _number(1)), _number(2)))
        value = _apply("*", _field(name), _apply("/", _number(5), size))
        derived.append(PMML.DerivedField(value, name=f"{name}_scaled", **_DOUBLE))
        for predicate in document.iterfind(f".//{{*}}SimplePredicate[@field='{name}']"):
            predicate.set("field", f"{name}_scaled")
        for attribute in document.find(f".//{{*}}Characteristic[@name='{name}']")[:2]:
            slope = _apply("min", _apply("/", _field(f"{name}_scaled"), _number(7)), _number(5))
            points = _apply("-", _number(attribute.attrib.pop("partialScore")), slope)
            attribute.append(PMML.ComplexPartialScore(points))
    document.find(".//{*}Characteristics").addprevious(PMML.LocalTransformations(*derived))
    document.write(pmml)
    return pmml, config


def write_segments(folder: Path) -> tuple[Path, Path]:
    """One card of 20 for each loan term."""
    term = next(feature for feature in features() if feature.name == "term")
    segments = []
    for seed, predicate in enumerate(term.predicates()[:-1]):
        pmml, config = write_scorecard(folder, seed=seed)
        document = etree.parse(pmml)
        card = document.find("{*}Scorecard")
        segments.append(PMML.Segment(predicate, card, id=str(seed)))
    schema = copy.deepcopy(card.find("{*}MiningSchema"))
    segmentation = PMML.Segmentation(*segments, multipleModelMethod="selectFirst")
    document.getroot().append(PMML.MiningModel(schema, segmentation, functionName="regression"))
    document.write(pmml)
    return pmml, config


def write_trees(folder: Path) -> tuple[Path, Path]:
    """100 XGBoost trees of depth 4 on the numeric features."""
    from sklearn2pmml import sklearn2pmml
    from xgboost import XGBClassifier

    rows = applicants(5000, seed=1).to_pandas().select_dtypes("number").astype(float)
    rng = np.random.default_rng(0)
    risk = (rows.rank(pct=True).fillna(0.5) - 0.5) @ rng.normal(size=rows.shape[1])
    bad = (risk + rng.logistic(size=len(rows)) > 1.5).astype(int).rename("bad")
    folder.mkdir(parents=True)
    pmml, config = folder / "model.pmml", folder / "model.toml"
    trees = XGBClassifier(n_estimators=100, max_depth=4, n_jobs=1).fit(rows, bad)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        sklearn2pmml(trees, str(pmml))
    config.write_text(_TREE_SETTINGS)
    return pmml, config


_DOUBLE = {"optype": "continuous", "dataType": "double"}


def _apply(function, *arguments):
    return PMML.Apply(*arguments, function=function)


def _field(name):
    return PMML.FieldRef(field=name)


def _number(value):
    return PMML.Constant(str(value), dataType="double")
