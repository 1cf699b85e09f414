"""Scoring the table in a file, a run of rows at a time, and writing the results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.scoring import frames
from scorestream.scoring.model import Model
from scorestream.scoring.results import DECLINE, Scores
from scorestream.tables import Rows, Table, private_output, write_table
from scorestream.tables.formats.csv_output import text_bytes
from scorestream.tables.prefetch import prefetched
from scorestream.tables.rows import blanked

_encoder = msgspec.json.Encoder()


@dataclass(frozen=True)
class ScoredRows:
    """A run of a file's rows and their results."""

    rows: Rows
    scores: Scores
    errors: dict[int, InvalidApplication]
    """The rows that could not be read or scored. What `scores` holds for them means nothing."""

    def unexplained_declines(self) -> int:
        """Count the declines that have no reason."""
        unexplained = self.scores.outcome == DECLINE
        if self.scores.reasons is not None:
            unexplained &= self.scores.reasons[:, 0] < 0
        unexplained[list(self.errors)] = False
        return int(unexplained.sum())


def score_table(model: Model, table: Table, keep: Sequence[str] = ()) -> Iterator[ScoredRows]:
    """Stream a table's results. The rows hold the model's inputs and the `keep` columns."""
    if table.is_json:
        runs = table.objects([*(field.name for field in model.inputs), *keep])
        return (_scored(r, model.score_records(r.objects or [], outputs=True)) for r in runs)
    inputs = [field for field in model.inputs if field.used or table.find(field.name)]
    names = [field.name for field in inputs]
    numeric = [field.name for field in inputs if field.numeric]
    runs = prefetched(table.rows([*dict.fromkeys([*names, *keep])], numeric))
    if not names:
        # A batch without columns does not know its length.
        return (_scored(r, model.score_records([{}] * len(r), outputs=True)) for r in runs)
    return prefetched(
        _scored(r, model.score_batch(r.data.select(names), outputs=True)) for r in runs
    )


def _scored(rows: Rows, scores: Scores) -> ScoredRows:
    return ScoredRows(rows, scores, scores.errors | rows.faults)


@contextmanager
def write_scores(
    model: Model, path: Path | None, format: str, keep: Sequence[str]
) -> Iterator[Callable[[ScoredRows], object]]:
    """Yield a function that writes one line for each row, after the row's `keep` columns."""
    nothing = model.score_records([], outputs=True)
    results = [*_result_columns(model, nothing), "error"]
    if taken := set(keep) & {*results, "reasons", "outputs"}:
        raise ScorestreamError(f"cannot keep {min(taken)}: the results have a column of that name")
    if format == "jsonl":
        with private_output(path) as stream:
            yield lambda scored: stream.write(_json_lines(model, scored, keep))
    else:
        with write_table(path, [*keep, *results], format) as writer:
            yield lambda scored: writer.write_batch(_flat(model, scored, keep))


def _result_columns(model: Model, scores: Scores) -> "dict[str, pa.Array[Any]]":
    results = frames.to_table(scores, model.grades, model.reason_table).drop_columns("error")
    columns: dict[str, Any] = {name: results[name].chunk(0) for name in results.column_names}
    return columns | {f"output_{name}": column for name, column in (scores.outputs or {}).items()}


def _flat(model: Model, scored: ScoredRows, keep: Sequence[str]) -> pa.RecordBatch:
    columns = _result_columns(model, scored.scores)
    errors = frames.error_messages(scored.errors, len(scored.rows))
    if scored.errors:
        failed = np.asarray(errors.is_valid())
        columns = {name: blanked(column, failed) for name, column in columns.items()}
    kept = {name: scored.rows.column(name) for name in keep}
    return pa.RecordBatch.from_pydict(kept | columns | {"error": errors})


def _json_lines(model: Model, scored: ScoredRows, keep: Sequence[str]) -> memoryview:
    outputs: list[Any] = []
    for name, column in (scored.scores.outputs or {}).items():
        outputs += [b"," * bool(outputs) + _encoder.encode(name) + b":", _json_cells(column)]
    result = [model.encode(scored.scores), b',"outputs":{', *outputs, b"}"]
    if scored.errors:
        failed = np.zeros(len(scored.rows), bool)
        failed[list(scored.errors)] = True
        errors = pa.array([_json_error(scored, row) for row in sorted(scored.errors)], pa.binary())
        result = [pc.replace_with_mask(_joined(*result), pa.array(failed), errors)]
    kept = [_json_member(scored.rows, name) for name in keep]
    return text_bytes(_joined(b"{", *kept, *result, b"}\n"))


def _json_error(scored: ScoredRows, row: int) -> bytes:
    error, line = scored.errors[row], int(scored.rows.lines[row])
    facts = {"code": error.code, "field": error.field, "message": error.message, "line": line}
    return b'"error":' + _encoder.encode(facts)


def _json_member(rows: Rows, name: str) -> "pa.Array[Any]":
    """Return `"name":value,` for each row, or nothing where the row has no value."""
    if rows.objects is None:
        cells = _encoded(rows.column(name).to_pylist())
    else:
        cells = _encoded([row.get(name) for row in rows.objects])
    members = _joined(_encoder.encode(name) + b":", cells, b",")
    member: pa.Array[Any] = pc.if_else(pc.equal(cells, pa.scalar(b"null")), b"", members)
    return member


def _json_cells(column: "pa.Array[Any]") -> "pa.Array[Any]":
    """Return each cell as JSON, encoding each distinct value once."""
    if pa.types.is_null(column.type):
        return _encoded([None] * len(column))
    coded = column if isinstance(column, pa.DictionaryArray) else column.dictionary_encode()
    return _encoded(coded.dictionary.to_pylist()).take(coded.indices).fill_null(b"null")


def _encoded(values: list[Any]) -> "pa.Array[Any]":
    return pa.array(_encoder.encode_lines(values).split(b"\n")[:-1], pa.binary())


def _joined(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, pa.scalar(b""))
