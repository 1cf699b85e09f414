"""What reject inference gains, and when it does not, on made-up applicants with known outcomes.

An old policy declines 40% of the applicants. Cards are trained on the booked loans, with and
without the rejects, and measured on fresh applicants of all kinds.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import special

from scorestream.reports import ScoreCounts, auc
from scorestream.training import Options, train

_APPLICANTS = 20_000
_DECLINED = 0.4
# What the old policy goes by. `interview` bears on risk, and is in no table.
POLICIES = {
    "at random": lambda people, luck: luck,
    "on recorded columns": lambda people, luck: people.recorded_risk + 0.5 * luck,
    "also on an interview": lambda people, luck: (
        people.recorded_risk + people.interview + 0.5 * luck
    ),
    "on an interview, for high debt alone": lambda people, luck: (
        np.where(people.debt > 0, 2 + 2 * people.interview, 0) + 0.5 * luck
    ),
}
CARDS = {
    "booked loans alone": None,
    "fuzzy, odds 1": {"reject_method": "fuzzy", "reject_odds": 1},
    "fuzzy, odds 2": {"reject_method": "fuzzy", "reject_odds": 2},
    "fuzzy, odds 4": {"reject_method": "fuzzy", "reject_odds": 4},
    "parcelling, odds 2": {"reject_method": "parcelling", "reject_odds": 2},
}
COLUMNS = ["debt", "income", "history", "utilization"]


def applicants(count, random):
    """Return the recorded columns, what was not recorded, and each applicant's true outcome."""
    people = pd.DataFrame(random.normal(size=(count, 5)), columns=[*COLUMNS, "interview"])
    people["recorded_risk"] = people[COLUMNS] @ [0.6, -0.5, -0.4, 0.3]
    chance = special.expit(-2.5 + people.recorded_risk + people.interview)
    return people.assign(bad=(random.random(count) < chance).astype(int))


def trial(policy, cards, seed, count=_APPLICANTS):
    """Return each card's AUC on all comers, and the bads that it expects over those there are."""
    random = np.random.default_rng(seed)
    past = applicants(count, random)
    future = applicants(5 * count, random)
    doubt = POLICIES[policy](past, random.normal(size=count))
    declined = doubt > np.quantile(doubt, 1 - _DECLINED)
    booked = past.loc[~declined, [*COLUMNS, "bad"]]
    results = {}
    for name in cards:
        rejects = past.loc[declined, COLUMNS] if CARDS[name] else None
        trained = train(booked, Options("bad", bad=1, **CARDS[name] or {}), rejects=rejects)
        scored = trained.model.score_frame(future[COLUMNS])
        results[name] = {
            "AUC": auc(ScoreCounts.of(scored["score"], future.bad)),
            "expected over true bads": scored["bad_probability"].sum() / future.bad.sum(),
        }
    return pd.DataFrame(results).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed, not five")
    seeds = range(1 if parser.parse_args().quick else 5)
    for policy in POLICIES:
        mean = sum(trial(policy, CARDS, seed) for seed in seeds) / len(seeds)
        print(f"Declined {policy}\n{mean.round(4)}\n")


if __name__ == "__main__":
    main()
