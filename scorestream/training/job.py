"""From a table and the options to loans, with every name that the options use resolved."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from scorestream.errors import ScorestreamError
from scorestream.tables.labels import TargetLabels
from scorestream.training.binning.rules import EVEN_CUTS
from scorestream.training.data.columns import CategoryColumn, Column, NumberColumn, PastLoans
from scorestream.training.data.provenance import Provenance, file_digest, provenance
from scorestream.training.data.reading import (
    Data,
    Source,
    markers_as_missing,
    open_source,
    read_columns,
)
from scorestream.training.data.target import find_labels, to_loans
from scorestream.training.notes import Notes
from scorestream.training.options import BinRule, Options, parsed
from scorestream.training.regression.constraints import Constraint, read_constraints

_MOST_FEATURES = 1000


@dataclass(frozen=True)
class TrainingJob:
    """What to fit. Every column is named as the training table spells it."""

    options: Options
    loans: PastLoans
    labels: TargetLabels | None
    """None if the target is a quantity."""
    rules: dict[str, BinRule]
    constraints: dict[str, list[Constraint]]
    notes: Notes
    tables: list[Provenance]
    """Each table that has been read."""
    source: Source
    """The training table."""

    @property
    def needed(self) -> set[str]:
        """The variables that cannot be dropped for adding too little."""
        return {*self.options.force, *self.constraints}

    @property
    def named(self) -> set[str]:
        """The variables that an option asks for by name."""
        return {*self.needed, *self.options.features, *self.rules}


def prepare(data: Data, options: Options) -> TrainingJob:
    """Read the training table, once the options are known to make sense for it."""
    given = parsed(options.bins, dict[str, object], "--bins")
    rules = {name: parsed(rule, BinRule, f"Bins of {name}") for name, rule in given.items()}
    listed = read_constraints(options.constraints)
    source = open_source(data, [options.target])
    options = _resolved(options, source)
    features = _features(options, source)
    rules = {source.require(name): rule for name, rule in rules.items()}
    constraints: dict[str, list[Constraint]] = {}
    for constraint in [*listed, *_direction_constraints(rules, options, features)]:
        constraints.setdefault(source.require(constraint.name), []).append(constraint)
    _check_needed({*options.force, *constraints}, features, options.max_variables)
    notes = Notes()
    numeric = _kinds(rules) | ({} if options.weight is None else {options.weight: True})
    columns, table = _read(source, [*features, *_roles(options)], numeric, "training")
    columns |= _without_markers({name: columns[name] for name in features}, rules, notes)
    labels = find_labels(columns[options.target], options, notes)
    loans = to_loans(columns, options, labels, notes, "training")
    if options.weight is not None and options.weight_kind == "sampling":
        notes.tell(
            f"{options.weight} is taken as sampling weights, worth {loans.evidence.sum():,.0f} "
            "separate loans. If each row sums up that many real loans, give --weight-kind count"
        )
    return TrainingJob(options, loans, labels, rules, constraints, notes, [table], source)


def read_test(data: Data, job: TrainingJob, names: Iterable[str]) -> PastLoans:
    """Read these variables of the test loans, with their target and weight."""
    options = job.options
    numeric = {} if options.weight is None else {options.weight: True}
    if job.labels is None:
        numeric[options.target] = True
    source = open_source(data, [options.target])
    columns = read_like_training(source, job, names, _roles(options), numeric, "test")
    return to_loans(columns, options, job.labels, job.notes, "test")


def read_like_training(
    source: Source,
    job: TrainingJob,
    names: Iterable[str],
    others: Sequence[str],
    numeric: Mapping[str, bool],
    role: str,
) -> dict[str, Column]:
    """Read variables from another table, each as the kind that it was in training.

    `others` are further columns, and `numeric` fixes the kind of some of those.
    """
    kinds = {name: isinstance(job.loans.columns[name], NumberColumn) for name in names}
    columns, table = _read(source, [*kinds, *others], {**kinds, **numeric}, role)
    job.tables.append(table)
    return columns | _without_markers({name: columns[name] for name in kinds}, job.rules, Notes())


def _read(
    source: Source, names: Sequence[str], numeric: Mapping[str, bool], role: str
) -> tuple[dict[str, Column], Provenance]:
    with ThreadPoolExecutor(1) as pool:
        digest = pool.submit(file_digest, source)
        columns = read_columns(source, names, numeric)
        return columns, provenance(role, source, columns, digest.result())


def _without_markers(
    columns: Mapping[str, Column], rules: Mapping[str, BinRule], notes: Notes
) -> dict[str, Column]:
    """Return the text columns with markers such as NA as missing, unless a group names them."""
    found: dict[str, Column] = {}
    for name, column in columns.items():
        if isinstance(column, CategoryColumn):
            groups = rules.get(name, BinRule()).groups or ()
            found[name] = markers_as_missing(column, [str(v) for group in groups for v in group])
            if words := " and ".join(found[name].missing_words):
                notes.tell(
                    f"In {name}, {words} is taken as missing, here and in scoring. If it is a "
                    "category, put it in a group under --bins"
                )
    return found


def _kinds(rules: Mapping[str, BinRule]) -> dict[str, bool]:
    """Return for each column whose rule shows it whether that column holds numbers."""
    numeric = {}
    for name, rule in rules.items():
        if rule.cuts is not None or rule.special or rule.direction:
            numeric[name] = True
        elif any(not isinstance(value, float) for group in rule.groups or () for value in group):
            numeric[name] = False
    return numeric


def _direction_constraints(
    rules: Mapping[str, BinRule], options: Options, features: Sequence[str]
) -> list[Constraint]:
    """Return the directions of fixed ranges. A search keeps to a direction by merging instead."""
    found = [
        Constraint(name, direction=rule.direction)
        for name, rule in rules.items()
        if rule.direction and name in features
        if rule.manual or (rule.method or options.binning) in EVEN_CUTS
    ]
    if found and options.encoding != "dummy":
        raise ScorestreamError(
            f"Bins of {found[0].name}: a direction over fixed cuts needs --encoding dummy"
        )
    return found


def _check_needed(needed: set[str], features: Sequence[str], most: int | None) -> None:
    if absent := needed - set(features):
        raise ScorestreamError(
            f"{min(absent)} is forced or constrained, but is not among the features"
        )
    if most is not None and len(needed) > most:
        raise ScorestreamError(
            f"{len(needed)} variables are forced or constrained, but --max-variables is {most}"
        )


def _roles(options: Options) -> list[str]:
    return [options.target] if options.weight is None else [options.target, options.weight]


def _resolved(options: Options, source: Source) -> Options:
    def spelt(names: Iterable[str]) -> list[str]:
        listed = [names] if isinstance(names, str) else names
        return list(dict.fromkeys(map(source.require, listed)))

    return replace(
        options,
        target=source.require(options.target),
        weight=None if options.weight is None else source.require(options.weight),
        features=spelt(options.features),
        exclude=spelt(options.exclude),
        force=spelt(options.force),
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
