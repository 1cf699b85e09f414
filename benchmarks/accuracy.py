"""Test AUC of default cards beside other libraries', over seeded 70:30 splits of public data."""

import argparse
import hashlib
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks import peer_scorecards
from scorestream.reports import ScoreCounts, auc
from scorestream.scoring import protected_hint
from scorestream.training import Options, train

DATA = Path(__file__).parent.parent.parent / "shared"
# Name: file, target, bad value.
DATA_SETS = {
    "German credit": ("training/data/german.csv", "class", 2),
    "Taiwan cards": ("training/data/taiwan.csv.gz", "default", 1),
    "Lending Club": ("lending-club/applications.csv", "Class", "bad"),
}


def lawful(rows):
    """Return the columns that every library gets: none is an id or a protected ground but age."""
    names = [name for name in rows if protected_hint(name) in (None, "age")]
    return rows[names].drop(columns=["application_id", "foreign"], errors="ignore")


def peer_auc(peer, split, cache):
    """Return a peer's test AUC. The folder `cache` keeps it for that version on those rows."""
    fitted, outcomes, held, held_outcomes = split
    rows = "".join(part.to_csv() for part in split)
    path = cache / f"{peer}-{version(peer)}-{hashlib.sha256(rows.encode()).hexdigest()}"
    if not path.exists():
        goodness = -peer_scorecards.bad_probabilities(peer, fitted, outcomes, held)
        path.write_text(str(auc(ScoreCounts.of(goodness, held_outcomes))))
    return float(path.read_text())


def one_split(rows, bad, tested, peers, cache):
    """Return each library's test AUC, and the mean number of bins in our card."""
    parts = rows[~tested], bad[~tested], rows[tested], bad[tested]
    split = [part.reset_index(drop=True) for part in parts]
    fitted, outcomes, held, held_outcomes = split
    trained = train(fitted.assign(outcome=outcomes), Options("outcome", bad=1))
    scores = trained.model.score_frame(held)["score"]
    return {
        "scorestream": auc(ScoreCounts.of(scores, held_outcomes)),
        **{peer: peer_auc(peer, split, cache) for peer in peers},
        "bins": np.mean([len(weights) for weights in trained.summary.weights.values()]),
    }


def interval(values, form):
    """Return the mean and its 95% interval, widened because the splits share their rows.

    The correction is Nadeau and Bengio's: the variance is (1/splits + test/training) s^2.
    """
    error = values.std(ddof=1) * np.sqrt(1 / len(values) + 3 / 7)
    return f"{values.mean():{form}} ± {stats.t.ppf(0.975, len(values) - 1) * error:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--quick", action="store_const", const=2, dest="splits")
    parser.add_argument("--all-peers", action="store_true", help="add toad and scorecardpy (slow)")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' results")
    arguments = parser.parse_args()
    peers = [p for p in peer_scorecards.installed() if arguments.all_peers or p == "optbinning"]
    if not peers or not DATA.exists():
        raise SystemExit(f"This needs the bench extra, and the public data sets in {DATA}")
    with tempfile.TemporaryDirectory() as scratch:
        cache = arguments.cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        compare(peers, range(arguments.splits), cache)


def compare(peers, seeds, cache):
    leads = []
    for name, (file, target, bad_value) in DATA_SETS.items():
        rows = pd.read_csv(DATA / file)
        bad = (rows.pop(target) == bad_value).astype(int)
        rows = lawful(rows)
        orders = (np.random.default_rng(seed).permutation(len(rows)) for seed in seeds)
        results = pd.DataFrame(
            one_split(rows, bad, order % 10 < 3, peers, cache) for order in orders
        )
        best = results[peers].mean().idxmax()
        leads.append(results["scorestream"] - results[best])
        print(f"{name}: {results['bins'].mean():.1f} bins per variable")
        for library in ("scorestream", *peers):
            print(f"  {library:12} {interval(results[library], '.4f')}")
        print(
            f"  lead over {best}: {interval(leads[-1], '+.4f')},"
            f" ahead in {(leads[-1] > 0).sum()} of {len(seeds)}"
        )
    print(f"Mean lead over the best peer: {interval(sum(leads) / len(leads), '+.4f')}")


if __name__ == "__main__":
    main()
