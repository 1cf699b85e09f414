"""One PMML model with its scale, cut-offs, knock-out rules and reasons."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import numpy as np

from scorestream.errors import InvalidApplication
from scorestream.pmml.document import read_document
from scorestream.pmml.values import Column, Mask
from scorestream.scoring.config import Config
from scorestream.scoring.describing import TallyBuilder, describe
from scorestream.scoring.description import Characteristic, Description
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.one_row import RowFunction, compile_one_row
from scorestream.scoring.explanation import explain
from scorestream.scoring.inputs.arrow import Batch, find_columns, read_columns
from scorestream.scoring.inputs.records import Record
from scorestream.scoring.results import Explanation, Result, Scores, to_results
from scorestream.scoring.scorer import Scorer
from scorestream.scoring.tally import Tally


def read_model(pmml: bytes, config: Config) -> CompiledModel:
    """Return the PMML under its scale and rules, as versions of its settings' format read it."""
    with np.errstate(all="ignore"):
        return CompiledModel(read_document(pmml), config)


class Card:
    """Scores applications with one PMML model. It never changes, and threads may share it."""

    @np.errstate(all="ignore")
    def __init__(self, engine: CompiledModel, config: Config) -> None:
        """`engine` comes from `read_model`. `config` may since have gained what a sample gave."""
        self.engine = engine
        self.config = config
        self.scorer = Scorer(engine, config)
        self.inputs = engine.inputs
        self.names = engine.reader.names
        """Which input a feature's name means."""
        self.grades = engine.bands.grades
        """From the highest score down."""
        self.high_is_bad = engine.high_is_bad
        self.reason_table = self.scorer.table.entries
        self.reason_width = self.scorer.width
        self._required = [item.name for item in self.inputs if item.used]

    def score(self, features: Record) -> Result:
        """Score one application. Raises InvalidApplication if it cannot be scored."""
        return self._score_row(features) or self._score_as_batch(features)

    def score_records(
        self, records: Sequence[Record], keys: Collection[str] | None = None, outputs: bool = False
    ) -> Scores:
        """Score decoded JSON objects. `keys` is the union of their names, if it is at hand."""
        read = self.engine.reader.read
        size = self.engine.chunk_rows
        return Scores.concatenate(
            [
                self.scorer.score(read(records[start : start + size], keys), outputs)
                for start in range(0, len(records) or 1, size)
            ]
        )

    def score_batch(self, batch: Batch, outputs: bool = False) -> Scores:
        """Score Arrow columns of any type. Each field that the card uses must have one."""
        reader = self.engine.reader
        size = self.engine.chunk_rows
        positions = find_columns(reader.names, batch.schema.names, self._required)
        return Scores.concatenate(
            [
                self.scorer.score(
                    read_columns(reader, batch.slice(start, size), positions), outputs
                )
                for start in range(0, batch.num_rows or 1, size)
            ]
        )

    def explain(self, features: Record) -> Explanation:
        """Score one application and show the working. Raises InvalidApplication."""
        return explain(self.scorer, features, self._score_as_batch(features))

    def results(self, scores: Scores) -> list[Result | InvalidApplication]:
        """Return each row's result, or its error."""
        return to_results(scores, self.grades, self.reason_table)

    def thin(self, scores: Scores) -> Mask:
        """Return the rows whose data is too thin for their score to decide them."""
        if self.scorer.thin_data is None or scores.states is None:
            return np.zeros(len(scores), bool)
        return self.scorer.thin_data.holds(scores.states)

    def tally(self, scores: Scores) -> Tally:
        """Count results over the card's frozen bins."""
        return self._tally_builder.tally(scores)

    def empty_tally(self) -> Tally:
        """Return the tally of no applications."""
        return self.tally(self.score_records([]))

    def wording(self, reason_index: int, language: str | None = None) -> str | None:
        """Return an entry of `reason_table` in a language, or else in the default wording."""
        return self.scorer.table.text(reason_index, language)

    @np.errstate(all="ignore")
    def probability_at(self, scores: Column) -> Column:
        """Return the bad rate that the scale promises at each score, or NaN without a scale."""
        return self.engine.scale.probability_at(np.asarray(scores, np.float64))

    def prepare(self) -> None:
        """Do now the slow work that the first application would otherwise wait for."""
        self.empty_tally()

    @cached_property
    def description(self) -> Description:
        """The card in a modeller's terms."""
        return describe(self.scorer)

    @property
    def characteristics(self) -> tuple[Characteristic, ...]:
        """The names, bins and points by which `Scores.bins` and tallies are laid out."""
        return self.description.characteristics

    def unsent(self, feature_names: Iterable[str]) -> list[str]:
        """Return the fields that the card uses and that none of these names means."""
        sent = set(map(self.names.meaning, feature_names))
        return [name for name in self._required if name not in sent]

    def same_inputs(self, a: Record, b: Record) -> bool:
        """Whether two applications give the same value to each of the card's inputs."""
        return self.engine.reader.same_inputs(a, b)

    @cached_property
    def _tally_builder(self) -> TallyBuilder:
        return TallyBuilder(self.description, len(self.reason_table))

    @cached_property
    def _score_row(self) -> RowFunction:
        program = self.scorer.compiled.program
        return compile_one_row(self.engine.reader, program, self.grades, self.reason_table)

    def _score_as_batch(self, features: Record) -> Result:
        result = self.results(self.score_records([features]))[0]
        if isinstance(result, InvalidApplication):
            raise InvalidApplication(*result.args)
        return result
