"""Counting tallies and raising alerts, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from scorestream.errors import ScorestreamError
from scorestream_registry.database.connection import connect
from scorestream_registry.database.schema.monitoring import running_totals
from scorestream_registry.monitoring.alerts import standing_alerts
from scorestream_worker.monitor import rounds
from scorestream_worker.monitor.credentials import credentials
from scorestream_worker.monitor.rounds import MonitorRound
from tests.support.estate import wait_until
from tests.support.monitored_lender import MODEL, applications, record, scorecard


@pytest.fixture
def counter(estate):
    engine = connect(estate.url("worker"))
    yield MonitorRound(engine)
    engine.dispose()


def test_racing_monitors_count_each_tally_and_claim_each_alert_once(estate, counter):
    estate.release(MODEL, scorecard(estate.folder))
    record(estate, applications(40, seed=1, annual_income=None), batch=4)
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: counter.count(), range(4))) == 10
        claims = [
            alert
            for claim in pool.map(lambda _: counter.claim_alerts(), range(4))
            for alert in claim
        ]
    assert [(alert.kind, alert.subject) for alert in claims if alert.subject] == [
        ("missing", "annual_income")
    ]


def test_an_alert_outlives_a_monitor_that_died_before_publishing_it(estate, counter):
    estate.release(MODEL, scorecard(estate.folder))
    record(estate, applications(30, seed=1, loan_amount="lots"))
    counter.count()
    claimed = counter.claim_alerts()
    assert {(a.kind, a.subject) for a in claimed} == {
        ("dead_letters", None),
        ("invalid", "loan_amount"),
    }
    estate.sql("UPDATE alerts SET claimed_at = '2020-01-01 00:00:00.000000'")
    assert counter.claim_alerts() == claimed
    counter.mark_published(claimed)
    estate.sql("UPDATE alerts SET claimed_at = NULL")
    assert counter.claim_alerts() == []


def test_messages_that_reach_no_version_raise_an_alert_too(estate, counter):
    estate.release(MODEL, scorecard(estate.folder))
    record(estate, [b"<xml/>"] * 60 + applications(40, seed=1))
    [alert] = wait_until(lambda: counter.count_unrouted() or counter.claim_alerts())
    assert (alert.kind, alert.model, alert.value) == ("dead_letters", None, 0.6)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"security.protocol": "sasl_ssl", "sasl.mechanism": "OAUTHBEARER"}, "OAUTHBEARER"),
        ({"security.protocol": "sasl_plaintext", "sasl.mechanism": "GSSAPI"}, "with GSSAPI"),
        ({"security.protocol": "SSL", "ssl.keystore.location": "a.p12"}, "ssl.keystore.location"),
        ({"security.protocol": "ssl", "ssl.ca.location": "absent.pem"}, "certificates"),
    ],
)
def test_security_settings_are_never_silently_dropped(settings, named):
    with pytest.raises(ScorestreamError, match=named):
        credentials(settings)


def test_a_silent_model_raises_an_alert_that_its_next_application_clears(
    estate, counter, monkeypatch
):
    estate.release(MODEL, scorecard(estate.folder))
    record(estate, applications(30, seed=1))
    counter.count()
    counter.listen_for_silence()
    assert counter.claim_alerts() == []

    # A week later to the hour, the same hour has passed without an application.
    [(decided_at,)] = estate.sql("SELECT last_at FROM running_totals")
    decided_at = datetime.fromisoformat(str(decided_at)).replace(tzinfo=UTC)
    quiet_since = decided_at + timedelta(weeks=1, minutes=-30)
    with estate.transaction() as connection:
        first_at = decided_at - timedelta(days=1)
        connection.execute(update(running_totals).values(first_at=first_at, last_at=quiet_since))
    monkeypatch.setattr(rounds, "now", lambda _: quiet_since + timedelta(hours=1))
    counter.listen_for_silence()
    with estate.transaction("auditor") as connection:
        [alert] = standing_alerts(connection)
    assert (alert.model, alert.kind, alert.value) == (MODEL, "silence", 3600)

    with estate.transaction() as connection:
        connection.execute(update(running_totals).values(last_at=quiet_since + timedelta(hours=1)))
    counter.listen_for_silence()
    with estate.transaction("auditor") as connection:
        assert standing_alerts(connection) == []


def test_a_version_amended_without_its_sample_does_not_alert_on_ordinary_declines(estate, counter):
    estate.release(MODEL, scorecard(estate.folder))
    estate.command("model", "amend", f"{MODEL}@1", "--set", "policy.max_reasons=3", role="maker")
    estate.command("model", "approve", f"{MODEL}@2", "--reason", "Reviewed", role="checker")
    estate.command("model", "deploy", f"{MODEL}@2", "--reason", "Fewer reasons", role="operator")
    record(estate, applications(400, seed=1), batch=200)
    assert counter.count() == 2
    assert counter.claim_alerts() == []
