"""Scoring the table in a file, a run of rows at a time, and writing the results."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.scoring import frames
from scorestream.scoring.model import Model
from scorestream.scoring.results import DECLINE, Scores
from scorestream.tables import InputTable, Rows, private_output, write_table
from scorestream.tables.formats.csv_output import text_bytes
from scorestream.tables.prefetch import prefetched
from scorestream.tables.rows import Cells, as_cells, blanked

ID_COLUMN = "application_id"

_ERRORS_LISTED = 5
_JSON_MEMBERS = {"reasons", "outputs", "offer", "cards"}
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


@dataclass
class FileSummary:
    """What came of scoring a file."""

    keys_never_sent: set[str]
    """The fields that the model uses and that no line of a JSON Lines file has."""
    rows: int = 0
    errors: int = 0
    unexplained_declines: int = 0
    first_errors: list[str] = field(default_factory=list)

    def add(self, scored: ScoredRows) -> None:
        self.rows += len(scored.rows)
        self.errors += len(scored.errors)
        self.unexplained_declines += scored.unexplained_declines()
        for row in sorted(scored.errors)[: _ERRORS_LISTED - len(self.first_errors)]:
            place = "" if row in scored.rows.faults else f"line {scored.rows.lines[row]}: "
            self.first_errors.append(f"{place}{scored.errors[row]}")
        if self.keys_never_sent:
            self.keys_never_sent.difference_update(*scored.rows.objects or ())


def score_file(
    model: Model,
    table: InputTable,
    output: Path | None,
    format: str,
    keep: Sequence[str] = (),
    results: Sequence[str] = (),
    on_progress: Callable[[float], object] = lambda share: None,
) -> FileSummary:
    """Write one result for each row of a table, after the row's id and its `keep` columns.

    `results` are the flat result columns to write, if not all. `error` is always written.
    """
    for name in keep:
        table.require(name)
    # Finding a key in JSON Lines means reading it all, and a line of JSON needs no header.
    has_id = (table.is_json and format == "jsonl") or table.find(ID_COLUMN)
    kept = list(dict.fromkeys([ID_COLUMN, *keep] if has_id else keep))
    outputs = not results or any(name.startswith("output_") for name in results)
    runs = score_table(model, table, kept, outputs=outputs)
    summary = FileSummary({each.name for each in model.inputs if each.used and table.is_json})
    with _result_writer(model, output, format, kept, results) as write:
        for scored in runs:
            write(scored)
            summary.add(scored)
            on_progress(scored.rows.progress)
    return summary


def score_table(
    model: Model,
    table: InputTable,
    keep: Sequence[str] = (),
    *,
    numeric: Sequence[str] = (),
    skip_captions: bool = False,
    outputs: bool = False,
) -> Iterator[ScoredRows]:
    """Stream a table's results. The rows hold the model's inputs and the `keep` columns.

    `numeric` are those of the kept columns that hold numbers.
    """
    if table.is_json:
        runs = table.objects([*(each.name for each in model.inputs), *keep])
        return (_scored(r, model.score_records(r.objects or [], outputs=outputs)) for r in runs)
    inputs = [each for each in model.inputs if each.used or table.find(each.name)]
    names = [each.name for each in inputs]
    columns = list(dict.fromkeys([*names, *keep]))
    typed = set(names) - set(keep)
    runs = table.rows(columns, numeric, inputs=inputs, skip_captions=skip_captions, typed=typed)
    if not names:
        # A batch without columns does not know its length.
        return (_scored(r, model.score_records([{}] * len(r), outputs=outputs)) for r in runs)
    return prefetched(
        _scored(r, model.score_batch(r.data.select(names), outputs=outputs)) for r in runs
    )


def _scored(rows: Rows, scores: Scores) -> ScoredRows:
    return ScoredRows(rows, scores, scores.errors | rows.faults)


@contextmanager
def _result_writer(
    model: Model, path: Path | None, format: str, keep: Sequence[str], chosen: Sequence[str]
) -> Iterator[Callable[[ScoredRows], object]]:
    # Output fields have a program of their own, which is compiled only if it may be needed.
    results = _result_columns(model, model.score_records([]))
    if not chosen or set(chosen) - {*results} or any(name.startswith("output_") for name in keep):
        results = _result_columns(model, model.score_records([], outputs=True))
    if taken := set(keep) & {*results, "error", *_JSON_MEMBERS}:
        raise ScorestreamError(f"cannot keep {min(taken)}: the results have a column of that name")
    if unknown := set(chosen) - {*results}:
        raise ScorestreamError(f"there is no result {min(unknown)}; there are {', '.join(results)}")
    if format == "jsonl" and not chosen:
        with private_output(path) as stream:
            yield lambda scored: stream.write(_json_lines(model, scored, keep))
    else:
        names = list(dict.fromkeys(chosen or results))
        types = {name: _stored_type(results[name].type) for name in names}
        with write_table(path, [*keep, *names, "error"], format, types) as writer:
            yield lambda scored: writer.write_batch(_flat(model, scored, keep, names))


def _stored_type(kind: pa.DataType) -> pa.DataType:
    return pa.string() if pa.types.is_dictionary(kind) or pa.types.is_null(kind) else kind


def _result_columns(
    model: Model, scores: Scores, only: Collection[str] | None = None
) -> dict[str, Cells]:
    table = model.to_table(scores, only)
    columns = {name: as_cells(table[name]) for name in table.column_names if name != "error"}
    return columns | {f"output_{name}": column for name, column in (scores.outputs or {}).items()}


def _flat(
    model: Model, scored: ScoredRows, keep: Sequence[str], names: Sequence[str]
) -> pa.RecordBatch:
    results = _result_columns(model, scored.scores, names)
    columns = {name: results[name] for name in names}
    errors = frames.error_messages(scored.errors, len(scored.rows))
    if scored.errors:
        failed = np.asarray(errors.is_valid())
        columns = {name: blanked(column, failed) for name, column in columns.items()}
    kept = {name: scored.rows.column(name) for name in keep}
    return pa.RecordBatch.from_pydict(kept | columns | {"error": errors})


def _json_lines(model: Model, scored: ScoredRows, keep: Sequence[str]) -> memoryview:
    result: list[Cells | bytes] = [pa.array(model.encode(scored.scores), pa.binary())]
    result.append(b',"outputs":{')
    for position, (name, column) in enumerate((scored.scores.outputs or {}).items()):
        result += [b"," * bool(position) + _encoder.encode(name) + b":", _json_cells(column)]
    result.append(b"}")
    if scored.errors:
        failed = np.zeros(len(scored.rows), bool)
        failed[list(scored.errors)] = True
        errors = pa.array([_json_error(scored, row) for row in sorted(scored.errors)], pa.binary())
        result = [pc.replace_with_mask(_joined(*result), pa.array(failed), errors)]
    kept = [_json_member(scored.rows, name) for name in keep]
    return text_bytes(_joined(b"{", *kept, *result, b"}\n"))


def _json_error(scored: ScoredRows, row: int) -> bytes:
    error = scored.errors[row]
    line = int(scored.rows.lines[row])
    facts = {"code": error.code, "field": error.field, "message": error.message, "line": line}
    return b'"error":' + _encoder.encode(facts)


def _json_member(rows: Rows, name: str) -> Cells:
    """Return `"name":value,` for each row, or nothing where the row has no value."""
    if rows.objects is None:
        cells = _encoded(rows.column(name).to_pylist())
    else:
        cells = _encoded([row.get(name) for row in rows.objects])
    members = _joined(_encoder.encode(name) + b":", cells, b",")
    member: Cells = pc.if_else(pc.equal(cells, pa.scalar(b"null")), b"", members)
    return member


def _json_cells(column: Cells) -> Cells:
    """Return each cell as JSON, encoding each distinct value once."""
    if pa.types.is_null(column.type):
        return _encoded([None] * len(column))
    coded = column if isinstance(column, pa.DictionaryArray) else column.dictionary_encode()
    return _encoded(coded.dictionary.to_pylist()).take(coded.indices).fill_null(b"null")


def _encoded(values: Sequence[object]) -> Cells:
    return pa.array(_encoder.encode_lines(values).split(b"\n")[:-1], pa.binary())


def _joined(*parts: "Cells | bytes") -> Cells:
    joined: Cells = pc.call_function("binary_join_element_wise", [*parts, b""])
    return joined
