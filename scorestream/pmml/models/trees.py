"""The TreeModel element, read as a table of states that each make one test."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scorestream.pmml import xml
from scorestream.pmml.classes import class_position
from scorestream.pmml.expressions import Expression
from scorestream.pmml.predicates import (
    ORDERINGS,
    PREDICATES,
    Always,
    Predicate,
    Test,
    read_predicate,
)
from scorestream.pmml.symbols import SymbolTable
from scorestream.pmml.xml import Children, Element, refuse

BRANCHES = 3
"""A state's branches: below its threshold, at or above it, and missing."""

# JPMML gives no result when it meets a missing value under either of the last two, and nor do we.
_GIVING_UP = ("nullPrediction", "weightedConfidence", "aggregateNodes")
_STRATEGIES = ("none", "defaultChild", "lastPrediction", *_GIVING_UP)
_COUNT_NOISE = 1e-4


class State(NamedTuple):
    """A test of a column against a threshold or, with no column, a leaf."""

    column: Expression | None
    threshold: float
    branches: tuple[int, int, int]
    records: float
    """How many training records came this way. NaN if the file does not say."""
    node: int = -1
    """The tests among the children of one Node have the same number."""
    value: float = math.nan
    """A leaf's number, or its probability of the first class. NaN for no prediction."""
    vote: float = math.nan
    """1 if a leaf predicts the first class, and 0 if the second."""


class _Child(NamedTuple):
    predicate: Predicate
    inside: int
    """The state that a row enters when the predicate holds."""
    records: float


def class_labels(tree: Element) -> list[str]:
    """Return the classes that a classification tree's nodes name."""
    labels = [item.get("value") for item in tree.iter("{*}ScoreDistribution")]
    labels += [node.get("score") for node in tree.iter("{*}Node")]
    return [label for label in dict.fromkeys(labels) if label is not None]


class Tree:
    """One TreeModel's states. A branch always leads to an earlier state, or a leaf to itself.

    Stored versions count their sample by these states, so their order must never change.
    """

    def __init__(
        self, element: Element, root: Element, names: SymbolTable, classes: Sequence[str]
    ) -> None:
        self._names = names
        self._classes = classes
        self._if_missing = xml.choice(element, "missingValueStrategy", _STRATEGIES, "none")
        no_child = ("returnNullPrediction", "returnLastPrediction")
        strategy = xml.choice(element, "noTrueChildStrategy", no_child, no_child[0])
        self._keeps_last = strategy == "returnLastPrediction"
        self.states: list[State] = []
        self.has_record_counts = True
        """Whether every node has a recordCount, and each is the total of those below it."""
        self._null = self._leaf(None, 0.0)
        top = self._node(root)
        self.root = self._test(top.predicate, top.inside, self._null, self._null, len(self.states))

    def _node(self, element: Element) -> _Child:
        parts = Children(element, *PREDICATES, "Node", "ScoreDistribution")
        predicate = read_predicate(parts.one(*PREDICATES), self._names)
        nodes = parts.all("Node")
        records = _record_count(element)
        self.has_record_counts &= records >= 0
        if not nodes:
            return _Child(predicate, self._leaf(element, records), records)
        children = list(map(self._node, nodes))
        uses_own = self._keeps_last or self._if_missing == "lastPrediction"
        left_over = records - sum(child.records for child in children)
        if abs(left_over) <= _COUNT_NOISE * records:
            left_over = 0.0
        self.has_record_counts &= left_over == 0 or (left_over > 0 and uses_own)
        own = self._leaf(element, left_over) if uses_own else self._null
        unknown = None
        if self._if_missing == "lastPrediction":
            unknown = own
        elif self._if_missing in _GIVING_UP:
            unknown = self._null
        elif self._if_missing == "defaultChild":
            ids = [node.get("id") for node in nodes]
            default = element.get("defaultChild", "")
            unknown = children[ids.index(default)].inside if default in ids else self._null
        state = own if self._keeps_last else self._null
        number = len(self.states)
        for child in reversed(children):
            if_unknown = state if unknown is None else unknown
            state = self._test(child.predicate, child.inside, state, if_unknown, number)
        return _Child(predicate, state, records)

    def _test(self, predicate: Predicate, true: int, false: int, unknown: int, node: int) -> int:
        if isinstance(predicate, Always):
            return true if predicate.holds else false
        column: Expression = predicate
        threshold = 0.5
        ordering = isinstance(predicate, Test) and predicate.operator in ORDERINGS
        if isinstance(predicate, Test) and ordering and math.isfinite(predicate.values[0]):
            column = predicate.operand
            threshold = predicate.values[0]
            if predicate.operator in ("lessOrEqual", "greaterThan"):
                threshold = math.nextafter(threshold, math.inf)
            if predicate.operator.startswith("less"):
                true, false = false, true
        records = self.states[true].records + self.states[false].records
        self.states.append(State(column, threshold, (false, true, unknown), records, node))
        return len(self.states) - 1

    def _leaf(self, node: Element | None, records: float) -> int:
        """Add a leaf that gives a node's prediction, or none."""
        number = len(self.states)
        value = vote = math.nan
        if node is not None and self._classes:
            value, vote = self._classify(node)
        elif node is not None:
            value = xml.number(node, "score", math.nan)
        self.states.append(State(None, 0.0, (number, number, number), records, -1, value, vote))
        return number

    def _classify(self, node: Element) -> tuple[float, float]:
        """Return a node's probability of the first class, and its vote."""
        distribution = node.findall("{*}ScoreDistribution")
        stated = all(item.get("probability") is not None for item in distribution)
        shares = [0.0, 0.0]
        for item in distribution:
            share = xml.number(item, "probability" if stated else "recordCount")
            if share < 0:
                raise refuse(item, "a class cannot have a negative share")
            shares[class_position(self._classes, xml.text(item, "value")) or 0] += share
        total = sum(shares)
        probability = math.nan if not total else shares[0] if stated else shares[0] / total
        if (score := node.get("score")) is not None:
            return probability, float(class_position(self._classes, score) == 0)
        return probability, float(probability >= 0.5) if total else math.nan


def _record_count(node: Element) -> float:
    """It cannot change a score, so one that is no number is ignored."""
    try:
        count = float(node.get("recordCount", "nan"))
    except ValueError:
        return math.nan
    return count if math.isfinite(count) else math.nan
