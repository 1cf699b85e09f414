"""Small tables of loans for the training tests."""

import numpy as np
import pandas as pd

from scorestream.training import Options, train


def counted(counts, columns="x"):
    """Return rows from {value: (goods, bads)}. A value is a tuple if there are several columns."""
    rows = [
        (*(value if isinstance(value, tuple) else [value]), bad)
        for value, (goods, bads) in counts.items()
        for bad in [0] * goods + [1] * bads
    ]
    return pd.DataFrame(rows, columns=[*columns, "bad"])


def drawn(rng, log_odds_of_bad, **columns):
    bad = rng.random(len(log_odds_of_bad)) < 1 / (1 + np.exp(-log_odds_of_bad))
    return pd.DataFrame(columns | {"bad": bad.astype(int)})


def applicants(rows=3000, seed=0):
    """Loans that are safer with age and an owned home, and riskier with debt or none stated."""
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 75, rows)
    home = rng.choice(["own", "rent", "lodger", "family"], rows)
    debt = np.where(rng.random(rows) < 0.1, np.nan, rng.random(rows).round(3))
    risk = -0.5 - 0.03 * age - 0.7 * (home == "own") + 1.5 * np.nan_to_num(debt, nan=0.9)
    return drawn(rng, risk, years=age, home=home, debt=debt)


BINS = {
    "years": {"cuts": [25, 35, 45, 60]},
    "home": {"groups": [["own"], ["rent", "lodger"], ["family"]]},
    "debt": {"cuts": [0.25, 0.5, 0.75]},
}


def dummies(loans):
    """Return each variable's 0/1 columns under BINS: by bin, then other, then missing."""
    index = {
        "years": np.digitize(loans.years, BINS["years"]["cuts"], right=True),
        "home": loans.home.map({"own": 0, "rent": 1, "lodger": 1, "family": 2}).to_numpy(),
        "debt": np.where(
            loans.debt.isna(), 5, np.digitize(loans.debt, BINS["debt"]["cuts"], right=True)
        ),
    }
    sizes = {"years": 7, "home": 5, "debt": 6}
    return {name: np.eye(sizes[name])[index[name]] for name in index}


def fit(loans, test=None, **options):
    return train(loans, Options(**{"target": "bad", "bad": 1} | options), test)


def bins_of(trained, name="x"):
    variable = next(row for row in trained.summary.variables if row.name == name)
    return {row.label: row for row in variable.bins}


def score(trained, **features):
    return trained.model.score(features).score


def said(trained):
    return "\n".join(trained.summary.notes())
