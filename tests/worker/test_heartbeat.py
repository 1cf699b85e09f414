"""When a process has the database tended."""

from contextlib import closing

import pytest
from prometheus_client import CollectorRegistry

from scorestream_registry.database.errors import DatabaseUnavailable
from scorestream_worker import heartbeat as heartbeats
from scorestream_worker.heartbeat import Heartbeat
from scorestream_worker.metrics import Metrics
from tests.support.cards import application, card
from tests.support.desk import Desk
from tests.support.estate import Estate


class Process:
    def __init__(self, estate, desk):
        self.estate = estate
        self.desk = desk
        self.metrics = Metrics(CollectorRegistry())
        self.heartbeat = Heartbeat(desk.decider._engine, desk.decider, self.metrics)

    def tends(self):
        """Beat once, and say whether `status` heard of it."""
        before = self.estate.sql("SELECT seen_at FROM workers")
        self.heartbeat.beat()
        self.heartbeat.close()
        return self.estate.sql("SELECT seen_at FROM workers") != before


@pytest.fixture
def process(tmp_path, monkeypatch):
    monkeypatch.setattr(heartbeats, "_TEND_SECONDS", 3600)
    estate = Estate(tmp_path)
    estate.release("loan", card())
    with closing(Desk(estate)) as desk:
        desk.decide(application(0))
        process = Process(estate, desk)
        assert process.tends()
        yield process


def test_it_is_tended_early_only_for_news_or_a_backlog(process):
    process.desk.decide(application(1))
    assert not process.tends()

    process.desk.decide(application(2, features={"income": 1, "rent": 900}))
    assert [process.tends(), process.tends()] == [True, False]

    process.estate.release("car", card())
    process.desk.settle(application(3) | {"model": "car"})
    assert [process.tends(), process.tends()] == [True, False]

    process.metrics.totals["decisions"] += 1_000
    assert [process.tends(), process.tends()] == [True, False]


def test_a_failure_in_the_background_is_logged_and_raised_next_beat(process, monkeypatch, capsys):
    def fail(_report):
        raise DatabaseUnavailable("gone")

    process.heartbeat.make_due()
    with monkeypatch.context() as patch:
        patch.setattr(process.desk.decider, "tend", fail)
        assert not process.tends()
        assert "tending_failed" in capsys.readouterr().err
        assert process.heartbeat.is_due()
        with pytest.raises(DatabaseUnavailable):
            process.heartbeat.beat()
    assert process.tends()
