"""Which baseline each factor has: as given, as computed, or the PMML's own."""

from collections.abc import Mapping, Sequence

import msgspec

from scorestream.errors import ScorestreamError
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.values import fold
from scorestream.scoring.config import Baselines
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.factors import Factor
from scorestream.scoring.reasons.wording import truncated_list

COMPUTED = ("max", "min", "mean", "cutoff")
"""The methods whose baselines follow from the model or a sample, and need not be given."""


def resolve(engine: CompiledModel, baselines: Baselines, sampled: Mapping[str, float]) -> Baselines:
    """Return the baselines with a value for every factor, under its own name.

    `sampled` has what the method gave on a sample. The values in model.toml are used only where
    the method gives none, which is how an exported model.toml does without its sample.
    """
    if engine.non_additive_element:
        raise ScorestreamError(
            f"model.toml [baselines]: the {engine.non_additive_element} is not a sum of parts, "
            "so the model can have no reasons; remove the section"
        )
    values = {} if baselines.method in COMPUTED else _declared(engine.factors)
    values |= _given(engine.factors, baselines.values)
    values |= sampled
    if baselines.method in ("max", "min"):
        for group in engine.factor_groups:
            extreme = max if (baselines.method == "max") != group.inverted else min
            values |= {f.name: extreme(f.limits) for f in group.factors if f.limits}
    if lacking := [factor.name for factor in engine.factors if factor.name not in values]:
        remedy = "add values = " + _example(lacking)
        if baselines.method in COMPUTED:
            who = "not declined" if baselines.method == "cutoff" else "scored"
            remedy = f"give a --sample with applicants who are {who} there, or {remedy}"
        raise ScorestreamError(
            f"model.toml [baselines]: no baseline for {truncated_list(lacking)}; {remedy}"
        )
    return Baselines(baselines.method, values)


def in_force(engine: CompiledModel, baselines: Baselines | None) -> dict[str, float]:
    """Return the baseline of each factor that gives reasons, from resolved baselines if any."""
    if baselines is not None:
        return baselines.values
    values: dict[str, float] = {}
    for group in engine.factor_groups:
        card = group.part.source
        if isinstance(card, Scorecard) and card.uses_codes:
            for factor in group.factors:
                _require_declared(factor)
            values |= _declared(group.factors)
    return values


def _require_declared(factor: Factor) -> None:
    """Refuse a characteristic for which the PMML has no baseline, or lacks a reason code."""
    assert factor.characteristic
    if factor.characteristic.baseline is None:
        lacks = "baselineScore"
    elif any(attribute.code is None for attribute in factor.characteristic.attributes):
        lacks = "reasonCode"
    else:
        return
    raise ScorestreamError(
        f"Characteristic at line {factor.characteristic.line}: {factor.name} has no {lacks}, "
        'though useReasonCodes is true. In model.toml, under [baselines], put method = "max", '
        f'or method = "mean" with a --sample, or values = {_example([factor.name])}'
    )


def _declared(factors: Sequence[Factor]) -> dict[str, float]:
    """Return the baselines that the PMML itself declares."""
    return {
        factor.name: factor.characteristic.baseline
        for factor in factors
        if factor.characteristic and factor.characteristic.baseline is not None
    }


def _given(factors: Sequence[Factor], values: Mapping[str, float]) -> dict[str, float]:
    """Return model.toml's values by factor. A key is its name, its PMML name or its input field."""
    names = {factor.name for factor in factors}
    result: dict[str, float] = {}
    for key in sorted(values.keys() - names):
        meant = [factor.name for factor in factors if fold(key) in _aliases(factor)]
        if not meant:
            raise ScorestreamError(
                f"model.toml [baselines]: {key} is none of {truncated_list(sorted(names))}"
            )
        result |= dict.fromkeys(meant, values[key])
    return result | {name: values[name] for name in names & values.keys()}


def _aliases(factor: Factor) -> set[str]:
    own = factor.characteristic.name if factor.characteristic else None
    return {fold(name) for name in (factor.name, own or factor.name, ", ".join(factor.fields))}


def _example(names: Sequence[str]) -> str:
    """Return what to write for `values`, as an error message shows it."""
    key = msgspec.json.encode(names[0]).decode()
    more = ", ..." if len(names) > 1 else ""
    return f"{{ {key} = POINTS{more} }}"
