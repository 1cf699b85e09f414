"""Finding the fewest inputs to change, and among those the fewest bins to move.

Most inputs are free: each adds its points on its own, so their best combinations follow from
their gains. The rest are linked to others, by a segment, a characteristic, a rule or another card,
and their combinations are tried one by one. A condition links its inputs only once an answer has
broken it, since an answer that is smallest without a condition, and meets it, is smallest with it.
All this takes it that a better score never turns an approval into anything else.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from functools import reduce
from itertools import combinations, compress, product

import numpy as np

from scorestream.pmml.inputs import MISSING, VALID, InputField
from scorestream.pmml.models.base import Predictor
from scorestream.pmml.models.segmentation import Segmentation
from scorestream.pmml.values import NUMERIC, fold, to_value
from scorestream.scoring.approval.choices import ChangeableField, NumberLine, find_choices
from scorestream.scoring.approval.fronts import Plan, front, strongest
from scorestream.scoring.approval.trials import NoExactAnswer, Trials
from scorestream.scoring.card import Card
from scorestream.scoring.config import Fields
from scorestream.scoring.inputs.records import Record
from scorestream.scoring.policy.lending_policy import LendingPolicy, card_of
from scorestream.scoring.protected import protected_ground
from scorestream.scoring.results import Change, Value, plain_numbers

# Past this many combinations, a second answer that changes as many inputs is not looked for.
_MOST_TIES = 2000

Options = list[list[Plan]]
"""For each free input, the plans that it allows."""


def smallest_change(policy: LendingPolicy, record: Record) -> list[Change] | None:
    """Return the changes after which the application is approved, or None if none would do."""
    if not policy.card.description.kind.endswith("scorecard"):
        raise NoExactAnswer("the model is not a scorecard, so it has no bins to search")
    search = _Search(Trials(policy, record))
    plan = search.smallest_plan()
    if plan is None:
        return None
    changes = search.tightened(dict(plan.changes))
    return [
        Change(name, _plain(changes[name]), field.current)
        for name, field in search.fields.items()
        if name in changes
    ]


class _Search:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._as_it_is = trials.run([{}])
        self._linked = _linked_by_card(trials.policy.card)
        states = self._as_it_is.states[:, 0].tolist()
        self._missing = set(compress(trials.record, (state == MISSING for state in states)))
        self.fields = _changeable_fields(trials, self._linked, self._missing)
        self._required = self._missing & trials.required_fields() if self._missing else set()
        self._single: dict[str, list[int]] = {name: [] for name in trials.record}
        """By input, the conditions that depend on nothing else."""
        for number, condition in enumerate(trials.conditions):
            if len(condition.fields) == 1 and not condition.reads_score:
                self._single[min(condition.fields)].append(number)
        self._active = [number for numbers in self._single.values() for number in numbers]
        self._plans = {
            name: [
                Plan(((name, value),), steps, filled=name in self._missing)
                for value, steps in choices
            ]
            for name, choices in find_choices(trials, list(self.fields.values())).items()
        }

    def smallest_plan(self) -> Plan | None:
        """Return the smallest plan that meets every condition."""
        while (plan := self._smallest_under_active()) is not None:
            broken = np.flatnonzero(self._trials.run([dict(plan.changes)]).broken[:, 0]).tolist()
            if not broken:
                return plan
            self._active += broken
            self._linked.update(*(self._trials.conditions[number].fields for number in broken))
        return None

    def tightened(self, changes: dict[str, Value]) -> dict[str, Value]:
        """Return the changes with each linked number as near the applicant's as still passes."""
        everything = range(len(self._trials.conditions))
        for name in changes:
            if name not in self._linked or self.fields[name].type not in NUMERIC:
                continue
            line = NumberLine(self.fields[name])
            position = list(self._trials.record).index(name)
            failing = line.start
            while values := line.between(failing, float(changes[name])):
                found = self._trials.run([changes | {name: value} for value in values])
                approved = found.meets(everything) & (found.states[position] == VALID)
                for value, is_approved in zip(values, approved.tolist(), strict=True):
                    if is_approved and value not in self.fields[name].special_codes:
                        changes[name] = value
                        break
                    failing = value
        return changes

    def _smallest_under_active(self) -> Plan | None:
        linked = [name for name in self.fields if name in self._linked]
        best: Plan | None = None
        for count in range(len(linked) + 1):
            if best and count > len(best.changes):
                break
            groups = []
            total = 0
            for names in combinations(linked, count):
                groups.append([self._plans[name] for name in names])
                total += max(1, math.prod(map(len, groups[-1])))
                if best and count == len(best.changes) and total > _MOST_TIES:
                    return best
                self._trials.reserve(total)
            contexts = [
                reduce(Plan.joined, plans, Plan()) for group in groups for plans in product(*group)
            ]
            for segment in self._by_segment(contexts):
                most = len(best.changes) if best else len(self.fields)
                plan = self._completed(segment, most - count)
                if plan is not None and (best is None or plan.size < best.size):
                    best = plan
        return best

    def _by_segment(self, contexts: list[Plan]) -> list[list[Plan]]:
        """Group changes of linked inputs by the segment to which they lead."""
        found = self._trials.run([dict(plan.changes) for plan in contexts])
        own = len(self._trials.policy.card.characteristics)
        segments: dict[bytes, list[Plan]] = {}
        for plan, used in compress(
            zip(contexts, found.bins[:own].T >= 0, strict=True), found.scored
        ):
            segments.setdefault(used.tobytes(), []).append(plan)
        return list(segments.values())

    def _completed(self, contexts: list[Plan], most: int) -> Plan | None:
        """Return the smallest plan that adds at most this many free inputs to one of these."""
        options = self._free_options(contexts[0])
        best = [plan for plan in strongest(options) if len(plan.changes) <= most]
        if not best:
            return None
        # Each context gets the most help that there is first, which rules out nearly all of them.
        utmost = {plan.filled: plan for plan in sorted(best, key=lambda plan: plan.gain)}
        contexts = [context for context, _ in self._passing(contexts, list(utmost.values()))]
        passing = self._passing(list(dict.fromkeys(contexts)), best)
        if not passing:
            return None
        count = min(len(plan.changes) for _, plan in passing)
        passing = [pair for pair in passing if len(pair[1].changes) == count]
        contexts = sorted({context: None for context, _ in passing}, key=lambda plan: plan.steps)
        nearer = front(options, count)
        passing += self._passing(contexts[: _MOST_TIES // len(nearer) + 1], nearer)
        return min((context.joined(plan) for context, plan in passing), key=lambda plan: plan.size)

    def _passing(self, contexts: list[Plan], plans: list[Plan]) -> list[tuple[Plan, Plan]]:
        self._trials.reserve(len(contexts) * len(plans))
        pairs = list(product(contexts, plans))
        found = self._trials.run([dict(context.changes + plan.changes) for context, plan in pairs])
        return list(compress(pairs, found.meets(self._active)))

    def _free_options(self, context: Plan) -> Options:
        """Return each free input's plans with their gains, without those that break a rule."""
        free = [name for name in self.fields if name not in self._linked]
        plans = [Plan(), *(plan for name in free for plan in self._plans[name])]
        found = self._trials.run([dict(context.changes + plan.changes) for plan in plans])
        gains = (found.merit - found.merit[0]).tolist()
        options: Options = []
        row = 1
        for name in free:
            allowed = (found.scored & ~found.broken[self._single[name]].any(axis=0)).tolist()
            options.append([Plan()] if allowed[0] and name not in self._required else [])
            for plan in self._plans[name]:
                is_forced = not options[-1] or bool(options[-1][0].changes)
                if allowed[row] and (gains[row] > 0 or plan.filled or is_forced):
                    options[-1].append(plan._replace(gain=gains[row]))
                row += 1
        return options


def _linked_by_card(card: Card) -> set[str]:
    """Return the inputs that do not simply add the points of their own bins."""
    linked = set(_segment_fields(card.engine.document.model))
    for each in card.characteristics:
        if len(each.fields) > 1 or any(item.points is None for item in each.bins):
            linked.update(each.fields)
    return linked


def _segment_fields(model: Predictor) -> Iterator[str]:
    for segment in model.segments if isinstance(model, Segmentation) else ():
        yield from segment.predicate.inputs
        yield from _segment_fields(segment.model)


def _changeable_fields(
    trials: Trials, linked: Collection[str], missing: Collection[str]
) -> dict[str, ChangeableField]:
    """Return the inputs that are in use, and are neither protected, nor age, nor fixed."""
    policy = trials.policy
    cards = [policy.card, *map(card_of, policy.others.values())]
    declared = reduce(Fields.joined, (card.config.fields for card in cards))
    fixed = set(map(fold, declared.fixed))
    special_codes = {fold(name): codes for name, codes in declared.special_codes.items()}
    types = _types(policy)
    is_segmented = policy.card.description.kind != "scorecard"
    shared = {
        name for c in trials.conditions if len(c.fields) > 1 or c.reads_score for name in c.fields
    }
    fields = {}
    for item in policy.inputs:
        name = item.name
        if item.used and fold(name) not in fixed and protected_ground(name, declared) is None:
            current = None if name in missing else _current(trials.record[name], types[name])
            is_joined = is_segmented or name in linked or name in shared
            codes = special_codes.get(fold(name), ())
            fields[name] = ChangeableField(item, types[name], current, codes, is_joined)
    return fields


def _types(policy: LendingPolicy) -> Mapping[str, str]:
    """Return each input's PMML type. A field whose presence alone is tested is text."""
    fields: list[InputField] = []
    for scorer in (policy, *policy.others.values()):
        fields += card_of(scorer).engine.reader.fields
    for scorer in (policy, *policy.others.values()):
        fields += scorer.formulas.fields if isinstance(scorer, LendingPolicy) else ()
    fields.sort(key=lambda field: field.type == "string")
    return {policy.names.meaning(field.name) or "": field.type for field in reversed(fields)}


def _current(received: object, data_type: str) -> Value | None:
    value = to_value(received, "double" if data_type in NUMERIC else data_type)
    if value is None:
        return None
    return bool(value) if data_type == "boolean" else _plain(value)


def _plain(value: Value) -> Value:
    return plain_numbers([value])[0] if isinstance(value, float) else value
