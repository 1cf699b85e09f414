"""Reading what reports need from a table: scores, good and bad outcomes, and group labels."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from scorestream.errors import ScorestreamError
from scorestream.reports.statistics.discrimination import Floats
from scorestream.tables import Rows, Table, as_numbers

if TYPE_CHECKING:
    from scorestream.scoring import Model

_UNKNOWN = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?", "-", "."})
# More values than this are no outcomes but applicants' data, which no message may list.
_MOST_OUTCOMES = 12
_LARGEST_SCORE = 1e15


@dataclass(frozen=True)
class Outcomes:
    """For each row 1 if it is bad, 0 if good, or NaN. `good_values` are those counted as good."""

    bad: Floats
    good_values: list[str]


@dataclass(frozen=True)
class ScoredLoans:
    """Scores, with NaN for each row that `errors` tells of, and the outcome column as it is."""

    scores: Floats
    target: "pa.Array[Any]"
    errors: list[str]


def _label(value: object) -> str:
    """Return a value as it is compared, so that `Bad` is `bad` and `1.0` is `1`."""
    text = "" if value is None else str(value).strip().casefold()
    with suppress(ValueError):
        return f"{float(text.replace(',', '.')):.15g}"
    return text


def to_outcomes(
    column: "pa.Array[Any]", name: str, bad: Sequence[str], good: Sequence[str]
) -> Outcomes:
    """Tell bads from goods. Unless `good` names some, every other known value is good."""
    coded = column.cast(pa.string()).fill_null("").dictionary_encode()
    labels = [_label(value) for value in coded.dictionary.to_pylist()]
    present = set(labels) - _UNKNOWN
    bads, goods = set(map(_label, bad)), set(map(_label, good))
    if pa.types.is_boolean(column.type):
        words = {"1": "true", "0": "false"}
        bads, goods = ({words.get(value, value) for value in side} for side in (bads, goods))
    if len(present) > _MOST_OUTCOMES:
        raise ScorestreamError(f"{name} has {len(present):,} different values, so it is no outcome")
    if bads & goods:
        raise ScorestreamError("a value cannot be both --bad and --good")
    if not present & (bads | goods):
        has = f"it has {', '.join(sorted(present))}" if present else "it is empty"
        raise ScorestreamError(f"{name} is never {' or '.join([*bad, *good])}; {has}")
    goods = goods & present if goods else present - bads
    meanings = [1.0 if label in bads else 0.0 if label in goods else math.nan for label in labels]
    return Outcomes(np.array(meanings)[coded.indices.to_numpy()], sorted(goods))


def scored_loans(table: Table, target: str, score: "str | Model") -> ScoredLoans:
    """Take the scores from the named column, or from a model."""
    table.require(target)
    runs = (
        _from_column(table, target, score)
        if isinstance(score, str)
        else _from_model(table, target, score)
    )
    scores, targets, errors = [], [], []
    for rows, values, problems in runs:
        absurd = np.flatnonzero(np.abs(values) > _LARGEST_SCORE).tolist()
        problems = dict.fromkeys(absurd, f"the score is beyond {_LARGEST_SCORE:.0e}") | problems
        values[list(problems)] = np.nan
        readable = np.ones(len(rows), bool)
        readable[list(rows.faults)] = False
        scores.append(values[readable])
        targets.append(rows.column(target).filter(pa.array(readable)))
        errors += [
            problem if row in rows.faults else f"line {rows.lines[row]}: {problem}"
            for row, problem in sorted(problems.items())
        ]
    if not any(np.isfinite(part).any() for part in scores):
        raise ScorestreamError(f"{table.path} has no row with a score" + _first(errors))
    return ScoredLoans(np.concatenate(scores), pa.concat_arrays(targets), errors)


def _first(errors: list[str]) -> str:
    return f"; {errors[0]}" if errors else ""


_Runs = Iterator[tuple[Rows, Floats, dict[int, str]]]


def _from_column(table: Table, target: str, score: str) -> _Runs:
    table.require(score)
    for rows in table.rows([score, target], numeric=[score]):
        values = as_numbers(rows.column(score)).to_numpy(zero_copy_only=False, writable=True)
        lacking = np.flatnonzero(~np.isfinite(values)).tolist()
        problems = dict.fromkeys(lacking, f"{score} is not a number")
        yield rows, values, problems | {row: str(fault) for row, fault in rows.faults.items()}


def _from_model(table: Table, target: str, model: "Model") -> _Runs:
    from scorestream.scoring.files import score_table

    for scored in score_table(model, table, [target]):
        problems = {row: str(error) for row, error in scored.errors.items()}
        yield scored.rows, scored.scores.score.copy(), problems


def as_ids(column: "pa.Array[Any] | pa.ChunkedArray[Any]") -> list[str | None]:
    """Return ids as the text that an application would carry, whatever type a file gave them."""
    return column.cast(pa.string()).to_pylist()


def group_labels(table: Table, id_column: str, group_column: str) -> dict[str, str]:
    """Return each id's group. Spellings that differ only in letter case are one group."""
    table.require(group_column)
    groups: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for rows in table.rows([id_column, group_column]):
        if rows.faults:
            raise ScorestreamError(f"{table.path}: {rows.faults[min(rows.faults)]}")
        ids, labels = as_ids(rows.column(id_column)), as_ids(rows.column(group_column))
        for line, id, label in zip(rows.lines.tolist(), ids, labels, strict=True):
            if id is None or label is None or label.casefold() in _UNKNOWN:
                continue
            group = spellings.setdefault(label.casefold(), label)
            if groups.setdefault(id, group) != group:
                raise ScorestreamError(
                    f"{table.path}: line {line} gives another group to an earlier {id_column}"
                )
    return groups
