"""Rolling tallies up, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import msgspec
import pytest
from sqlalchemy import insert

from scorestream.errors import ScorestreamError
from scorestream_registry.database.connection import connect
from scorestream_registry.database.schema.monitoring import tallies
from scorestream_registry.monitoring.tallies import counted_totals, roll_tallies, version_totals
from scorestream_worker.monitor.credentials import credentials
from scorestream_worker.monitor.rounds import Counter
from tests.support.estate import wait_until
from tests.support.monitored_lender import MODEL, applications, record, scorecard


@pytest.fixture
def counter(estate):
    engine = connect(estate.url("worker"))
    yield Counter(engine)
    engine.dispose()


def test_totals_never_overlap_and_hide_each_applicant_in_a_crowd(estate):
    model = scorecard(estate.folder)
    version = estate.release(MODEL, model)
    one = model.tally(model.score_records([applications(1, seed=1)[0]["features"]]))
    start = datetime(2027, 1, 4, tzinfo=UTC)
    # One applicant every ten minutes, and each tenth committed long after its time.
    minutes = [10 * n - (700 if n % 10 == 9 else 0) for n in range(300)]
    for first in range(0, 300, 30):
        with estate.transaction() as connection:
            rows = [
                {"seal": n, "decided_at": start + timedelta(minutes=minutes[n])}
                for n in range(first, first + 30)
            ]
            tally = msgspec.json.encode(one).decode()
            connection.execute(insert(tallies).values(**version._asdict(), tally=tally), rows)
        with estate.transaction("privacy") as connection:
            roll_tallies(connection)
    with estate.transaction() as connection:
        totals = version_totals(connection, version)
        assert counted_totals(connection)[version].tally.volume == 300
    assert estate.count("tallies") == 0
    assert sum(total.tally.volume for total in totals) == 300
    assert min(total.tally.volume for total in totals[:-1]) >= 50
    assert all(earlier.last_at < later.first_at for earlier, later in pairwise(totals))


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
    [alert] = wait_until(lambda: counter.count_strays() or counter.claim_alerts())
    assert (alert.kind, alert.model, alert.value) == ("dead_letters", None, 0.6)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"security.protocol": "sasl_ssl", "sasl.mechanism": "OAUTHBEARER"}, "OAUTHBEARER"),
        ({"security.protocol": "SSL", "ssl.keystore.location": "a.p12"}, "ssl.keystore.location"),
        ({"security.protocol": "ssl", "ssl.ca.location": "absent.pem"}, "certificates"),
    ],
)
def test_security_settings_are_never_silently_dropped(settings, named):
    with pytest.raises(ScorestreamError, match=named):
        credentials(settings)
