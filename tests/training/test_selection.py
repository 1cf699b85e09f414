import json

import numpy as np
import pytest

from scorestream.errors import ScorestreamError
from tests.support import shared
from tests.support.loans import BINS, applicants, fit

REFERENCES = {
    "hald": {"target": "y", "bad": None, "loss": "linear"},
    "remission": {"target": "remiss", "bad": 0},
}


def reference_run(name, number, **selection):
    run = json.loads(shared(f"training/reference/{name}.json").read_text())["runs"][number]
    selection = {"max_step": 10, "slentry": run["slentry"], "slstay": run["slstay"]} | selection
    options = REFERENCES[name] | {
        "encoding": "none",
        "force": run["forced"],
        "selection": selection,
    }
    return run, fit(shared(f"training/reference/{name}.csv"), **options).summary


@pytest.mark.parametrize("number", range(4))
@pytest.mark.parametrize("name", REFERENCES)
def test_classic_examples_are_reproduced_step_by_step(name, number):
    run, summary = reference_run(name, number)
    assert (summary.path, summary.selected) == (run["path"], run["selected"])
    for step, expected in zip(summary.steps, run["steps"], strict=True):
        assert step.variables == expected["variables"]
        loss = expected["sse"] / 13 if name == "hald" else expected["minus2loglik"] / 2 / 27
        assert step.mean_loss == pytest.approx(loss)
        for tests, figures in ((step.enter, expected["enter"]), (step.stay, expected["stay"])):
            assert tests.keys() == figures.keys()
            for variable, test in tests.items():
                wanted = figures[variable]["stat"], figures[variable]["p"]
                assert (test.statistic, test.p) == pytest.approx(wanted, rel=1e-5)
    assert summary.weights | {"intercept": summary.intercept} == pytest.approx(expected["coef"])
    for row in summary.variables:
        assert row.standard_error == pytest.approx(expected["se"][row.name])


def test_marginal_contribution_is_the_fall_in_mean_loss():
    run, summary = reference_run(
        "remission", 0, criterion="marginal_contribution", slentry=0.02, slstay=0.02
    )
    for step, expected in zip(summary.steps[:2], run["steps"], strict=False):
        falls = {name: test["marginal_contribution"] for name, test in expected["enter"].items()}
        assert {name: test.statistic for name, test in step.enter.items()} == pytest.approx(
            falls, abs=1e-8
        )


def test_max_step_counts_forward_steps_and_zero_means_no_selection():
    assert reference_run("hald", 0, max_step=2)[1].path == ["+x4", "+x1"]
    assert reference_run("hald", 0, max_step=0)[1].selected == ["x1", "x2", "x3", "x4"]


@pytest.mark.parametrize("encoding", ["dummy", "woe"])
@pytest.mark.parametrize("bins", [{}, BINS])
def test_binned_selection_takes_the_signal_once_and_keeps_what_is_forced(encoding, bins):
    loans = applicants()
    noise = np.random.default_rng(5).normal(size=(2, len(loans)))
    loans = loans.assign(twin=loans.home, noise=noise[0], forced=noise[1])
    selection = {"slentry": 0.002 if encoding == "dummy" else 0.001}
    summary = fit(
        loans, bins=bins, encoding=encoding, force=["forced"], selection=selection
    ).summary
    assert summary.selected[0] == "forced"
    assert sorted(name.replace("twin", "home") for name in summary.selected[1:]) == sorted(BINS)


def test_a_test_that_does_not_suit_the_encoding_is_refused():
    with pytest.raises(ScorestreamError, match="score_test does not apply"):
        fit(applicants(100), selection={"criterion": "score_test"})
