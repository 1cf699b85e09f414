"""Made-up applicants. One hidden trait, how stretched a person is, ties their features together."""

import csv
from collections.abc import Iterator
from itertools import count
from math import exp
from pathlib import Path
from random import Random
from typing import Any

MODEL = "personal-loan"

Features = dict[str, Any]


def applicants(seed: int) -> Iterator[Features]:
    """Yield applicants without end, the same ones for the same seed."""
    random = Random(seed)
    while True:
        yield _applicant(random)


def with_monthly_income(applicant: Features) -> Features:
    """Return an applicant as a faulty form sends them: income for a month, not for a year."""
    income = applicant["annual_income"]
    return applicant | {"annual_income": income and round(income / 12)}


def application(application_id: str, features: Features) -> dict[str, Any]:
    ids = {"event_id": f"{application_id}-1", "application_id": application_id}
    return {**ids, "model": MODEL, "features": features}


def ids(prefix: str) -> Iterator[str]:
    return (f"{prefix}{number:05}" for number in count(1))


def write_table(path: Path, rows: list[Features], id_prefix: str) -> None:
    """Write applicants as a CSV file that `score`, `submit` and `--sample` can read."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["application_id", *rows[0]])
        writer.writerows([id, *row.values()] for id, row in zip(ids(id_prefix), rows, strict=False))


def _applicant(random: Random) -> Features:
    strain = random.gauss(0, 1)

    def around(median: float, lean: float, spread: float) -> float:
        return median * exp(lean * strain + random.gauss(0, spread))

    def seldom_missing(value: float, share: float) -> float | None:
        return None if random.random() < share else value

    housing = random.choices(["own", "mortgage", "rent", "other"], [2, 5, 4 * exp(strain / 2), 1])
    return {
        "late_payments": int(around(0.5, 0.7, 0.7)),
        "card_utilization": seldom_missing(round(min(around(34, 0.4, 0.5), 100), 1), 0.04),
        "annual_income": seldom_missing(int(round(around(56_000, -0.2, 0.4), -2)), 0.01),
        "debt_to_income": round(min(around(21, 0.25, 0.35), 80), 1),
        "credit_history_years": round(min(around(9, -0.3, 0.6), 45), 1),
        "recent_inquiries": int(around(1.4, 0.4, 0.7)),
        "months_employed": seldom_missing(int(min(around(40, -0.3, 0.9), 480)), 0.05),
        "housing": housing[0],
    }
