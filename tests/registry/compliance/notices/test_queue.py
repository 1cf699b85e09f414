"""Paging through what is due, and the queue that makes it quick."""

import random

import pytest

from scorestream_registry.compliance.history.status import load_statuses
from scorestream_registry.database.connection import connect
from scorestream_registry.notice_desk import NoticeDesk
from tests.support.cards import application
from tests.support.letters import DECLINE, couple
from tests.support.office import APPROVED, REFERRED


@pytest.fixture
def desk(office):
    engine = connect(office.url("auditor"))
    yield NoticeDesk(engine)
    engine.dispose()


def every_page(desk, **options):
    page = desk.due(**options)
    return page.items + (every_page(desk, **options | {"after": page.next}) if page.next else [])


def steps(rows):
    return sorted((row.application_id, row.applicant_id or "", row.waiting_for) for row in rows)


def test_what_is_due_comes_in_pages_the_oldest_first(office, desk):
    assert desk.most_urgent() is None
    office.decide(application(4, **REFERRED), application(5, applicants=couple()))
    office.decide(*(application(n, submitted_at=f"2020-01-0{n}T00:00:00Z") for n in (3, 1, 2)))

    listed = [row.application_id for row in every_page(desk, limit=1)]

    assert listed == ["A1", "A2", "A3", "A4", "A5", "A5"]
    assert desk.most_urgent().application_id == "A1"
    assert every_page(desk, limit=2, overdue_only=True) == desk.all_due()[:3]


def test_what_is_settled_leaves_the_queue(office):
    office.decide(application(1), application(2, **APPROVED))
    office.decide(application(3, **REFERRED))
    office("audit override A3 --outcome approve --reason Checked")
    assert office.count("notice_queue") == 2

    office.notify("A1")
    assert office.count("notice_queue") == 1
    office("notice issue --all")
    assert office.count("notice_queue") == 0


def test_the_queue_finds_exactly_what_reading_every_application_finds(office, desk):
    rng = random.Random(5)
    inputs = [{}, {}, APPROVED, REFERRED, {"income": "plenty"}]
    people = [{}, {"applicant_id": "P-1"}, {"applicants": couple()}]
    overrides = [
        DECLINE,
        "--outcome approve --reason Checked",
        "--outcome incomplete --reason Thin --notice-reason Payslip",
    ]
    ids = [f"A{n}" for n in range(6)]
    office.decide(*(application(n, **people[n % 3]) for n in range(6)))

    for turn in range(12):
        office.decide(
            *(
                application(n, event_id=f"{turn}-{place}", **people[n % 3], **rng.choice(inputs))
                for place, n in enumerate(rng.choices(range(6), k=3))
            )
        )
        office(f"audit override {rng.choice(ids)} {rng.choice(overrides)}")
        office("notice issue --all")
        if unsent := [row.letter_id for row in desk.all_due() if row.letter_id]:
            office("notice sent", rng.choice(unsent))

        with office.transaction() as connection:
            expected = sorted(
                (status.application_id, status.applicant_id or "", step)
                for status in load_statuses(connection, ids)
                for step in status.pending_steps
            )
        assert steps(desk.all_due()) == steps(every_page(desk, limit=3)) == expected


def test_a_correction_is_overdue_by_the_first_time_known_for_its_application(office, desk):
    office.decide(application(1, submitted_at="2020-01-01T00:00:00Z", **APPROVED), application(2))
    office.decide(application(1, event_id="corrected"))

    [overdue] = every_page(desk, limit=1, overdue_only=True)

    assert (overdue.application_id, str(overdue.due_on)) == ("A1", "2020-01-31")
    assert desk.most_urgent() == overdue


def test_postgresql_keeps_an_entry_for_as_long_as_anyone_waits_under_it(
    served, card_without_notices
):
    def drop_every_entry():
        drop = "INSERT INTO notice_queue_closings SELECT started_on, seal FROM notice_queue"
        with served.transaction("privacy") as connection:
            connection.exec_driver_sql(drop)
        return served.count("notice_queue")

    served.release("collection", card_without_notices)
    served.decide(application(1))
    served.decide(application(2, **REFERRED))
    served.decide(application(3, income="plenty"))
    served.decide(application(4, applicants=couple()))
    served.decide(application(5, **APPROVED), application(6, model="collection"))
    served(f"audit override A5 {DECLINE}")
    served("notice issue --all")
    first_of_the_couple = served.json("notice due")[3]
    served("notice sent", first_of_the_couple["letter_id"])
    due = served.json("notice due")

    assert drop_every_entry() == 5
    assert served.json("notice due") == due

    served("notice sent A1 A4 A5")
    served("audit override A2 --outcome approve --reason Checked")
    served.decide(application(3, event_id="corrected", **APPROVED))
    assert drop_every_entry() == 0


def test_a_search_without_patience_ends_early_and_goes_on_where_it_stopped(office, desk):
    office.decide(application(99, submitted_at="2020-01-01T00:00:00Z", **APPROVED))
    for first in (0, 10):
        office.decide(*map(application, range(first, first + 10)))
    office.decide(application(99, event_id="corrected"))

    hurried = desk.due(limit=1, overdue_only=True, patience_seconds=0)

    assert (hurried.items, bool(hurried.next)) == ([], True)
    [overdue] = every_page(desk, limit=1, overdue_only=True, patience_seconds=0)
    assert overdue.application_id == "A99"
    assert every_page(desk, limit=9, patience_seconds=0) == every_page(desk)
