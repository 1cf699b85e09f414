"""model.toml: everything that shapes a decision besides the PMML."""

import math
import re
import tomllib
from collections.abc import Iterator
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from scorestream.errors import ScorestreamError
from scorestream.scoring.tally import Tally

Text = Annotated[str, Meta(pattern=r"\S")]
Scalar = bool | int | float | str
Operator = Literal[
    "equal",
    "notEqual",
    "lessThan",
    "lessOrEqual",
    "greaterThan",
    "greaterOrEqual",
    "isIn",
    "isNotIn",
    "isMissing",
    "isNotMissing",
]


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Defaults are left out of the stored form, so that a new option changes no digest."""


class Scaling(Section, frozen=True):
    """What the model's output means, and the scale that it is put on."""

    model_output: Literal["points", "probability", "log_odds"] | None = None
    bad_class: str | int | bool | None = None
    method: Literal["odds", "linear"] = "odds"
    base_score: float | None = None
    bad_odds: str | float | None = None
    good_odds: str | float | None = None
    pdo: float | None = None
    best_score: float | None = None
    worst_score: float | None = None


class Baselines(Section, frozen=True):
    """The points against which each characteristic's shortfall is measured."""

    method: Literal["max", "min", "mean", "cutoff", "neutral", "other"] = "other"
    values: dict[str, float] = {}


class Rule(Section, frozen=True):
    """A knock-out rule."""

    field: Text
    operator: Operator
    outcome: Literal["refer", "decline"]
    code: Text
    value: Scalar | list[Scalar] | None = None


class Policy(Section, frozen=True):
    """How a score becomes an outcome."""

    decline_at_or_below: float | None = None
    refer_at_or_below: float | None = None
    decline_at_or_above: float | None = None
    refer_at_or_above: float | None = None
    notices: bool = True
    max_reasons: Annotated[int, Meta(ge=1, le=100)] = 4
    rules: tuple[Rule, ...] = ()


class Audit(Section, frozen=True):
    """Features to store although the version does not use them."""

    keep: tuple[Text, ...] = ()


class Wording(Section, frozen=True):
    """The reasons in another language."""

    reasons: dict[str, Text] = {}
    missing_reasons: dict[str, Text] = {}


class Fields(Section, frozen=True):
    """The inputs to which fair-lending rules apply."""

    age: Text | None = None
    protected: tuple[Text, ...] = ()


class About(Section, frozen=True):
    """Who answers for the version."""

    owner: str | None = None
    purpose: str | None = None
    next_review: date | None = None


class Reference(Section, frozen=True):
    """What is kept of the sample: bins, counts and means, and never a row."""

    model_digest: str = ""
    """Of the bins, points and scale that the sample was counted under."""
    policy_digest: str = ""
    """Of whatever else its outcomes and reasons depended on."""
    score_edges: list[float] = []
    field_edges: dict[str, list[float]] = {}
    mean_points: dict[str, list[float]] = {}
    branch_counts: list[list[int]] = []
    tally: Tally | None = None


class Config(Section, frozen=True):
    """A whole model.toml."""

    about: About = About()
    scaling: Scaling = Scaling()
    baselines: Baselines | None = None
    policy: Policy = Policy()
    grades: dict[Text, float] = {}
    fields: Fields = Fields()
    audit: Audit = Audit()
    reasons: dict[str, Text] = {}
    missing_reasons: dict[str, Text] = {}
    languages: dict[Text, Wording] = {}
    reference: Reference | None = None


def read_config(path: str | Path) -> Config:
    """Read a model.toml, refusing any key or value that it should not have."""
    try:
        settings = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ScorestreamError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ScorestreamError(f"{path} is not valid TOML: {error}") from None
    return to_config(settings, str(path))


def to_config(settings: Any, source: str = "model.toml") -> Config:
    """Return the configuration that these plain values spell."""
    if place := next(_not_finite(settings, ""), None):
        raise ScorestreamError(f"{source}: {place.lstrip('.')} must be a finite number")
    try:
        return msgspec.convert(settings, Config)
    except msgspec.ValidationError as error:
        raise ScorestreamError(f"{source}: {_in_plain_words(str(error))}") from None


def _not_finite(value: Any, place: str) -> Iterator[str]:
    if isinstance(value, float) and not math.isfinite(value):
        yield place
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _not_finite(item, f"{place}.{key}")
    elif isinstance(value, list | tuple):
        for item in value:
            if not isinstance(item, int):
                yield from _not_finite(item, place)


def _in_plain_words(message: str) -> str:
    problem, _, place = message.partition(" - at ")
    where = f" in {place.replace('`', '').replace('$.', '')}" if place else ""
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        keys = [key for section in Section.__subclasses__() for key in section.__struct_fields__]
        close = [key for key in get_close_matches(unknown[1].lower(), keys, 1) if key != unknown[1]]
        return f"unknown key {unknown[1]}{where}" + "".join(f"; did you mean {k}?" for k in close)
    problem = problem.replace("Expected `str` matching regex '\\\\S'", "blank text")
    problem = problem.replace("Object missing required field", "missing key")
    problem = problem.replace("Invalid enum value", "unknown choice").replace(" | null", "")
    return problem[0].lower() + problem[1:].replace("`", "") + where
