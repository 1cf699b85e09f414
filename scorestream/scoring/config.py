"""model.toml: everything that shapes a decision besides the PMML."""

import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import tomli_w
from msgspec import Meta
from msgspec.structs import replace

from scorestream.errors import ScorestreamError
from scorestream.scoring.formats import FORMAT, Fix, has_fix
from scorestream.scoring.tally import Tally

Text = Annotated[str, Meta(pattern=r"\S")]
Scalar = bool | int | float | str
Term = int | float | Text | dict[str, int | float | Text]
"""A term of an offer: a number, a formula, or a value for each grade."""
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

# tomli-w gives each number a line, which would make a reference thousands of lines long.
_LIST_OF_NUMBERS = re.compile(r"\[\n((?: +[-+.e\d]+,\n)+) *\]")


class ConfigSection(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Defaults are left out of the stored form, so that a new option changes no digest."""


class Scaling(ConfigSection, frozen=True):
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
    output_field: Text | None = None
    """The PMML Output field that holds the result, in place of the model's own prediction."""


class Baselines(ConfigSection, frozen=True):
    """The points against which each characteristic's shortfall is measured."""

    method: Literal["max", "min", "mean", "cutoff", "neutral", "other"] = "other"
    values: dict[str, float] = {}
    cut_off: float | None = None
    """The cut-off at which the values of `method = "cutoff"` were measured."""


class Rule(ConfigSection, frozen=True, kw_only=True):
    """A knock-out rule: either a formula under `when`, or a field, an operator and a value."""

    when: Text | None = None
    field: Text = ""
    operator: Operator | None = None
    value: Scalar | list[Scalar] | None = None
    outcome: Literal["refer", "decline"]
    code: Text

    def __post_init__(self) -> None:
        if self.when is None:
            if not self.field or self.operator is None:
                lacking = "operator" if self.field else "field or when"
                raise ValueError(f"missing key {lacking}")
        elif self.field or self.operator or self.value is not None:
            raise ValueError("a rule with when takes no field, operator or value")

    def compared_values(self) -> list[Scalar]:
        """Return what the field is compared with. Raises ValueError if the operator disagrees."""
        if self.operator in ("isMissing", "isNotMissing"):
            if self.value is not None:
                raise ValueError(f"{self.operator} takes no value")
            return []
        if self.operator in ("isIn", "isNotIn"):
            if self.value is None or self.value == []:
                raise ValueError(f"{self.operator} needs a list of values")
        elif self.value is None or isinstance(self.value, list):
            raise ValueError(f"{self.operator} needs one value")
        return self.value if isinstance(self.value, list) else [self.value]


class Policy(ConfigSection, frozen=True):
    """How a score becomes an outcome."""

    decline_at_or_below: float | None = None
    refer_at_or_below: float | None = None
    decline_at_or_above: float | None = None
    refer_at_or_above: float | None = None
    notices: bool = True
    max_reasons: Annotated[int, Meta(ge=1, le=100)] = 4
    optional_inputs: tuple[Text, ...] = ()
    """Inputs that may be missing without a referral for thin data."""
    needs_credit_report: bool = False
    """Whether the version scores bureau data, so that its letters must name the report."""
    rules: tuple[Rule, ...] = ()


class CardFiles(ConfigSection, frozen=True):
    """Where another card of the same decision lies."""

    pmml: Text
    config: Text | None = None
    sample: Text | None = None

    @classmethod
    def exported(cls, name: str) -> "CardFiles":
        """Return where an export puts the card of this name."""
        return cls(f"{name}/model.pmml", f"{name}/model.toml")

    def within(self, folder: Path) -> "CardFiles":
        """Return the same files with their relative paths taken from a folder."""
        return CardFiles(
            str(folder / self.pmml),
            self.config and str(folder / self.config),
            self.sample and str(folder / self.sample),
        )


class Audit(ConfigSection, frozen=True):
    """Features to store although the version does not use them."""

    keep: tuple[Text, ...] = ()


class Wording(ConfigSection, frozen=True):
    """The reasons in another language."""

    reasons: dict[str, Text] = {}
    missing_reasons: dict[str, Text] = {}
    special_reasons: dict[str, Text] = {}


class Fields(ConfigSection, frozen=True):
    """What the PMML does not say about the inputs."""

    age: Text | None = None
    protected: tuple[Text, ...] = ()
    not_protected: dict[Text, Text] = {}
    """Fields whose names wrongly suggest a protected ground, each with the reason."""
    fixed: tuple[Text, ...] = ()
    """Fields that an applicant cannot change, and of which no change is ever proposed."""
    special_codes: dict[Text, tuple[float, ...]] = {}
    """By field, the numbers that stand for something other than a quantity."""

    def joined(self, other: "Fields") -> "Fields":
        """Return what these and another card's settings declare together."""
        names = (self.age, other.age)
        return Fields(
            age=next(filter(None, names), None),
            protected=(*self.protected, *other.protected),
            not_protected=other.not_protected | self.not_protected,
            fixed=(*self.fixed, *other.fixed, *filter(None, names)),
            special_codes=other.special_codes | self.special_codes,
        )


class About(ConfigSection, frozen=True):
    """Who answers for the version."""

    owner: str | None = None
    purpose: str | None = None
    next_review: date | None = None


class RuleCount(ConfigSection, frozen=True):
    """How a rule fared on the sample's rows that could be scored."""

    code: str
    condition: str
    fired: int
    unknown: int
    """The rows on which it could not be evaluated."""


class Reference(ConfigSection, frozen=True):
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
    rules: tuple[RuleCount, ...] = ()
    """In the order of the policy's rules. Empty if the policy has changed since the count."""
    lacking: tuple[str, ...] = ()
    """The fields that the policy reads, and for which the sample had no column."""
    confirmed: tuple[str, ...] = ()
    """The fields that the policy read when the sample was counted, and that the sample had."""
    cut_off_baselines: dict[str, str] = {}
    """What the baselines of `method = "cutoff"` would be at other cut-offs."""
    thin_rows: int = 0
    """How many of the scored rows lacked half or more of the inputs that count."""


class Config(ConfigSection, frozen=True):
    """A whole model.toml."""

    about: About = About()
    scaling: Scaling = Scaling()
    baselines: Baselines | None = None
    values: dict[Text, Text | int | float] = {}
    """Named formulas and numbers."""
    policy: Policy = Policy()
    cards: dict[Text, CardFiles] = {}
    offer: dict[Text, Term] = {}
    """`requested`, `code` and the terms, of which one may be `limit`."""
    grades: dict[Text, float] = {}
    fields: Fields = Fields()
    audit: Audit = Audit()
    reasons: dict[str, Text] = {}
    missing_reasons: dict[str, Text] = {}
    special_reasons: dict[str, Text] = {}
    languages: dict[Text, Wording] = {}
    reference: Reference | None = None
    format: int = FORMAT
    """The format of the stored version that this came from. A model.toml cannot set it."""

    def has_fix(self, fix: Fix) -> bool:
        """Whether a version with these settings has the fix."""
        return has_fix(self.format, fix)


def as_written(value: Scalar) -> str:
    """Return a value of model.toml as a PMML file would write it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def read_config(path: str | Path) -> Config:
    """Read a model.toml, refusing any key or value that it should not have.

    The paths of other cards are taken from the file's own folder.
    """
    try:
        settings = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ScorestreamError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ScorestreamError(f"{path} is not valid TOML: {error}") from None
    config = to_config(settings, str(path))
    cards = {name: files.within(Path(path).parent) for name, files in config.cards.items()}
    return replace(config, cards=cards)


def to_config(settings: Mapping[str, object], source: str = "model.toml") -> Config:
    """Return the configuration that these plain values spell."""
    if "format" in settings:
        raise ScorestreamError(f"{source}: unknown key format")
    if place := next(_not_finite(settings, ""), None):
        raise ScorestreamError(f"{source}: {place.lstrip('.')} must be a finite number")
    try:
        return msgspec.convert(settings, Config)
    except msgspec.ValidationError as error:
        raise ScorestreamError(f"{source}: {_in_plain_words(str(error))}") from None


def to_settings(config: Config) -> dict[str, object]:
    """Return the plain values that spell a configuration, leaving out defaults."""
    settings: dict[str, object] = msgspec.to_builtins(config, builtin_types=(date,))
    settings.pop("format", None)
    # An empty section is the same as none, but for [baselines], which turns reasons on.
    return {key: value for key, value in settings.items() if value or key == "baselines"}


def to_toml(config: Config) -> str:
    """Return a model.toml that reads back as this configuration."""
    # Each rule is a table of its own, so that someone can add another below it.
    without_rules = replace(config, policy=replace(config.policy, rules=()), reference=None)
    parts = [tomli_w.dumps(to_settings(without_rules))]
    for rule in config.policy.rules:
        parts.append("[[policy.rules]]\n" + tomli_w.dumps(msgspec.to_builtins(rule)))
    parts.append(tomli_w.dumps(to_settings(Config(reference=config.reference))))
    text = "\n".join(filter(None, parts))
    return _LIST_OF_NUMBERS.sub(lambda found: f"[{' '.join(found[1].split())[:-1]}]", text)


def _not_finite(value: object, place: str) -> Iterator[str]:
    """Yield the place of each infinity or NaN, which TOML allows and JSON cannot store."""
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
    """Return msgspec's message in the terms of model.toml, with a guess at a misspelt key."""
    problem, _, place = message.partition(" - at ")
    where = f" in {place.replace('`', '').replace('$.', '')}" if place else ""
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        keys = [
            key for section in ConfigSection.__subclasses__() for key in section.__struct_fields__
        ]
        close = [key for key in get_close_matches(unknown[1].lower(), keys, 1) if key != unknown[1]]
        return f"unknown key {unknown[1]}{where}" + "".join(f"; did you mean {k}?" for k in close)
    problem = problem.replace("Expected `str` matching regex '\\\\S'", "blank text")
    problem = problem.replace("Object missing required field", "missing key")
    problem = problem.replace("Invalid enum value", "unknown choice").replace(" | null", "")
    return problem[0].lower() + problem[1:].replace("`", "") + where
