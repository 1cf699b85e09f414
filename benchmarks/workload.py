"""Seeded scorecards, applicants and application events for the benchmarks."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice, pairwise
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from lxml import etree
from lxml.builder import ElementMaker

MODEL = "personal-loan"
REASONS = 4
PMML = ElementMaker(
    namespace="http://www.dmg.org/PMML-4_4", nsmap={None: "http://www.dmg.org/PMML-4_4"}
)
_INITIAL_SCORE = 200
_BLOCK_ROWS = 50_000
_CREDIT_REPORT = {
    "bureau": "Example Bureau",
    "score_range": [300, 850],
    "date": "2027-01-04",
    "provider": "Example Scores",
    "key_factors": ["Balances are high", "Too many inquiries"],
}
# By reason code: the outcome, and the condition.
_RULES = {
    "affordability": ("decline", "loan_amount / annual_income > 1.5"),
    "debt_burden": ("decline", "debt_to_income > 60"),
    "arrears": ("decline", "late_payments >= 5"),
    "credit_seeking": ("decline", "inquiries_12m > 8 and new_accounts > 3"),
    "short_history": ("decline", "oldest_account < 30"),
    "high_use": ("refer", "revolving_use > 150 and card_balance > 10000"),
    "new_job": ("refer", "housing == 'rent' and months_employed < 12"),
    "long_term": ("refer", "term == '84_months' and loan_amount > 35000"),
    "business_loan": ("refer", "purpose == 'business' and loan_amount > 30000"),
    "many_accounts": ("refer", "open_accounts > 35"),
}
_OFFER = """
[offer]
requested = "loan_amount"
code = "amount_requested"
limit = "min(35000, 0.4 * annual_income)"
apr = { A = 9.9, B = 14.9, C = 21.9, D = 29.9 }
"""


@dataclass(frozen=True)
class Feature:
    """A feature of applicants: one of `categories`, or else a skewed number around `median`."""

    name: str
    median: float = 0
    decimals: int = 0
    categories: tuple[str, ...] = ()
    missing_share: float = 0

    def draw(self, rows: int, rng: np.random.Generator) -> pa.Array:
        missing = rng.random(rows) < self.missing_share
        if self.categories:
            shares = 1 / np.arange(1, len(self.categories) + 1)
            picks = rng.choice(len(shares), rows, p=shares / shares.sum())
            return pa.array(self.categories).take(pa.array(picks, mask=missing))
        values = np.round(self.median * rng.lognormal(0, 0.6, rows), self.decimals)
        return pa.array(values if self.decimals else values.astype(np.int64), mask=missing)

    def predicates(self) -> list[etree._Element]:
        """Return the predicate of each attribute. The last is for a missing value."""

        def simple(operator: str, value: object) -> etree._Element:
            return PMML.SimplePredicate(field=self.name, operator=operator, value=str(value))

        missing = PMML.SimplePredicate(field=self.name, operator="isMissing")
        if self.categories:
            return [*(simple("equal", category) for category in self.categories), missing]
        cuts = sorted({round(self.median * share, 2) for share in (0.5, 0.75, 1, 1.4, 2.1)})
        between = (
            PMML.CompoundPredicate(
                simple("greaterOrEqual", low), simple("lessThan", high), booleanOperator="and"
            )
            for low, high in pairwise(cuts)
        )
        return [simple("lessThan", cuts[0]), *between, simple("greaterOrEqual", cuts[-1]), missing]


_FEATURES = (
    Feature("annual_income", 62_000, missing_share=0.02),
    Feature("loan_amount", 12_000),
    Feature("term", categories=("36_months", "60_months", "84_months")),
    Feature("debt_to_income", 18, decimals=2, missing_share=0.01),
    Feature("revolving_use", 42, decimals=1, missing_share=0.04),
    Feature("housing", categories=("rent", "mortgage", "own", "family", "other")),
    Feature("months_employed", 54, missing_share=0.07),
    Feature("inquiries_12m", 2),
    Feature("open_accounts", 9),
    Feature("purpose", categories=("refinance", "card", "home", "car", "medical", "business")),
    Feature("card_balance", 7_400, decimals=2, missing_share=0.03),
    Feature("oldest_account", 150, missing_share=0.01),
    Feature("months_since_late", 30, missing_share=0.45),
    Feature("late_payments", 1),
    Feature("income_proof", categories=("payslip", "bank", "tax", "none"), missing_share=0.05),
    Feature("credit_limit", 24_000, missing_share=0.02),
    Feature("monthly_rent", 1_150, missing_share=0.12),
    Feature("new_accounts", 2),
    Feature("savings", 5_200, decimals=2, missing_share=0.2),
    Feature("months_at_home", 40, missing_share=0.03),
)


def features(characteristics: int = 20) -> list[Feature]:
    """Return that many features. Beyond twenty they repeat, under numbered names."""
    return [
        replace(feature, name=f"{feature.name}_{index}") if index >= len(_FEATURES) else feature
        for index, feature in enumerate(islice(cycle(_FEATURES), characteristics))
    ]


def applicants(rows: int, characteristics: int = 20, seed: int = 0) -> pa.Table:
    """Return one column per feature, with nulls where a value is missing."""
    rng = np.random.default_rng(seed)
    return pa.table(
        {feature.name: feature.draw(rows, rng) for feature in features(characteristics)}
    )


def applications(count: int, characteristics: int = 20, seed: int = 0) -> Iterator[dict]:
    """Yield applications with random ids, in bounded memory. Two seeds share no id."""
    rng = random.Random(seed)
    for start in range(0, count, _BLOCK_ROWS):
        block = applicants(min(_BLOCK_ROWS, count - start), characteristics, rng.getrandbits(64))
        for row in block.to_pylist():
            yield {
                "event_id": _random_id(rng),
                "application_id": _random_id(rng),
                "applicant_id": _random_id(rng),
                "model": MODEL,
                "features": row,
            }


def events(count: int, characteristics: int = 20, seed: int = 0) -> Iterator[bytes]:
    """Yield `applications` as JSON, every third with a credit report.

    With twenty characteristics they have about 600 bytes each, and a report adds 200.
    """
    for number, application in enumerate(applications(count, characteristics, seed)):
        if number % 3 == 0:
            application["credit_report"] = _CREDIT_REPORT | {"score": 500 + number % 320}
        yield msgspec.json.encode(application)


def write_scorecard(folder: Path, characteristics: int = 20, seed: int = 0) -> tuple[Path, Path]:
    """Write model.pmml and model.toml, and return their paths.

    The seed chooses the points. About a fifth of `applicants` are declined.
    """
    rng = np.random.default_rng(seed)
    points = {
        feature: rng.integers(0, 41, len(feature.predicates())).tolist()
        for feature in features(characteristics)
    }
    folder.mkdir(parents=True, exist_ok=True)
    pmml, config = folder / "model.pmml", folder / "model.toml"
    pmml.write_bytes(etree.tostring(_document(points), pretty_print=True, encoding="UTF-8"))
    config.write_text(_config(points))
    return pmml, config


def write_policy(folder: Path) -> tuple[Path, Path]:
    """As `write_scorecard`, with ten rules, an offer and a second card of the same size."""
    pmml, config = write_scorecard(folder)
    write_scorecard(folder / "second", seed=1)
    # The scorecard's file ends within [reasons].
    parts = [config.read_text()]
    for code in (*_RULES, "amount_requested"):
        parts.append(f'{code} = "Outside our policy on {code.replace("_", " ")}"\n')
    for code, (outcome, when) in _RULES.items():
        parts.append(f'[[policy.rules]]\ncode = "{code}"\noutcome = "{outcome}"\nwhen = "{when}"\n')
    parts.append('[cards.second]\npmml = "second/model.pmml"\nconfig = "second/model.toml"\n')
    config.write_text("".join(parts) + _OFFER)
    return pmml, config


def _random_id(rng: random.Random) -> str:
    """Return text in the form of a UUID."""
    digits = rng.randbytes(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def _document(points: dict[Feature, list[int]]) -> etree._Element:
    fields = (
        PMML.DataField(name=feature.name, optype="categorical", dataType="string")
        if feature.categories
        else PMML.DataField(name=feature.name, optype="continuous", dataType="double")
        for feature in points
    )
    reasons = (
        PMML.OutputField(
            name=f"reason_{rank}", feature="reasonCode", rank=str(rank), dataType="string"
        )
        for rank in range(1, REASONS + 1)
    )
    scorecard = PMML.Scorecard(
        PMML.MiningSchema(
            *(PMML.MiningField(name=feature.name) for feature in points),
            PMML.MiningField(name="score", usageType="target"),
        ),
        PMML.Output(*reasons),
        PMML.Characteristics(*(_characteristic(*item) for item in points.items())),
        functionName="regression",
        initialScore=str(_INITIAL_SCORE),
        useReasonCodes="true",
        reasonCodeAlgorithm="pointsBelow",
        baselineMethod="max",
    )
    score = PMML.DataField(name="score", optype="continuous", dataType="double")
    return PMML.PMML(PMML.Header(), PMML.DataDictionary(*fields, score), scorecard, version="4.4")


def _characteristic(feature: Feature, points: list[int]) -> etree._Element:
    attributes = (
        PMML.Attribute(predicate, partialScore=str(score))
        for predicate, score in zip(feature.predicates(), points, strict=True)
    )
    name = feature.name
    return PMML.Characteristic(
        *attributes, name=name, reasonCode=name, baselineScore=str(max(points))
    )


def _config(points: dict[Feature, list[int]]) -> str:
    middle = round(_INITIAL_SCORE + sum(np.mean(scores) for scores in points.values()))
    spread = round(sum(np.var(scores) for scores in points.values()) ** 0.5)
    wording = "".join(
        f'{feature.name} = "Level of {feature.name.replace("_", " ")}"\n' for feature in points
    )
    return f"""\
[scaling]
base_score = {middle}
good_odds = "20:1"
pdo = {spread}

[policy]
decline_at_or_below = {middle - spread}
refer_at_or_below = {middle - spread // 2}

[grades]
A = {middle + spread}
B = {middle}
C = {middle - spread}
D = 0

[reasons]
{wording}"""
