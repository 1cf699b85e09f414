"""A version of a model, ready to score."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from scorestream.errors import InvalidApplication
from scorestream.pmml.document import read_document
from scorestream.pmml.values import Column, fold
from scorestream.scoring import frames
from scorestream.scoring.definition import Definition, to_toml
from scorestream.scoring.describing import Counter, describe
from scorestream.scoring.description import Characteristic, Description
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.explanation import explain
from scorestream.scoring.inputs.arrow import Batch, find_columns, read_columns
from scorestream.scoring.inputs.records import FieldNames, Record
from scorestream.scoring.result_json import Encoder
from scorestream.scoring.results import OUTCOMES, Explanation, Reason, Result, Scores
from scorestream.scoring.scalar.scorecard import compile_rows
from scorestream.scoring.scorer import Scorer
from scorestream.scoring.tally import Tally


class Model:
    """Scores applications. It never changes, and threads may share it."""

    @np.errstate(all="ignore")
    def __init__(self, definition: Definition, engine: CompiledModel | None = None) -> None:
        """Rebuild a stored version. `engine` spares `build` from reading the PMML twice."""
        self.definition = definition
        self.config = definition.config
        engine = engine or CompiledModel(read_document(definition.pmml), self.config)
        self.scorer = Scorer(engine, self.config)
        self.inputs = engine.inputs
        kept = {fold(name): name.strip() for name in self.config.audit.keep}
        others = [name for name in kept.values() if not engine.reader.names.meaning(name)]
        self.stored_fields = (*engine.lines, *others)
        self.grades = engine.bands.grades
        """From the highest score down."""
        self.high_is_bad = engine.high_is_bad
        self.reason_table = self.scorer.table.entries
        self.reason_width = self.scorer.width
        self.languages = tuple(self.config.languages)
        self.reference = self.config.reference.tally if self.config.reference else None
        self._engine, self._stored = engine, FieldNames(self.stored_fields)
        self._required = [item.name for item in self.inputs if item.used]
        self._encoder = Encoder(self.grades, self.reason_table)

    def __reduce__(self) -> tuple[type["Model"], tuple[Definition]]:
        return Model, (self.definition,)

    def score(self, features: Record) -> Result:
        """Score one application. Raises InvalidApplication if it cannot be scored."""
        return self._score_row(features) or self._score_as_batch(features)

    @np.errstate(all="ignore")
    def score_records(
        self, records: Sequence[Record], keys: Collection[str] | None = None, outputs: bool = False
    ) -> Scores:
        """Score decoded JSON objects. `keys` is the union of their names, if it is at hand."""
        read, size = self._engine.reader.read, self._engine.chunk_rows
        return Scores.concatenate(
            [
                self.scorer.score(read(records[start : start + size], keys), outputs)
                for start in range(0, len(records) or 1, size)
            ]
        )

    @np.errstate(all="ignore")
    def score_batch(self, batch: Batch, outputs: bool = False) -> Scores:
        """Score Arrow columns of any type. Each field that the version uses must have one."""
        reader, size = self._engine.reader, self._engine.chunk_rows
        positions = find_columns(reader.names, batch.schema.names, self._required)
        return Scores.concatenate(
            [
                self.scorer.score(
                    read_columns(reader, batch.slice(start, size), positions), outputs
                )
                for start in range(0, batch.num_rows or 1, size)
            ]
        )

    def score_frame(self, frame: Any) -> Any:
        """Score a pandas, polars or Arrow table, and return the results as the same kind."""
        scores = self.score_batch(frames.to_arrow(frame, self._engine.reader.names))
        return frames.as_same_frame_type(frame, self.to_arrow(scores))

    @np.errstate(all="ignore")
    def explain(self, features: Record) -> Explanation:
        """Score one application and show the working. Raises InvalidApplication."""
        return explain(self.scorer, features, self._score_as_batch(features))

    def results(self, scores: Scores) -> list[Result | InvalidApplication]:
        """Return each row's result, or its error."""
        grades, outcomes = (*self.grades, None), (*OUTCOMES, None)
        rows = zip(
            scores.score.tolist(),
            scores.raw_score.tolist(),
            _nullable(scores.bad_probability),
            map(grades.__getitem__, scores.grade.tolist()),
            map(outcomes.__getitem__, scores.outcome.tolist()),
            self._reasons(scores),
            strict=True,
        )
        return [scores.errors.get(row) or Result(*values) for row, values in enumerate(rows)]

    def to_arrow(self, scores: Scores) -> pa.Table:
        """Return the results as flat columns."""
        return frames.decoded(frames.to_table(scores, self.grades, self.reason_table))

    def encode(self, scores: Scores) -> pa.BinaryArray:
        """Return each row's JSON members from `score` to `reasons`, without braces."""
        return self._encoder.encode(scores)

    def tally(self, scores: Scores) -> Tally:
        """Count results over the version's frozen bins."""
        return self._counter.tally(scores)

    def empty_tally(self) -> Tally:
        """Return the tally of no applications."""
        return self.tally(self.score_records([]))

    def wording(self, reason_index: int, language: str | None = None) -> str | None:
        """Return an entry of `reason_table` in a language, or else in the default wording."""
        return self.scorer.table.text(reason_index, language)

    @np.errstate(all="ignore")
    def probability_at(self, scores: Column) -> Column:
        """Return the bad rate that the scale promises at each score, or NaN without a scale."""
        return self._engine.scale.probability_at(np.asarray(scores, np.float64))

    @cached_property
    def description(self) -> Description:
        """The version in a modeller's terms."""
        return describe(self.scorer)

    @property
    def characteristics(self) -> tuple[Characteristic, ...]:
        """The names, bins and points by which `Scores.bins` and tallies are laid out."""
        return self.description.characteristics

    def config_toml(self) -> str:
        """Return a model.toml from which `load` makes this same version, with no sample."""
        return to_toml(self.config)

    def stored_name(self, feature_name: str) -> str | None:
        """Return the stored field that a feature's name means, if any."""
        return self._stored.meaning(feature_name)

    def unsent(self, feature_names: Iterable[str]) -> list[str]:
        """Return the fields that the version uses and that none of these names means."""
        sent = set(map(self._engine.reader.names.meaning, feature_names))
        return [name for name in self._required if name not in sent]

    def same_inputs(self, a: Record, b: Record) -> bool:
        """Whether two applications give the same value to each of the version's inputs."""
        if a == b and all(type(value) is type(b[name]) for name, value in a.items()):
            return True
        try:
            a, b = map(self._engine.reader.names.renamed, (a, b))
        except InvalidApplication:
            return False
        return all(
            field.identity(a.get(field.name)) == field.identity(b.get(field.name))
            for field in self._engine.reader.fields
        )

    @cached_property
    def _counter(self) -> Counter:
        return Counter(self.description, len(self.reason_table))

    @cached_property
    def _score_row(self) -> Callable[[Record], Result | None]:
        return compile_rows(self.scorer)

    def _score_as_batch(self, features: Record) -> Result:
        result = self.results(self.score_records([features]))[0]
        if isinstance(result, InvalidApplication):
            raise InvalidApplication(*result.args)
        return result

    def _reasons(self, scores: Scores) -> list[list[Reason] | None]:
        if scores.reasons is None or scores.reason_points is None:
            return [None] * len(scores)
        table = self.reason_table
        return [
            [
                Reason(table[entry][0], table[entry][1], p)
                for entry, p in zip(entries, points, strict=True)
                if entry >= 0
            ]
            for entries, points in zip(
                scores.reasons.tolist(), _nullable(scores.reason_points), strict=True
            )
        ]


def _nullable(values: Column) -> Any:
    objects = values.astype(object)
    objects[np.isnan(values)] = None
    return objects.tolist()
