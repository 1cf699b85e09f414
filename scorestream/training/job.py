"""From a table and the options to loans, with every name that the options use resolved."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from scorestream.errors import ScorestreamError
from scorestream.training.data.columns import Loans, Numbers
from scorestream.training.data.reading import Source, open_source, read_columns
from scorestream.training.data.target import Classes, find_classes, to_loans
from scorestream.training.notes import Notes
from scorestream.training.options import BinRule, Options, parsed
from scorestream.training.regression.constraints import Constraint, read_constraints

_MOST_FEATURES = 1000


@dataclass(frozen=True)
class Job:
    """What to fit. Every column is named as the training table spells it."""

    options: Options
    loans: Loans
    classes: Classes | None
    rules: dict[str, BinRule]
    constraints: dict[str, list[Constraint]]
    notes: Notes

    @property
    def needed(self) -> set[str]:
        """The variables that cannot be dropped for adding too little."""
        return {*self.options.force, *self.constraints}

    @property
    def named(self) -> set[str]:
        return {*self.needed, *self.options.features, *self.rules}


def prepare(data: Any, options: Options) -> Job:
    given = parsed(options.bins, dict[str, Any], "--bins")
    rules = {name: parsed(rule, BinRule, f"Bins of {name}") for name, rule in given.items()}
    listed = read_constraints(options.constraints)
    source = open_source(data, [options.target])
    options = _resolved(options, source)
    features = _features(options, source)
    rules = {source.require(name): rule for name, rule in rules.items()}
    constraints: dict[str, list[Constraint]] = {}
    for constraint in listed:
        constraints.setdefault(source.require(constraint.name), []).append(constraint)
    for name in (*options.force, *constraints):
        if name not in features:
            raise ScorestreamError(
                f"{name} is forced or constrained, but is not among the features"
            )
    numeric = {n: True for n, rule in rules.items() if rule.cuts is not None or rule.special}
    for name, rule in rules.items():
        if any(not isinstance(value, float) for group in rule.groups or () for value in group):
            numeric[name] = False
    if options.weight is not None:
        numeric[options.weight] = True
    notes = Notes()
    columns = read_columns(source, [*features, *_roles(options)], numeric)
    classes = find_classes(columns[options.target], options, notes)
    loans = to_loans(columns, options, classes, notes, "training")
    return Job(options, loans, classes, rules, constraints, notes)


def read_test(data: Any, job: Job, names: Iterable[str]) -> Loans:
    """Read these variables of the test loans, each as the kind that it was in training."""
    options, source = job.options, open_source(data, [job.options.target])
    numeric = {name: isinstance(job.loans.columns[name], Numbers) for name in names}
    wanted = [*numeric, *_roles(options)]
    if options.weight is not None:
        numeric[options.weight] = True
    if job.classes is None:
        numeric[options.target] = True
    return to_loans(read_columns(source, wanted, numeric), options, job.classes, job.notes, "test")


def _roles(options: Options) -> list[str]:
    return [options.target] if options.weight is None else [options.target, options.weight]


def _resolved(options: Options, source: Source) -> Options:
    def each(names: Iterable[str]) -> list[str]:
        return list(
            dict.fromkeys(map(source.require, [names] if isinstance(names, str) else names))
        )

    return replace(
        options,
        target=source.require(options.target),
        weight=None if options.weight is None else source.require(options.weight),
        features=each(options.features),
        exclude=each(options.exclude),
        force=each(options.force),
    )


def _features(options: Options, source: Source) -> list[str]:
    roles = _roles(options)
    if options.weight == options.target or set(roles) & set(options.features):
        raise ScorestreamError("The target, the weight and the features must be different columns")
    offered = [*options.features, *options.force] if options.features else source.columns
    features = [name for name in dict.fromkeys(offered) if name not in (*roles, *options.exclude)]
    if not features:
        raise ScorestreamError(f"{source.path} has no column left to train on")
    if len(features) > _MOST_FEATURES:
        raise ScorestreamError(
            f"{len(features):,} columns are more than the {_MOST_FEATURES:,} that can be trained "
            "on; choose among them with --features"
        )
    return features
