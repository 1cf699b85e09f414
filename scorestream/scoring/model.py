"""A version of a model, ready to score."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import pyarrow as pa

from scorestream.errors import InvalidApplication
from scorestream.joining import Form, Piece, join_rows
from scorestream.pmml.values import Column, fold
from scorestream.scoring import frames
from scorestream.scoring.approval.search import smallest_change
from scorestream.scoring.approval.trials import NoExactAnswer
from scorestream.scoring.card import Card
from scorestream.scoring.config import to_toml
from scorestream.scoring.definition import Definition
from scorestream.scoring.description import Characteristic, Description
from scorestream.scoring.details import restore_cards, restore_offers, to_details
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.inputs.arrow import Batch
from scorestream.scoring.inputs.records import FieldNames, Record
from scorestream.scoring.policy.assembly import (
    assemble,
    check_card_names,
    policy_formulas,
    read_card,
)
from scorestream.scoring.policy.explanation import explain
from scorestream.scoring.policy.lending_policy import LendingPolicy, card_of, wordings_of
from scorestream.scoring.result_json import ResultEncoder
from scorestream.scoring.results import Change, Explanation, Result, Scores
from scorestream.scoring.tally import Tally


class Model:
    """Scores applications. It never changes, and threads may share it."""

    def __init__(
        self,
        definition: Definition,
        engine: CompiledModel | None = None,
        cards: "Mapping[str, Model] | None" = None,
    ) -> None:
        """Rebuild a stored version. `engine` and `cards` spare `build` from reading it twice."""
        self.definition = definition
        self.config = config = definition.config
        check_card_names(config)
        if cards is None:
            cards = {name: Model(card) for name, card in definition.cards.items()}
        self.cards = dict(sorted(cards.items()))
        """The other cards of the same decision, by name."""
        others = {name: card._decider for name, card in self.cards.items()}
        engine = engine or read_card(definition.pmml, config)
        self._decider: Card | LendingPolicy = assemble(definition.pmml, config, engine, others)
        self.card = card_of(self._decider)
        """The version's own PMML, with its scale, cut-offs and reasons."""
        self.policy = self._decider if isinstance(self._decider, LendingPolicy) else None
        """What lies above the card, if the version has formulas, other cards or an offer."""
        self.plain = self.policy is None
        """Whether the version is just its card."""
        self.scorer = self.card.scorer
        """The compiled parts of that card, for code that exports or examines them."""
        self.inputs = self._decider.inputs
        self.names = self._decider.names
        """Which input a feature's name means."""
        kept = {fold(name): name.strip() for name in config.audit.keep}
        unused = [name for name in kept.values() if not self.names.meaning(name)]
        self.stored_fields = (*(item.name for item in self.inputs), *unused)
        self.grades = self.card.grades
        """From the highest score down."""
        self.high_is_bad = self.card.high_is_bad
        self.reason_table = self._decider.reason_table
        self.reason_width = self._decider.reason_width
        self.languages = tuple(config.languages)
        self.reference = config.reference.tally if config.reference else None
        self._stored = FieldNames(self.stored_fields)
        self._encoder = ResultEncoder(self.grades, self.reason_table)
        # One call fewer is a measurable share of the time that one application takes.
        self.score = self._decider.score  # type: ignore[method-assign]

    def __reduce__(self) -> tuple[type["Model"], tuple[Definition]]:
        return Model, (self.definition,)

    def prepare(self) -> None:
        """Do now the slow work that the first application would otherwise wait for."""
        self._decider.prepare()
        self.encode(self.score_records([]))

    def score(self, features: Record) -> Result:
        """Score one application. Raises InvalidApplication if it cannot be scored."""
        return self._decider.score(features)

    def score_records(
        self, records: Sequence[Record], keys: Collection[str] | None = None, outputs: bool = False
    ) -> Scores:
        """Score decoded JSON objects. `keys` is the union of their names, if it is at hand."""
        return self._decider.score_records(records, keys, outputs)

    def score_batch(self, batch: Batch, outputs: bool = False) -> Scores:
        """Score Arrow columns of any type. Each field that the version uses must have one."""
        return self._decider.score_batch(batch, outputs)

    def score_frame(self, frame: frames.Frame) -> frames.Frame:
        """Score a pandas, polars or Arrow table, and return the results as the same kind."""
        scores = self.score_batch(frames.to_arrow(frame, self.names))
        return frames.as_same_frame_type(frame, self.to_arrow(scores))

    def explain(self, features: Record) -> Explanation:
        """Score one application and show the working. Raises InvalidApplication."""
        return explain(self._decider, features)

    def to_approve(self, features: Record) -> list[Change] | None:
        """Return the smallest change of inputs that this version would approve.

        The list is empty for an approval, and None means that no change would do. Age, protected
        and fixed fields are never changed, and no value is made missing. Raises InvalidApplication,
        or NoExactAnswer for a model that is not a scorecard.
        """
        if self.score(features).outcome in (None, "approve"):
            return []
        changes = smallest_change(self.as_policy, features)
        if changes is not None:
            changed = {**self.names.renamed(features), **{c.field: c.value for c in changes}}
            if self.score(changed).outcome != "approve":
                raise NoExactAnswer("the change that the bins gave is not approved when scored")
        return changes

    def results(self, scores: Scores) -> list[Result | InvalidApplication]:
        """Return each row's result, or its error."""
        return self._decider.results(scores)

    def to_arrow(self, scores: Scores) -> pa.Table:
        """Return the results as flat columns."""
        return frames.decoded(self.to_table(scores))

    def to_table(self, scores: Scores, only: Collection[str] | None = None) -> pa.Table:
        """Return the columns of `to_arrow` with text dictionary-encoded, for writing a file.

        Given `only`, the columns that it does not name are left out.
        """
        terms = self.policy.formulas.terms if self.policy else {}
        types = {name: term.type for name, term in terms.items()}
        return frames.to_table(scores, self.grades, self.reason_table, types, only)

    def encode(self, scores: Scores) -> list[bytes]:
        """Return each row's JSON members from `score` on, without braces."""
        return join_rows(len(scores), self.json_pieces(scores))

    def json_pieces(self, scores: Scores) -> list[Piece]:
        """Return what `encode` joins, for a caller that has more to put around it."""
        pieces = self._encoder.pieces(scores)
        if details := to_details(scores):
            pieces += [(Form.TEXT, b","), (Form.TEXT, [each[1:-1] for each in details])]
        return pieces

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
        return self._decider.tally(scores)

    def empty_tally(self) -> Tally:
        """Return the tally of no applications."""
        return self.tally(self.score_records([]))

    def wording(self, reason_index: int, language: str | None = None) -> str | None:
        """Return an entry of `reason_table` in a language, or else in the default wording."""
        return wordings_of(self._decider).text(reason_index, language)

    def translation(self, reason_index: int, language: str) -> str | None:
        """Return an entry of `reason_table` in a language, or None if the version lacks it."""
        return wordings_of(self._decider).translation(reason_index, language)

    def probability_at(self, scores: Column) -> Column:
        """Return the bad rate that the scale promises at each score, or NaN without a scale."""
        return self.card.probability_at(scores)

    @cached_property
    def as_policy(self) -> LendingPolicy:
        """The version as a policy even if it is plain, for looking at its rules one by one."""
        if self.policy:
            return self.policy
        formulas = policy_formulas(self.definition.pmml, self.config, self.card, {})
        return LendingPolicy(self.card, {}, formulas, self.config)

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
        return self._decider.unsent(feature_names)

    def same_inputs(self, a: Record, b: Record) -> bool:
        """Whether two applications give the same value to each of the version's inputs."""
        return self._decider.same_inputs(a, b)
