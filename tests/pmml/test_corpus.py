"""Other tools' PMML and the hard cases, through every path, against JPMML's answers."""

import json

import pyarrow as pa
import pytest
from msgspec.structs import replace

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.scoring import Config, Model, build, read_config
from scorestream.scoring.config import Policy
from tests.support import DATA, shared_folders

FOLDERS = shared_folders("pmml/*/*/model.pmml")
EDGES = [json.loads(line) for line in (DATA / "edge-cases.jsonl").read_text().splitlines()]
WHOLE_RANKING = Policy(max_reasons=100)


def one_by_one(model, inputs):
    for features in inputs:
        try:
            yield model.score(features)
        except InvalidApplication as error:
            yield error


def as_records(model, inputs):
    return model.results(model.score_records(inputs))


def as_columns(model, inputs, cell=lambda value: value):
    for features in inputs:
        columns = {name: [cell(value)] for name, value in features.items()}
        absent = model.unsent(features) if any(map(model.stored_name, features)) else []
        batch = pa.record_batch(columns | {name: [None] for name in absent})
        try:
            yield model.results(model.score_batch(batch))[0]
        except ScorestreamError:
            yield InvalidApplication("no_features", None, "")


def as_text(model, inputs):
    return as_columns(
        model, inputs, lambda v: v if v is None or isinstance(v, str) else json.dumps(v)
    )


def hold_to(model, cases, path, tolerance=1e-9):
    inputs = [case["input"] for case in cases]
    for case, result in zip(cases, path(model, inputs), strict=True):
        assert isinstance(result, InvalidApplication) == ("error" in case), (case, result)
        if "raw_score" in case:
            assert result.raw_score == pytest.approx(case["raw_score"], abs=tolerance, rel=0), case
        if "reasons" in case:
            expected = [(code, pytest.approx(points, abs=1e-9)) for code, points in case["reasons"]]
            assert [(reason.code, reason.points) for reason in result.reasons] == expected, case
    outputs = model.score_records(inputs, outputs=True).outputs
    for row, case in enumerate(cases):
        found = {name: outputs[name][row].as_py() for name in case.get("outputs", {})}
        assert found == pytest.approx(case.get("outputs", {}), abs=1e-9), case


PATHS = [one_by_one, as_records, as_columns, as_text]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("folder", FOLDERS)
def test_corpus(folder, path):
    config = read_config(folder / "model.toml") if (folder / "model.toml").exists() else Config()
    model = build((folder / "model.pmml").read_bytes(), replace(config, policy=WHOLE_RANKING))
    cases = [json.loads(line) for line in (folder / "cases.jsonl").read_text().splitlines()]
    hold_to(Model(model.definition), cases, path, 1e-5 if "ensemble" in folder.name else 1e-9)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("edge", [e for e in EDGES if "cases" in e], ids=lambda e: e["name"])
def test_edge_case(edge, path):
    hold_to(build(edge["pmml"].encode(), Config(policy=WHOLE_RANKING)), edge["cases"], path)


@pytest.mark.parametrize("edge", [e for e in EDGES if e.get("refused")], ids=lambda e: e["name"])
def test_refusal_names_the_place(edge):
    with pytest.raises(ScorestreamError, match=r"at line \d|DOCTYPE"):
        build(edge["pmml"].encode())
