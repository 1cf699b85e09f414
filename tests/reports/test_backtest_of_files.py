"""Two cards that are not registered, compared on a file."""

import pytest

from scorestream.points_tables.importing import import_table
from tests.support.report_commands import figures, invoke, table


@pytest.fixture
def backtest(tmp_path):
    """The new card also approves renters, of whom one in two was bad."""
    for name, renters in (("old", 5), ("new", 30)):
        rows = [("home", "own", 40), ("home", "rent", renters)]
        card = table(tmp_path / f"{name}.csv", "variable,bin,points", rows)
        import_table(card).save(tmp_path / name)
    (tmp_path / "policy.toml").write_text("[policy]\ndecline_at_or_below = 20\n")
    rows = [("own", "good"), ("rent", "good"), ("rent", "bad")]
    loans = table(tmp_path / "loans.csv", "home,status", rows)
    return [
        *("model", "backtest", tmp_path / "new/model.pmml", "--config", tmp_path / "policy.toml"),
        *("--against", tmp_path / "old/model.pmml", "--file", loans, "--target", "status"),
    ]


def test_each_file_has_its_own_cut_offs(backtest, tmp_path):
    report = figures(*backtest, "--against-config", tmp_path / "policy.toml")
    (swapped_in,) = (group for group in report["swap_groups"] if group["name"] == "Newly approved")
    assert (swapped_in["applications"], swapped_in["bad_rate"]) == (2, 0.5)


def test_a_card_without_cut_offs_is_pointed_out(backtest):
    assert "The live version has no cut-offs" in invoke(*backtest).output
