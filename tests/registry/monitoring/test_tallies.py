"""Rolling tallies up, on both databases."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import msgspec
from sqlalchemy import insert

from scorestream_registry.audit.tally_totals import roll_tallies
from scorestream_registry.database.schema.monitoring import tallies
from scorestream_registry.monitoring.tallies import counted_totals, recent_traffic, version_totals
from tests.support.cards import application, card
from tests.support.desk import Desk
from tests.support.monitored_lender import MODEL, applications, scorecard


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
            tally = msgspec.json.encode(one)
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


def test_workers_roll_up_the_tallies_that_no_monitor_takes(estate):
    version = estate.release("loan", card())
    desk = Desk(estate)
    desk.decide(application(1), application(2, 90_000))
    desk.decide(application(3))
    desk.heartbeat()
    assert estate.count("tallies") == 2
    an_hour_ago = datetime.now(UTC) - timedelta(hours=1)
    with estate.transaction() as connection:
        connection.execute(tallies.update().values(decided_at=an_hour_ago))

    desk.heartbeat()
    desk.decide(application(4))
    desk.close()

    assert estate.count("tallies") == 1
    with estate.transaction("maker") as connection:
        traffic = recent_traffic(connection, an_hour_ago)[version]
    assert (traffic.volume, traffic.outcomes["decline"], traffic.outcomes["approve"]) == (4, 3, 1)
