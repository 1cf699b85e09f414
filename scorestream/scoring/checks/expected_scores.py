"""Whether we get the modeller's own results: ModelVerification, and a table of expected scores."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from scorestream.errors import ScorestreamError
from scorestream.pmml.classes import class_position
from scorestream.pmml.document import Expected
from scorestream.pmml.outputs import Predicted
from scorestream.pmml.values import Column, show, to_value
from scorestream.scoring.checks.findings import Finding
from scorestream.scoring.engine.evaluator import Evaluator
from scorestream.scoring.inputs.table_files import open_table, read_features
from scorestream.scoring.scorer import Scorer
from scorestream.tables import InputTable, TableOptions

_SHOWN = 20
# What arithmetic alone can explain, in 64 and in 32 bits.
_NOISE = 1e-11
_SINGLE_NOISE = 1e-6
_RESULT_COLUMNS = {
    "score": ("expected_score", "score", "expected"),
    "raw_score": ("expected_raw_score", "raw_score"),
    "bad_probability": ("expected_bad_probability", "bad_probability"),
}


def check_verification(scorer: Scorer) -> Iterator[Finding]:
    """Yield an error for each ModelVerification record that we score otherwise."""
    engine = scorer.engine
    document = engine.document
    if not document.verification:
        return
    given = {field.name: field.values for field in document.verification}
    absent = [None] * len(document.verification[0].values)
    inputs = {name: given.get(name, absent) for name in engine.field_index}
    records = [{name: values[row] for name, values in inputs.items()} for row in range(len(absent))]
    features = engine.reader.read(records)
    results = {**document.targets, **document.model.offered}
    verified = [field for field in document.verification if field.name in results]
    compiled = _with_own_baselines(scorer).compile_outputs(
        {f.name: results[f.name] for f in verified}
    )
    computed, errors = compiled.run(features.values, features.states, features.strings)
    errors |= features.errors
    lines = dict(zip(dict.fromkeys(f.name for f in verified), computed["outputs"].T, strict=True))
    noise = _SINGLE_NOISE if document.model.single else _NOISE
    differences: dict[int, str] = {}
    for field in verified:
        result = results[field.name]
        values = lines[field.name].tolist()
        for row, (written, value) in enumerate(zip(field.values, values, strict=True)):
            ours = features.strings.plain(value, result.type)
            if written is not None and row in errors:
                differences.setdefault(row, f"it cannot be scored: {errors[row]}")
            elif written is not None and not _verifies(field, written, ours, noise):
                differences.setdefault(row, f"{field.name} should be {written}, and is {ours}")
    places = [
        (f"ModelVerification record {row + 1}", text) for row, text in sorted(differences.items())
    ]
    yield from _differences("verification", "ModelVerification", places, len(places), len(records))


def _with_own_baselines(scorer: Scorer) -> Scorer:
    """The records' reason codes follow the PMML's baselines, whatever model.toml puts instead."""
    try:
        return Scorer(scorer.engine, replace(scorer.config, baselines=None))
    except ScorestreamError:
        return scorer


def _verifies(field: Expected, written: str, ours: Any, noise: float) -> bool:
    if isinstance(ours, str):
        return class_position([ours], written) == 0
    theirs = to_value(written, "boolean" if isinstance(ours, bool) else "double")
    if ours is None or not isinstance(theirs, float):
        return False
    if abs(theirs) <= field.zero_threshold:
        return bool(abs(ours) <= field.zero_threshold + noise)
    return bool(abs(ours - theirs) <= field.precision * abs(theirs) + noise)


def check_expected(scorer: Scorer, path: str | Path, reading: TableOptions) -> Iterator[Finding]:
    """Yield an error for each row whose expected result differs by more than its rounding."""
    table = open_table(scorer.engine, path, reading)
    columns = _result_columns(scorer, table)
    identity = ["application_id"] if table.find("application_id") else []
    rounding = {column: _rounding(table, column) for column in columns.values()}
    noise = 1e-5 if scorer.engine.document.model.single else 1e-9
    shown: list[tuple[str, str]] = []
    compared = differing = 0
    evaluator = Evaluator(scorer.engine)
    for features, rows in read_features(scorer.engine, table, list(columns.values()), identity):
        evaluation = evaluator.evaluate(features)
        ours = {"score": evaluation.score, "raw_score": evaluation.raw}
        ours["bad_probability"] = evaluation.bad_probability
        found = {row: f"it cannot be scored: {error}" for row, error in evaluation.errors.items()}
        stated = np.isin(np.arange(len(rows)), list(rows.faults))
        for result, column in columns.items():
            theirs = _expected(rows.data.column(column).to_pylist())
            stated |= ~np.isnan(theirs)
            allowed = rounding[column] + noise * np.maximum(1, np.abs(ours[result]))
            wrong = ~np.isnan(theirs) & ~(np.abs(ours[result] - theirs) <= allowed)
            for row in np.flatnonzero(wrong).tolist():
                expected = show(theirs[row]) if np.isfinite(theirs[row]) else "no number"
                found.setdefault(
                    row, f"expected {result} {expected}, got {show(ours[result][row])}"
                )
        failed = sorted(row for row in found if stated[row])
        compared += int(stated.sum())
        differing += len(failed)
        for row in failed[: _SHOWN - len(shown)]:
            ids = "".join(f" ({rows.data.column(name)[row]})" for name in identity)
            shown.append((f"{Path(path).name} line {rows.lines[row]}{ids}", found[row]))
    if not compared:
        raise ScorestreamError(f"{path} has no row with an expected result")
    yield from _differences("unexpected_score", Path(path).name, shown, differing, compared)


def _result_columns(scorer: Scorer, table: InputTable) -> dict[str, str]:
    document = scorer.engine.document
    inputs = set(map(table.find, scorer.engine.field_index))

    def first(names: Iterable[str]) -> str | None:
        return next((name for name in names if table.find(name) not in {None, *inputs}), None)

    found = {result: first(names) for result, names in _RESULT_COLUMNS.items()}
    if not any(found.values()) and not document.model.classes:
        predicted = [
            n for n, f in document.model.outputs.items() if isinstance(f.origin, Predicted)
        ]
        found["raw_score"] = first([*document.targets, *predicted])
    if not any(found.values()):
        raise ScorestreamError(
            "the table of expected results needs a column named score, raw_score or bad_probability"
        )
    scale = scorer.engine.scale
    if found["bad_probability"] and np.isnan(scale.bad_probability(np.zeros(1)))[0]:
        raise ScorestreamError(
            f"{table.path} has a bad_probability, which the version gives only with [scaling]"
        )
    return {result: name for result, name in found.items() if name}


def _expected(cells: list[Any]) -> Column:
    """Numbers, NaN for a blank cell, and infinity, which nothing equals, for any other."""
    values = [
        np.nan if cell is None or cell != cell else to_value(cell, "double") for cell in cells
    ]
    return np.array([np.inf if value is None else value for value in values])


def _rounding(table: InputTable, column: str) -> float:
    """Half of the last decimal place that the column uses, which a modeller's rounding explains."""
    places = 0
    for rows in table.rows([column], [column]):
        values = _expected(rows.data.column(column).unique().to_pylist())
        for value in values[np.isfinite(values)].tolist():
            places = max(places, -int(Decimal(show(value)).as_tuple().exponent))
    return 0.5 * 10.0**-places


def _differences(
    code: str, source: str, rows: list[tuple[str, str]], differing: int, total: int
) -> Iterator[Finding]:
    for place, message in rows[:_SHOWN]:
        yield Finding("error", code, place, message, "")
    if differing:
        message = f"{differing:,} of {total:,} rows differ from the modeller's results"
        fix = "Check the export, above all which side of each bin is closed, and [scaling]"
        yield Finding("error", code, source, message, fix)
