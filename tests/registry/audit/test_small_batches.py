"""What a small batch, or a look at the outbox, leaves out to be quick."""

import itertools
from contextlib import closing

import pytest

from scorestream_registry.audit import outbox, recording, store
from tests.support.cards import application, card
from tests.support.desk import Desk
from tests.support.estate import Estate


@pytest.fixture
def estate(tmp_path, postgres_database):
    estate = Estate(tmp_path, postgres_database)
    estate.release("loan", card())
    return estate


@pytest.mark.parametrize("step", [(store, "decide_batch"), (recording.Recording, "seal")])
def test_a_batch_that_fails_while_the_database_works_on_it_leaves_nothing(
    estate, monkeypatch, step
):
    def fail(*_arguments):
        raise MemoryError

    with closing(Desk(estate)) as desk:
        desk.offsets = itertools.count()
        for number in range(3):
            desk.decide(application(number))
        monkeypatch.setattr(*step, fail)
        with pytest.raises(MemoryError):
            desk.decide(application(3))
        assert estate.sql("SELECT next_offset FROM positions FOR UPDATE NOWAIT") == [(3,)]
        estate.sql("LOCK TABLE registry_gate IN EXCLUSIVE MODE NOWAIT")
    assert estate.count("decisions") == estate.count("event_keys") == 3


def test_rows_sent_ahead_are_not_stored_when_the_session_has_lost_its_statements(estate):
    with closing(Desk(estate)) as desk:
        desk.offsets = itertools.count()
        for number in range(3):
            desk.decide(application(number))
        pipeline = desk.decider._store._pipeline
        [begin] = (name for sql, name in pipeline._prepared.items() if sql.startswith(b"BEGIN"))
        pipeline._server.exec_(b"DEALLOCATE " + begin)

        recorded = desk.decide(application(3))

    assert recorded.repeat_count == 0
    assert estate.count("decisions") == 4
    estate.command("audit", "verify")


def test_the_end_of_a_long_outbox_is_counted_by_its_ids(estate):
    estate.sql(
        "INSERT INTO outbox (added_at, records, record_keys) "
        "SELECT to_timestamp(n), 3, '' FROM generate_series(1, 50500) AS n"
    )
    estate.sql("DELETE FROM outbox WHERE id <= 100")
    with estate.transaction("maker") as connection:
        count, oldest = outbox.backlog(connection)
    assert (count, oldest.timestamp()) == (3 * 50_000 + 400, 101)
