"""Seeded loans for the training benchmark: 20 correlated variables of the usual kinds."""

import numpy as np
import pyarrow as pa


def made_up_loans(rows: int, seed: int) -> pa.Table:
    """Return `bad` and 20 variables. Every seed draws from the same population."""
    population = np.random.default_rng(0)
    draw = np.random.default_rng(seed)
    factors = draw.normal(size=(3, rows))
    log_odds = np.full(rows, -2.8)
    columns = {}
    for number in range(20):
        latent = 0.5 * factors[number % 3] + 0.87 * draw.normal(size=rows)
        kind = _KINDS[number % len(_KINDS)]
        cells, effect = kind(latent, draw)
        columns[f"{kind.__name__[1:]}_{number}"] = cells
        strength = population.exponential(0.2) * population.choice([-1, 1])
        log_odds += strength * (effect - effect.mean())
    bad = draw.random(rows) < 1 / (1 + np.exp(-log_odds))
    return pa.table(columns | {"bad": bad.astype(np.int8)})


def _amount(latent, _draw):
    return np.exp(8 + latent).round(2), latent


def _ratio(latent, draw):
    missing = draw.random(len(latent)) < 0.1
    cells = (100 / (1 + np.exp(-latent))).round(1)
    return pa.array(cells, mask=missing), np.where(missing, 0.5, 1.5 * np.tanh(latent))


def _count(latent, _draw):
    counts = np.floor(np.exp(latent))
    return counts, np.log1p(counts) * 1.5


def _months(latent, _draw):
    return (60 + 12 * latent).round().clip(0), latent**2 / 2


def _category(latent, _draw):
    codes = (6 + 2.5 * latent).clip(0, 11).astype(int)
    labels = pa.array([f"group {letter}" for letter in "abcdefghijkl"])
    return labels.take(codes), np.sin(codes * 2.0) * 1.5


_KINDS = (_amount, _ratio, _count, _months, _category)
