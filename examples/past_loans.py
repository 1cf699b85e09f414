"""Write made-up loans for the tutorial: loans.csv, with how each ended, and applications.csv."""

from itertools import islice
from math import exp
from pathlib import Path
from random import Random

from scorestream_cli.demo.applicants import Features, applicants, write_table


def status(loan: Features, random: Random) -> str:
    """Draw how a loan ended, from made-up log-odds of default."""
    risk = (
        -3.2
        + 0.6 * min(loan["late_payments"], 3)
        + 0.02 * (loan["card_utilization"] or 40)
        + 0.03 * loan["debt_to_income"]
        - 0.05 * min(loan["credit_history_years"], 20)
        - 0.00001 * min(loan["annual_income"] or 0, 120_000)
    )
    return "default" if random.random() < 1 / (1 + exp(-risk)) else "repaid"


if __name__ == "__main__":
    random = Random(1)
    people = applicants(seed=1)
    past = [loan | {"status": status(loan, random)} for loan in islice(people, 10_000)]
    write_table(Path("loans.csv"), past, "L")
    write_table(Path("applications.csv"), list(islice(people, 2000)), "A")
    print("Wrote loans.csv and applications.csv")
