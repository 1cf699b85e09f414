"""A real export on real loans."""

import csv
import gzip
import json

import pyarrow.csv
import pytest

from scorestream.scoring import Model, load
from tests.support import shared


@pytest.fixture(scope="module")
def model():
    return load(
        shared("lending-club/model.pmml"),
        shared("lending-club/model.toml"),
        shared("lending-club/applications.csv"),
    )


def typed_table():
    return pyarrow.csv.read_csv(shared("lending-club/applications.csv"))


def text_records():
    with (shared("lending-club/applications.csv")).open() as file:
        return list(csv.DictReader(file))


PATHS = {
    "one by one": lambda m: [m.score(row) for row in typed_table().to_pylist()],
    "records": lambda m: m.results(m.score_records(typed_table().to_pylist())),
    "records of text": lambda m: m.results(m.score_records(text_records())),
    "columns": lambda m: m.results(m.score_batch(typed_table())),
}


@pytest.mark.parametrize("path", PATHS)
def test_every_decision_is_as_expected(model, path):
    with gzip.open(shared("lending-club/expected.jsonl.gz")) as file:
        expected = [(e["score"], e["outcome"], e["reasons"]) for e in map(json.loads, file)]
    results = PATHS[path](Model(model.definition))
    assert [
        (r.score, r.outcome, [reason.code for reason in r.reasons]) for r in results
    ] == expected


def test_the_sample_is_kept_as_counts(model):
    assert model.reference.outcomes == [7661, 909, 1287, 0]
    assert {sum(counts) for counts in model.reference.characteristics} == {9857}
    assert all(800 < count < 1200 for count in model.reference.scores)


def test_exported_settings_make_the_same_version_without_the_sample(model, tmp_path):
    (tmp_path / "model.toml").write_text(model.config_toml())
    assert (
        load(shared("lending-club/model.pmml"), tmp_path / "model.toml").definition
        == model.definition
    )


def test_a_frame_is_the_same_sample_as_its_file(model):
    from_frame = load(
        shared("lending-club/model.pmml"), shared("lending-club/model.toml"), typed_table()
    )
    assert from_frame.definition.digest == model.definition.digest
