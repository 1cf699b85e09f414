"""The alert rules, on seeded simulated traffic."""

from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import pytest

from scorestream.scoring.description import Input
from scorestream.scoring.tally import Tally
from scorestream_worker.monitor.alert_rules import WINDOW, Watch, WatchState


class Traffic:
    """Applicants with uneven bins, some of them rare. Field x0 is missing at the given rate."""

    def __init__(self, characteristics=5, sample=5000, missing=0.0, seed=0):
        self.random = np.random.default_rng(seed)
        self.shares = self.random.dirichlet(np.full(10, 0.7), characteristics)
        self.missing = self.random.choice([0, 0, 0.001, 0.02, 0.2, 0.6], characteristics)
        self.missing[0] = missing
        self.dead = 0.002
        self.now = datetime(2027, 1, 4, tzinfo=UTC)
        names = [f"x{number}" for number in range(characteristics)]
        inputs = [Input(name, True, True) for name in names]
        self.watch = Watch(inputs, names, self.tally(sample) if sample else None, WatchState())

    def tally(self, size):
        draw = self.random
        errors = int(draw.binomial(size, self.dead))
        volume = size - errors
        return Tally(
            volume=volume,
            errors=errors,
            outcomes=draw.multinomial(volume, [0.7, 0.1, 0.2]).tolist(),
            scores=draw.multinomial(volume, [0.1] * 10).tolist(),
            score_sum=0.0,
            characteristics=draw.multinomial(volume, self.shares).tolist(),
            missing=draw.binomial(size, self.missing).tolist(),
            invalid=[0] * len(self.missing),
            reasons=[],
        )

    def observe(self, tally):
        self.now += timedelta(milliseconds=10)
        changes = self.watch.observe(tally, self.now)
        return [(change.state, change.kind, change.subject) for change in changes]

    def send(self, count, batch):
        return [found for _ in range(count // batch) for found in self.observe(self.tally(batch))]


@pytest.mark.parametrize("sample", [0, 100, 100_000])
@pytest.mark.parametrize(
    ("characteristics", "batch"), [(5, 5), (20, 50), (200, 250), (200, 5000), (5, 1_000_000)]
)
def test_under_one_percent_of_unchanged_windows_alert(characteristics, batch, sample):
    lenders, windows_each, alerting = 12, 10, 0
    for seed in range(lenders):
        traffic = Traffic(characteristics, sample, seed=seed)
        for _ in range(windows_each):
            traffic.send(max(WINDOW, batch), batch)
            alerting += bool(traffic.watch.memory.alarms.raised)
    assert alerting / (lenders * windows_each) < 0.01


@pytest.mark.parametrize("sample", [0, 200, 10_000])
@pytest.mark.parametrize("usually_missing", [0, 0.05, 0.3])
@pytest.mark.parametrize("batch", [1, 10, 50])
def test_a_vanished_field_alerts_within_50_applications_after_a_rush(
    sample, usually_missing, batch
):
    for seed in range(5):
        traffic = Traffic(sample=sample, missing=usually_missing, seed=seed)
        assert traffic.send(100_000, 5000) + traffic.send(400, 100) == []
        traffic.missing[0] = 1
        assert traffic.send(50, batch) == [("raised", "missing", "x0")]


@pytest.mark.parametrize("tallies", [1, 5])
def test_fifty_at_the_end_of_large_batches_are_enough(tallies):
    traffic = Traffic()
    before = [traffic.tally(5000 // tallies) for _ in range(tallies)]
    traffic.missing[0] = 1
    changes = [
        found for tally in before for found in traffic.observe(tally + traffic.tally(50 // tallies))
    ]
    assert changes == [("raised", "missing", "x0")]


def test_a_few_odd_applications_raise_nothing():
    traffic = Traffic()
    traffic.missing[0] = 1
    assert traffic.send(10, 1) == []


def test_an_alert_is_raised_once_and_clears_and_a_relapse_is_held():
    traffic = Traffic()
    for expected in ([("cleared", "missing", "x0")], []):
        traffic.missing[0] = 1
        assert traffic.send(3000, 10) == [("raised", "missing", "x0")]
        traffic.missing[0] = 0
        assert traffic.send(100, 10) == expected
    traffic.now += timedelta(minutes=5)
    assert traffic.send(10, 10) == [("cleared", "missing", "x0")]


@pytest.mark.parametrize("sample", [0, 5000])
def test_a_moved_characteristic_is_named_and_clears(sample):
    traffic = Traffic(sample=sample)
    assert traffic.send(2000, 50) == []
    usual = traffic.shares[3].copy()
    traffic.shares[3] = 0.6 * usual + 0.4 * np.eye(10)[usual.argmin()]
    assert traffic.send(20 * WINDOW, 50) == [("raised", "characteristic_psi", "x3")]
    traffic.shares[3] = usual
    assert traffic.send(2 * WINDOW, 50) == [("cleared", "characteristic_psi", "x3")]


def test_a_trifle_raises_nothing_however_certain_it_is():
    traffic = Traffic(sample=1_000_000, missing=0.2)
    traffic.shares[3] = 0.97 * traffic.shares[3] + 0.003
    traffic.missing[0] = 0.22
    assert traffic.send(5_000_000, 1_000_000) == []


def test_a_feed_that_is_broken_from_its_first_day_is_not_learnt_as_usual():
    traffic = Traffic(sample=0)
    traffic.dead = 0.5
    assert traffic.send(5000, 50) == [("raised", "dead_letters", None)]


def test_a_watch_carries_on_from_its_stored_memory():
    traffic = Traffic()
    traffic.missing[0] = 1
    changes = []
    for _ in range(50):
        changes += traffic.send(1, 1)
        stored = msgspec.json.encode(traffic.watch.memory)
        traffic.watch.memory = msgspec.json.decode(stored, type=WatchState)
    assert changes == [("raised", "missing", "x0")]


def test_rates_that_the_sample_did_not_count_are_learnt_and_not_taken_for_zero():
    traffic = Traffic(missing=0.3)
    sample = traffic.watch.reference
    traffic.watch.uncounted = {"x0"}
    traffic.watch.reference = msgspec.structs.replace(
        sample, outcomes=[0, 0, 0], missing=[0, *sample.missing[1:]]
    )
    assert traffic.send(4 * WINDOW, 50) == []

    traffic.missing[0] = 1
    broken = traffic.tally(100)
    all_declined = msgspec.structs.replace(broken, outcomes=[0, 0, broken.volume])
    assert traffic.observe(all_declined) == [
        ("raised", "declines", None),
        ("raised", "missing", "x0"),
    ]
