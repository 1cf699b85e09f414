"""Reading what reports need from a table of loans: scores, loan outcomes, weights and groups."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scorestream.errors import ScorestreamError
from scorestream.reports.statistics.discrimination import Floats
from scorestream.scoring import Model, Scores
from scorestream.scoring.files import score_table
from scorestream.tables import InputTable, Rows, as_numbers
from scorestream.tables.labels import TargetLabels, is_missing_marker, target_labels
from scorestream.tables.rows import Cells

_LARGEST_SCORE = 1e15


@dataclass(frozen=True)
class Target:
    """The column of loan outcomes, and those of its values that mean bad and good."""

    column: str
    bad: Sequence[str]
    good: Sequence[str] = ()

    def bad_flags(self, cells: Cells) -> Floats:
        """Return for each cell 1 if it means bad, 0 if good, and NaN if neither."""
        values = cells.cast(pa.string()).unique().to_pylist()
        return target_labels(values, self.column, self.bad, self.good).bad_flags(cells)

    def labels_in(self, table: InputTable) -> TargetLabels:
        """Return what the column's values mean, having read them all."""
        table.require(self.column)
        values = set()
        for rows in table.rows([self.column], skip_captions=True):
            values.update(rows.column(self.column).cast(pa.string()).unique().to_pylist())
        return target_labels(values, self.column, self.bad, self.good)


@dataclass(frozen=True)
class LoanScores:
    """A file's rows that have a score. `errors` tells of each of the others."""

    score: Floats
    columns: dict[str, Cells]
    lines: NDArray[np.int64]
    errors: list[str]

    def weights(self, name: str) -> Floats:
        """Return a column of weights, none of which may be blank or negative."""
        weights = as_numbers(self.columns[name]).to_numpy(zero_copy_only=False)
        faulty = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
        if len(faulty):
            line = self.lines[faulty[0]]
            raise ScorestreamError(f"line {line}: the weight {name} must be a number, 0 or more")
        return weights


@dataclass(frozen=True)
class ScoredLoans(LoanScores):
    """Loans that a model has scored, with all its results."""

    scores: Scores


@dataclass(frozen=True)
class _Run:
    """Some rows, their scores, and what is wrong with those that have none."""

    rows: Rows
    score: Floats
    problems: dict[int, str]

    @classmethod
    def of(cls, rows: Rows, score: Floats, problems: dict[int, str]) -> "_Run":
        absurd = np.flatnonzero(np.abs(score) > _LARGEST_SCORE).tolist()
        found = dict.fromkeys(absurd, f"the score is beyond {_LARGEST_SCORE:.0e}") | problems
        placed = {row: f"line {rows.lines[row]}: {problem}" for row, problem in found.items()}
        return cls(rows, score, placed | {row: str(fault) for row, fault in rows.faults.items()})

    def usable(self) -> NDArray[np.bool_]:
        mask = np.ones(len(self.rows), bool)
        mask[list(self.problems)] = False
        return mask


def read_loans(
    table: InputTable, score: str, keep: Sequence[str], numeric: Sequence[str] = ()
) -> LoanScores:
    """Take the scores from a column, and keep some other columns beside them."""
    for name in (*keep, score):
        table.require(name)
    names = [*dict.fromkeys([score, *keep])]

    def runs() -> Iterator[_Run]:
        for rows in table.rows(names, [score, *numeric], skip_captions=True):
            values = as_numbers(rows.column(score)).to_numpy(zero_copy_only=False)
            lacking = np.flatnonzero(~np.isfinite(values)).tolist()
            yield _Run.of(rows, values, dict.fromkeys(lacking, f"{score} is not a number"))

    return _gather(table, runs(), keep)


def score_loans(
    table: InputTable, model: Model, keep: Sequence[str], numeric: Sequence[str] = ()
) -> ScoredLoans:
    """Score the rows with a model, and keep some other columns beside them."""
    for name in keep:
        table.require(name)
    parts = []

    def runs() -> Iterator[_Run]:
        for scored in score_table(model, table, keep, numeric=numeric, skip_captions=True):
            problems = {row: str(error) for row, error in scored.errors.items()}
            run = _Run.of(scored.rows, scored.scores.score, problems)
            parts.append(scored.scores.take(run.usable()))
            yield run

    loans = _gather(table, runs(), keep)
    scores = Scores.concatenate(parts)
    return ScoredLoans(loans.score, loans.columns, loans.lines, loans.errors, scores)


def _gather(table: InputTable, runs: Iterable[_Run], keep: Sequence[str]) -> LoanScores:
    scores = []
    lines = []
    errors: list[str] = []
    columns: dict[str, list[Cells]] = {name: [] for name in keep}
    for run in runs:
        usable = run.usable()
        scores.append(run.score[usable])
        lines.append(run.rows.lines[usable])
        errors += [run.problems[row] for row in sorted(run.problems)]
        for name, parts in columns.items():
            parts.append(run.rows.column(name).filter(pa.array(usable)))
    if not any(map(len, scores)):
        first = f"; {errors[0]}" if errors else ""
        raise ScorestreamError(f"{table.path} has no row with a score{first}")
    cells = {name: pa.concat_arrays(parts) for name, parts in columns.items()}
    return LoanScores(np.concatenate(scores), cells, np.concatenate(lines), errors)


def as_text(column: "Cells | pa.ChunkedArray[pa.Scalar[pa.DataType]]") -> list[str | None]:
    """Return cells as the text that an application would carry, whatever type a file gave them."""
    return column.cast(pa.string()).to_pylist()


def group_labels(table: InputTable, id_column: str, group_column: str) -> dict[str, str]:
    """Return each id's group. Spellings that differ only in letter case are one group."""
    table.require(group_column)
    groups: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for rows in table.rows([id_column, group_column], skip_captions=True):
        if rows.faults:
            raise ScorestreamError(f"{table.path}: {rows.faults[min(rows.faults)]}")
        ids = as_text(rows.column(id_column))
        labels = as_text(rows.column(group_column))
        for line, id, label in zip(rows.lines.tolist(), ids, labels, strict=True):
            if id is None or label is None or is_missing_marker(label):
                continue
            group = spellings.setdefault(label.casefold(), label)
            if groups.setdefault(id, group) != group:
                raise ScorestreamError(
                    f"{table.path}: line {line} gives another group to an earlier {id_column}"
                )
    return groups
