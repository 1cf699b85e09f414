"""Making a new version from a stored one, with no need of its original files."""

import re
import tomllib
from collections.abc import Iterable
from typing import Any, NamedTuple, Unpack

from msgspec.structs import replace

from scorestream.errors import ScorestreamError
from scorestream.scoring.config import Baselines, Config, to_config, to_settings
from scorestream.scoring.formats import Fix
from scorestream.scoring.frames import SampleSource
from scorestream.scoring.loading import build
from scorestream.scoring.model import Model
from scorestream.scoring.reasons.baselines import COMPUTED
from scorestream.scoring.reasons.cut_off_baselines import baseline_cut_off
from scorestream.tables import TableOptions

_KEY = r"""(?:"[^"]*"|[^."=]+)"""
_SETTING = re.compile(rf"\s*({_KEY}(?:\.{_KEY})*)\s*=(.*)", re.DOTALL)


class _Setting(NamedTuple):
    keys: tuple[str, ...]
    value: object
    """None removes the key."""


def amend(
    model: Model,
    settings: Iterable[str] = (),
    sample: SampleSource | None = None,
    **reading: Unpack[TableOptions],
) -> Model:
    """Return the model in the present format, with each `KEY=VALUE` applied to its model.toml.

    A key is dotted, as in `policy.decline_at_or_below`. A rule is named by its code, as in
    `policy.rules.affordability.when`, and another card's key starts with `cards.NAME`. A value is
    TOML, or else plain text; an empty one removes the key. A `sample` replaces the stored counts.
    """
    return _amended(model, list(map(_parse, settings)), sample, reading)


def _amended(
    model: Model, settings: list[_Setting], sample: SampleSource | None, reading: TableOptions
) -> Model:
    document = to_settings(_dated_baselines(model.config))
    by_card: dict[str, list[_Setting]] = {name: [] for name in model.cards}
    for setting in settings:
        match setting.keys:
            case ("reference", *keys) if keys or setting.value is not None:
                raise _refuse(setting, "it is counted from a sample, and cannot be set")
            case ("cards", name) if name in by_card and setting.value is None:
                del by_card[name]
            case ("cards", name, *keys) if name in by_card and keys:
                by_card[name].append(_Setting(tuple(keys), setting.value))
            case ("cards", *_):
                cards = ", ".join(by_card) or "none"
                raise _refuse(setting, f"only a card's settings can be changed; it has {cards}")
            case _:
                _apply(document, setting)
    document.pop("cards", None)
    config = to_config(document, "the amended settings")
    old = model.config.baselines
    new = config.baselines
    if (
        old
        and new
        and new.method in COMPUTED
        and (new.method != old.method or _is_recredited(model))
    ):
        config = replace(config, baselines=Baselines(new.method))
    others = {name: _amended(model.cards[name], its, None, {}) for name, its in by_card.items()}
    return build(model.definition.pmml, config, sample, cards=others, **reading)


def _is_recredited(model: Model) -> bool:
    """Whether trees will credit their fields in another way than when the baselines were taken.

    Means are exempt: both ways measure from the sample's mean.
    """
    baselines = model.config.baselines
    is_mean = baselines is not None and baselines.method == "mean"
    return bool(model.card.engine.trees) and not (model.config.has_fix(Fix.TREE_REASONS) or is_mean)


def _dated_baselines(config: Config) -> Config:
    """Return the settings with the cut-off of their baselines, which format 1 did not store."""
    if config.baselines is None or config.baselines.method != "cutoff":
        return config
    baselines = replace(config.baselines, cut_off=baseline_cut_off(config.policy))
    return replace(config, baselines=baselines)


def _parse(text: str) -> _Setting:
    found = _SETTING.fullmatch(text)
    if found is None:
        raise ScorestreamError(
            f"{text} is no setting; write KEY=VALUE, as in policy.decline_at_or_below=580"
        )
    keys = tuple(key.strip().strip('"') for key in re.findall(_KEY, found[1].strip()))
    written = found[2].strip()
    try:
        (value,) = tomllib.loads(f"value = {written}").values()
    except (ValueError, RecursionError):
        value = written or None
    return _Setting(keys, value)


def _apply(document: dict[str, Any], setting: _Setting) -> None:
    if setting.keys[:2] == ("policy", "rules") and len(setting.keys) > 2:
        policy = document.setdefault("policy", {})
        rules = policy.get("rules", ()) if isinstance(policy, dict) else None
        if not isinstance(rules, list | tuple) or not all(isinstance(r, dict) for r in rules):
            raise _refuse(setting, "an earlier setting made policy.rules something else")
        policy["rules"] = _with_rule(list(rules), setting)
    else:
        _set(document, setting.keys, setting)


def _with_rule(rules: list[dict[str, Any]], setting: _Setting) -> list[dict[str, Any]]:
    """Return the rules with the one of that code changed, added or removed."""
    code = setting.keys[2]
    positions = [position for position, rule in enumerate(rules) if rule.get("code") == code]
    if len(positions) > 1:
        raise _refuse(setting, "several rules have that code; set policy.rules as a whole")
    position = positions[0] if positions else len(rules)
    by_code = {code: rules[position]} if positions else {}
    _set(by_code, setting.keys[2:], setting)
    if not all(isinstance(rule, dict) for rule in by_code.values()):
        raise _refuse(setting, "a rule has the keys when, outcome and code")
    changed = [{"code": code} | rule for rule in by_code.values()]
    return [*rules[:position], *changed, *rules[position + 1 :]]


def _set(table: dict[str, Any], keys: tuple[str, ...], setting: _Setting) -> None:
    for key in keys[:-1]:
        table = table.setdefault(key, {})
        if not isinstance(table, dict):
            raise _refuse(setting, f"{key} has a value, and no keys under it")
    if setting.value is not None:
        table[keys[-1]] = setting.value
    elif table.pop(keys[-1], None) is None:
        raise _refuse(setting, "the version has no such key to remove")


def _refuse(setting: _Setting, problem: str) -> ScorestreamError:
    return ScorestreamError(f"cannot set {'.'.join(setting.keys)}: {problem}")
