"""A version of a model, ready to score."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.pmml.values import Column, fold
from scorestream.scoring import frames
from scorestream.scoring.card import Card, read_model
from scorestream.scoring.config import to_toml
from scorestream.scoring.definition import Definition
from scorestream.scoring.description import Characteristic, Description
from scorestream.scoring.details import restore_cards, restore_offers, to_details
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.inputs.arrow import Batch
from scorestream.scoring.inputs.records import FieldNames, Record
from scorestream.scoring.result_json import ResultEncoder
from scorestream.scoring.results import Explanation, Result, Scores
from scorestream.scoring.tally import Tally


class _Rows(list[bytes]):
    """A list that also answers as the Arrow array which its callers still expect."""

    def to_numpy(self, zero_copy_only: bool = False) -> Any:
        return np.array(self, object)

    def to_pylist(self) -> list[bytes]:
        return list(self)


class Model:
    """Scores applications. It never changes, and threads may share it."""

    def __init__(self, definition: Definition, engine: CompiledModel | None = None) -> None:
        """Rebuild a stored version. `engine` spares `build` from reading the PMML twice."""
        self.definition = definition
        self.config = config = definition.config
        if config.values or config.offer or any(rule.when for rule in config.policy.rules):
            raise ScorestreamError("model.toml: formulas and offers are not implemented")
        engine = engine or read_model(definition.pmml, config, config.format)
        self.card = Card(engine, config)
        """The version's own PMML, with its scale, cut-offs and reasons."""
        self.cards = {name: Model(card) for name, card in definition.cards.items()}
        """The other cards of the same decision, by name."""
        self.scorer = self.card.scorer
        self.inputs = self.card.inputs
        kept = {fold(name): name.strip() for name in config.audit.keep}
        others = [name for name in kept.values() if not self.card.names.meaning(name)]
        self.stored_fields = (*(item.name for item in self.inputs), *others)
        self.grades = self.card.grades
        """From the highest score down."""
        self.high_is_bad = self.card.high_is_bad
        self.reason_table = self.card.reason_table
        self.reason_width = self.card.reason_width
        self.languages = tuple(config.languages)
        self.reference = config.reference.tally if config.reference else None
        self._stored = FieldNames(self.stored_fields)
        self._encoder = ResultEncoder(self.grades, self.reason_table)

    def __reduce__(self) -> tuple[type["Model"], tuple[Definition]]:
        return Model, (self.definition,)

    def prepare(self) -> None:
        """Do now the slow work that the first application would otherwise wait for."""
        self.card.prepare()

    def score(self, features: Record) -> Result:
        """Score one application. Raises InvalidApplication if it cannot be scored."""
        return self.card.score(features)

    def score_records(
        self, records: Sequence[Record], keys: Collection[str] | None = None, outputs: bool = False
    ) -> Scores:
        """Score decoded JSON objects. `keys` is the union of their names, if it is at hand."""
        return self.card.score_records(records, keys, outputs)

    def score_batch(self, batch: Batch, outputs: bool = False) -> Scores:
        """Score Arrow columns of any type. Each field that the version uses must have one."""
        return self.card.score_batch(batch, outputs)

    def score_frame(self, frame: Any) -> Any:
        """Score a pandas, polars or Arrow table, and return the results as the same kind."""
        scores = self.score_batch(frames.to_arrow(frame, self.card.names))
        return frames.as_same_frame_type(frame, self.to_arrow(scores))

    def explain(self, features: Record) -> Explanation:
        """Score one application and show the working. Raises InvalidApplication."""
        return self.card.explain(features)

    def results(self, scores: Scores) -> list[Result | InvalidApplication]:
        """Return each row's result, or its error."""
        return self.card.results(scores)

    def to_arrow(self, scores: Scores) -> pa.Table:
        """Return the results as flat columns."""
        return frames.decoded(frames.to_table(scores, self.grades, self.reason_table))

    def encode(self, scores: Scores) -> _Rows:
        """Return each row's JSON members from `score` on, without braces."""
        rows = self._encoder.encode(scores)
        if details := to_details(scores):
            rows = [b"%b,%b" % (row, more[1:-1]) for row, more in zip(rows, details, strict=True)]
        return _Rows(rows)

    def details(self, scores: Scores) -> list[bytes] | None:
        """Return each row's `offer` and `cards` as a JSON object, if the version has either."""
        return to_details(scores)

    def with_details(self, scores: Scores, details: Sequence[bytes | str | None]) -> Scores:
        """Return stored scores with their `details` put back, so that they encode as they did."""
        if not (self.config.offer or self.cards):
            return scores
        offer = restore_offers(details) if self.config.offer else None
        cards = restore_cards(details, list(self.cards)) if self.cards else None
        return replace(scores, offer=offer, cards=cards)

    def tally(self, scores: Scores) -> Tally:
        """Count results over the version's frozen bins."""
        return self.card.tally(scores)

    def empty_tally(self) -> Tally:
        """Return the tally of no applications."""
        return self.tally(self.score_records([]))

    def wording(self, reason_index: int, language: str | None = None) -> str | None:
        """Return an entry of `reason_table` in a language, or else in the default wording."""
        return self.card.wording(reason_index, language)

    def translation(self, reason_index: int, language: str) -> str | None:
        """Return an entry of `reason_table` in a language, or None if the version lacks it."""
        return self.card.scorer.table.translation(reason_index, language)

    def probability_at(self, scores: Column) -> Column:
        """Return the bad rate that the scale promises at each score, or NaN without a scale."""
        return self.card.probability_at(scores)

    @property
    def description(self) -> Description:
        """The version's own card in a modeller's terms."""
        return self.card.description

    @property
    def characteristics(self) -> tuple[Characteristic, ...]:
        """The names, bins and points by which `Scores.bins` and tallies are laid out."""
        return self.description.characteristics

    def config_toml(self) -> str:
        """Return a model.toml from which `load` makes this same version, with no sample."""
        return to_toml(self.config)

    def files(self) -> dict[str, bytes]:
        """Return the files from which `load` makes this same version, by relative path."""
        files = {"model.pmml": self.definition.pmml, "model.toml": self.config_toml().encode()}
        for name, card in self.cards.items():
            files |= {f"{name}/{path}": content for path, content in card.files().items()}
        return files

    def stored_name(self, feature_name: str) -> str | None:
        """Return the stored field that a feature's name means, if any."""
        return self._stored.meaning(feature_name)

    def unsent(self, feature_names: Iterable[str]) -> list[str]:
        """Return the fields that the version uses and that none of these names means."""
        return self.card.unsent(feature_names)

    def same_inputs(self, a: Record, b: Record) -> bool:
        """Whether two applications give the same value to each of the version's inputs."""
        return self.card.same_inputs(a, b)
