"""Scoring one application many times over, each time with a few inputs changed."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorestream.errors import ScorestreamError
from scorestream.pmml.expressions import Expression, InputReference, walk
from scorestream.pmml.inputs import MISSING, VALID
from scorestream.pmml.values import Column, Mask
from scorestream.scoring.engine.formulas import Supplied
from scorestream.scoring.inputs.records import Record
from scorestream.scoring.policy.lending_policy import Evidence, LendingPolicy
from scorestream.scoring.policy.scope import OWN_CARD
from scorestream.scoring.results import APPROVE, Value

MAX_TRIALS = 100_000
_ROWS_AT_ONCE = 4096

Changes = Mapping[str, Value]


class NoExactAnswer(ScorestreamError):
    """The version has no bins to search, or too many combinations of them."""


class ApprovalCondition(NamedTuple):
    """Something besides the own card's cut-off that must hold: a rule, the offer, another card."""

    fields: frozenset[str]
    reads_score: bool


class Findings(NamedTuple):
    """What a run of trials gave, with the trials along the last axis."""

    scored: Mask
    passes: Mask
    """Whether the version's own card would approve."""
    broken: Mask
    """A line for each of `Trials.conditions`."""
    merit: Column
    """The own card's result, turned so that more is better."""
    bins: NDArray[np.int32]
    """A line for each characteristic, the own card's first."""
    states: NDArray[np.uint8]
    """A line for each input."""

    def meets(self, conditions: Sequence[int]) -> Mask:
        """Return the trials that the own card approves, and in which these conditions hold."""
        met: Mask = self.scored & self.passes & ~self.broken[list(conditions)].any(axis=0)
        return met


class Trials:
    """One application under one version."""

    def __init__(self, policy: LendingPolicy, record: Record) -> None:
        self.policy = policy
        renamed = policy.names.renamed(record)
        self.record = {item.name: renamed.get(item.name) for item in policy.inputs}
        formulas = policy.formulas
        self.conditions = [self._condition([rule.test]) for rule in formulas.rules]
        if offer := formulas.offer:
            self.conditions.append(self._condition([offer.nothing, offer.less, offer.incomplete]))
        self.conditions += [
            ApprovalCondition(self._fields_of(name), False) for name in policy.others
        ]
        scaling = policy.card.config.scaling
        gives_points = scaling.model_output in (None, "points") and scaling.bad_class is None
        self._sign = 1 if gives_points and not policy.card.high_is_bad else -1
        self._count = 0

    def run(self, trials: Sequence[Changes]) -> Findings:
        """Score the application under each set of changes."""
        self.reserve(len(trials))
        self._count += len(trials)
        parts = []
        for start in range(0, len(trials) or 1, _ROWS_AT_ONCE):
            records = [{**self.record, **each} for each in trials[start : start + _ROWS_AT_ONCE]]
            parts.append(self._findings(self.policy.read(records, self.record.keys())))
        return Findings(*(np.concatenate(pieces, axis=-1) for pieces in zip(*parts, strict=True)))

    def reserve(self, count: int) -> None:
        """Refuse to go on if this many more trials would pass the limit."""
        if self._count + count > MAX_TRIALS:
            raise NoExactAnswer(
                f"the rules and cards join so many inputs that over {MAX_TRIALS:,} combinations "
                "would have to be tried"
            )

    def required_fields(self) -> set[str]:
        """Return the inputs whose absence alone refers an application for thin data."""
        card = self.policy.card
        scores = card.score_records([self.record]).take([0] * len(card.inputs))
        scores.states = np.where(np.eye(len(card.inputs)), MISSING, VALID).astype(np.uint8)
        thin = card.thin(scores).tolist()
        return {item.name for item, refers in zip(card.inputs, thin, strict=True) if refers}

    def _findings(self, evidence: Evidence) -> Findings:
        own, *others = evidence.scores.values()
        formulas = self.policy.formulas
        scored = np.ones(len(own), bool)
        for errors in (evidence.features.errors, own.errors, *(other.errors for other in others)):
            scored[list(errors)] = False
        broken = [
            line != 0 if rule.refers_if_unknown else line == 1
            for rule, line in zip(formulas.rules, evidence.lines, strict=False)
        ]
        if formulas.offer:
            offer_lines = evidence.lines[len(formulas.rules) : formulas.condition_count]
            broken.append((offer_lines != 0).any(axis=0))
        broken += [other.outcome > APPROVE for other in others]
        bins = [scores.bins.T for scores in (own, *others) if scores.bins is not None]
        return Findings(
            scored=scored,
            passes=(own.outcome <= APPROVE) & ~evidence.thin[OWN_CARD],
            broken=np.array(broken, bool).reshape(len(broken), len(own)),
            merit=self._sign * own.raw_score,
            bins=np.concatenate(bins).astype(np.int32),
            states=self.policy.states(evidence).T,
        )

    def _condition(self, expressions: Sequence[Expression]) -> ApprovalCondition:
        leaves = [node for node in walk(expressions) if isinstance(node, InputReference)]
        outputs = self.policy.formulas.outputs
        cards = {outputs[leaf.name].card for leaf in leaves if isinstance(leaf, Supplied)}
        fields = self._spelt(leaf.name for leaf in leaves if not isinstance(leaf, Supplied))
        others = map(self._fields_of, cards - {OWN_CARD})
        return ApprovalCondition(fields.union(*others), OWN_CARD in cards)

    def _fields_of(self, card: str) -> frozenset[str]:
        return self._spelt(item.name for item in self.policy.others[card].inputs if item.used)

    def _spelt(self, names: Iterable[str]) -> frozenset[str]:
        return frozenset(self.policy.names.meaning(name) or name for name in names)
