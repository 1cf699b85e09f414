import re
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, date, datetime, timedelta

import pytest
from sqlalchemy import Engine, event, select

from scorestream.errors import ScorestreamError
from scorestream_registry.audit import store
from scorestream_registry.audit.recording import decide_batch
from scorestream_registry.compliance.history import loading
from scorestream_registry.compliance.history.loading import Subject
from scorestream_registry.compliance.retention.eligibility import ErasureRequest
from scorestream_registry.compliance.retention.erasure import erase, purge
from scorestream_registry.compliance.retention.erasure_orders import order_erasure
from scorestream_registry.compliance.retention.holds import place_hold
from scorestream_registry.compliance.retention.period import add_months
from scorestream_registry.compliance.staff_actions import locked_action_log
from scorestream_registry.database.connection import connect
from scorestream_registry.database.schema.audit import decisions
from scorestream_registry.monitoring.loan_outcomes import LoanOutcome, record_outcomes
from tests.support.cards import application, card
from tests.support.estate import wait_until
from tests.support.office import APPROVED, OWNER, REFERRED, REPORT

NOW = "--reason Request --retention-months 0"


def today():
    return datetime.now(UTC).date()


def answers(office, command):
    return {a["application_id"]: a["status"] for a in office.json(command)["applications"]}


def on_day(office, day, act, *arguments, loan_months=0):
    engine = connect(office.url("privacy"))
    try:
        return list(
            act(engine, *arguments, ErasureRequest("Request", day, loan_months=loan_months))
        )
    finally:
        engine.dispose()


@pytest.mark.parametrize(
    ("notified", "kept"),
    [("2027-01-31", "2029-02-28"), ("2026-01-31", "2028-02-29"), ("2027-11-15", "2029-12-15")],
)
def test_25_calendar_months(notified, kept):
    assert add_months(date.fromisoformat(notified), 25) == date.fromisoformat(kept)


def test_by_default_a_record_is_kept_through_its_last_day(office):
    office.decide(application(1))
    office.notify("A1")
    last_day = add_months(today(), 25)

    assert f"retained until {last_day}" in office("audit erase A1 --reason Request").stdout
    assert office.json("audit purge --reason Monthly")["records"] == 0
    assert on_day(office, last_day, erase, Subject("A1"))[0].status == "retained"
    on_day(office, last_day, purge)
    assert office.count() == 1

    office.lift_retention()
    on_day(office, last_day + timedelta(days=1), purge)
    assert office.count() == office.count("notices") == 0
    assert office.json("audit verify")["purged"] == 3


def test_retention_runs_from_the_sending_of_the_notice(embedded):
    embedded.decide(application(1))
    embedded.notify("A1")
    embedded.tamper("UPDATE sendings SET sent_at = '2127-01-31 09:00:00.000000'")

    [verdict] = on_day(embedded, date(2129, 2, 28), erase, Subject("A1"))

    assert verdict.answer == "retained until 2129-02-28"


def test_erasure_leaves_nothing_of_a_person_and_a_replay_does_not_bring_them_back(office):
    office.lift_retention()
    office.release("loan", card(high_income_points=70), role="shadow")
    person = {"applicant_id": "marked-person", "credit_report": REPORT | {"provider": "marked"}}
    first = application(1, application_id="marked-1", event_id="marked-e", home="marked", **person)
    first["features"]["marked as a key"] = "marked"
    office.decide(
        first,
        application(2, application_id="marked-2", income="marked", **person),
        {"applicant_id": "marked-person"},
        application(3, applicant_id="P3"),
    )
    office.decide(first | {"application_id": "marked-other", "applicant_id": None})
    office.decide({"event_id": "marked-e"})
    office("audit override marked-1 --outcome decline --reason marked --notice-reason marked")
    office("notice issue marked-1 --output letter.pdf")
    office("notice sent marked-1")
    with office.transaction("worker") as connection:
        record_outcomes(connection, [LoanOutcome("marked-1", True, datetime.now(UTC))])
    for subject in ("marked-1", "--applicant marked-person"):
        office(f"audit hold {subject} --reason marked")
        office(f"audit hold {subject} --release --reason marked")

    assert b"marked" in office.dump()

    result = office(
        f"audit erase --applicant marked-person {NOW} --reason",
        "By Marked-Person, on marked-1, marked-e",
    )

    assert "Kafka topics" in result.stderr
    assert "backups" in result.stderr
    assert office.decide(first).messages == [None]
    assert b"marked" not in office.dump().lower()
    assert (office.count(), office.count("shadow_scores"), office.count("tallies")) == (1, 1, 0)
    assert office.sql("SELECT kind, reason, records FROM erasures") == [
        ("erase", "By [id], on [id], [id]", 13)
    ]
    office("audit explain --applicant marked-person", status=1)
    assert office.json("audit verify")["erased"] == 13
    assert office.json("audit replay")["replayed"] == 1


def test_each_application_gets_its_own_answer(office):
    office.lift_retention()
    office.decide(*(application(n, applicant_id="P1", **APPROVED) for n in (1, 2)))
    office.decide(application(3, applicant_id="P1"), application(4, applicant_id="P1"))
    office.decide(application(1, applicant_id="P2", event_id="partner", **APPROVED))
    office("audit hold A2 --reason Complaint")
    office("notice issue A4")
    kept = {"A2": "held", "A3": "retained", "A4": "retained"}

    assert answers(office, f"audit erase --applicant P1 {NOW} --dry-run") == {
        "A1": "erasable",
        **kept,
    }
    assert (office.count(), office.count("erasures")) == (5, 0)
    assert answers(office, f"audit erase --applicant P1 {NOW}") == {"A1": "erased", **kept}
    assert office.sql("SELECT applicant_id FROM audit_log WHERE application_id = 'A1'") == [("P2",)]


def test_purge_takes_what_is_old_in_several_orders(office, monkeypatch):
    monkeypatch.setattr(loading, "APPLICATIONS_AT_A_TIME", 2)
    office.lift_retention()
    office.configure("[retention]\nloan_months = 0")
    office.decide(*(application(n, **APPROVED) for n in range(5)), application(5), b"not JSON")
    office("audit hold A0 --reason Complaint")

    planned = office.json(f"audit purge {NOW} --dry-run")
    assert planned["applications"] == {"erasable": 5, "held": 1, "retained": 1}
    assert office.count() == 6
    office(f"audit purge {NOW}")

    assert sorted(office.sql("SELECT application_id FROM audit_log")) == [("A0",), ("A5",)]
    assert office.count("dead_letters") == 0
    assert office.json("audit verify")["purged"] == 5


@pytest.mark.parametrize("subject", ["A1", "--applicant P1", "--all"])
def test_a_hold_covers_later_records_until_it_is_released(embedded, subject):
    embedded(f"audit hold {subject} --reason Lawsuit --dry-run")
    assert embedded.json("audit hold --list") == []
    embedded(f"audit hold {subject} --reason Lawsuit")
    embedded.decide(application(1, applicant_id="P1", **APPROVED))

    assert answers(embedded, f"audit erase A1 {NOW}") == {"A1": "held"}
    assert "Lawsuit" in embedded("audit explain A1").stdout
    embedded(f"audit hold {subject} --release --reason Settled")
    assert answers(embedded, f"audit erase A1 {NOW}") == {"A1": "erased"}
    embedded("audit verify")


def test_releasing_one_matters_hold_leaves_the_others(office):
    office.decide(application(1, **APPROVED))
    office("audit hold A1 --reason Lawsuit")
    office("audit hold A1 --reason Examination")
    office("audit hold A1 --reason Examination")

    office("audit hold A1 --release --reason Settled", status=2)
    office("audit hold A1 --release --number 1 --reason Settled")

    assert [h["reason"] for h in office.json("audit hold --list") if not h["released_at"]] == [
        "Examination"
    ]
    assert answers(office, f"audit erase A1 {NOW}") == {"A1": "held"}


@pytest.mark.parametrize("command", ["hold A1", "erase A1", "purge"])
def test_a_reason_is_required(embedded, command):
    embedded(f"audit {command}", status=2)
    assert "reason is empty" in embedded(f"audit {command} --reason ' '", status=2).stderr


def test_a_hold_that_commits_while_an_erasure_waits_beats_it(served):
    served.decide(application(1, **APPROVED))
    blocked = "SELECT 1 FROM pg_locks WHERE NOT granted"

    with ThreadPoolExecutor() as pool, served.transaction("privacy") as connection:
        place_hold(connection, Subject("A1"), "Lawsuit")
        erasing = pool.submit(on_day, served, date(2199, 1, 1), erase, Subject("A1"))
        wait_until(lambda: served.sql(blocked, role="privacy"))

    assert erasing.result()[0].status == "held"
    assert served.count() == 1


def test_what_a_batch_stores_while_an_erasure_commits_is_erased_too(served, monkeypatch):
    served.decide(application(1, applicant_id="only-person", **APPROVED))
    erasing = []

    def decide_batch_then_erase(*arguments):
        decided = decide_batch(*arguments)
        subject = Subject(applicant_id="only-person")
        erasing.append(pool.submit(on_day, served, date(2199, 1, 1), erase, subject))
        wait_until(lambda: served.count("decisions WHERE erased_by IS NOT NULL"))
        wait(erasing, timeout=1)
        return decided

    served.lift_retention()
    monkeypatch.setattr(store, "decide_batch", decide_batch_then_erase)
    with ThreadPoolExecutor() as pool:
        served.decide(application(1, income=60_000, applicant_id="only-person"))

    assert [result.status for result in erasing[0].result()] == ["erased", "erased"]
    assert b"only-person" not in served.dump()


def test_a_purge_spares_open_referrals_and_running_loans(embedded):
    embedded.decide(*(application(n, **REFERRED) for n in (1, 2, 3)), application(4, **APPROVED))
    embedded("audit override A2 --outcome withdrawn --reason Phoned")
    embedded("audit override A3 --outcome approve --reason Checked")

    def kept_on(day):
        on_day(embedded, day, purge, loan_months=120)
        return sorted(id for id, _ in embedded.final())

    assert kept_on(today() + timedelta(days=800)) == ["A1", "A3", "A4"]
    assert kept_on(add_months(today(), 120)) == ["A1", "A3", "A4"]
    assert kept_on(add_months(today(), 121)) == ["A1"]
    assert "awaits an underwriter" in embedded(f"audit erase A1 {NOW}").stdout


def test_by_default_the_command_spares_a_loan(embedded):
    embedded.decide(application(1, **APPROVED))

    assert embedded.json(f"audit purge {NOW}")["applications"]["retained"] == 1


def test_postgresql_holds_the_retention_period(served):
    served.decide(application(1, **APPROVED))

    asked = served(f"audit erase A1 {NOW}")
    assert f"retained until {add_months(today(), 25)}" in asked.stdout
    assert "keeps records for 25 months, not 0" in asked.stderr
    longer = served("audit erase A1 --reason Request --retention-months 60")
    assert f"retained until {add_months(today(), 60)}" in longer.stdout
    with pytest.raises(ScorestreamError, match="within the retention period of 25 months"):
        on_day(served, date(2199, 1, 1), erase, Subject("A1"))
    for role in ("privacy", "underwriter"):
        refused = served("audit retention --months 0 --reason Hurry", role=role, status=2)
        assert "needs the login of the database's owner" in refused.stderr
    assert served.count() == 1

    served.lift_retention()
    assert served.sql("SELECT months, reason FROM retention_periods") == [(0, "Test")]
    served(f"audit erase A1 {NOW}", role="underwriter", status=2)
    assert answers(served, "audit erase A1 --reason Request") == {"A1": "erased"}
    served("audit verify")


def test_postgresql_counts_retention_from_the_last_thing_that_happened(served):
    served.decide(application(1, **REFERRED), application(2, **REFERRED))
    served("audit override A1 --outcome withdrawn --reason Phoned")
    served("audit retention --months 1 --reason Test", role=OWNER)
    # Two months on, only the override is within the period, and no order touches it.
    served.tamper(
        "CREATE OR REPLACE FUNCTION recorded_now() RETURNS timestamptz LANGUAGE sql "
        "AS $$ SELECT clock_timestamp() + interval '2 months' $$",
        "UPDATE override_records SET recorded_at = now() + interval '2 months'",
    )

    def order(application_id):
        with served.transaction("privacy") as connection, locked_action_log(connection) as log:
            own = select(decisions.c.key).filter_by(application_id=application_id)
            keys = {decisions: connection.scalars(own).all()}
            order_erasure(log, keys, kind="erase", reason="Request", retention_months=1)

    order("A2")
    with pytest.raises(ScorestreamError, match="within the retention period"):
        order("A1")


def test_erasing_one_joint_applicant_leaves_the_others_report(office):
    office.lift_retention()
    people = [
        {"applicant_id": name, "credit_report": REPORT | {"provider": f"{name}-provider"}}
        for name in ("first-person", "second-person")
    ]
    office.decide(application(1, application_id="joint-loan", applicants=people))
    office.notify("joint-loan")

    office("audit erase --applicant first-person --reason Request")

    assert b"first-person" not in office.dump()
    assert office.final() == {("joint-loan", "second-person"): ("decline", "model")}
    held = office.json("audit explain joint-loan")
    assert held["decisions"][0]["credit_report"]["provider"] == "second-person-provider"
    assert len(held["notices"]) == 1

    office("audit erase --applicant second-person --reason Request")

    assert not re.search(b"second-person|joint-loan", office.dump())
    office("audit verify")


ALONE = {"applicant_id": "first-person"}
TOGETHER = {"applicants": [ALONE, {"applicant_id": "second-person"}]}
OTHER = {"applicant_id": "second-person"}
NOBODY = {}
UNREADABLE = {"income": "plenty"}


def take_steps(office, steps):
    """Send events on A1, and override it. Return the last event and its answer."""
    for number, step in enumerate(steps):
        if isinstance(step, str):
            words = "--notice-reason Unverified" * step.startswith("decline")
            office(f"audit override A1 --reason Checked {words} --outcome {step}")
        else:
            last_event = application(number, application_id="A1", **step)
            [answer] = office.decide(last_event).messages
    return last_event, answer


@pytest.mark.parametrize(
    ("steps", "standing"),
    [
        ([NOBODY | APPROVED, "decline", TOGETHER | APPROVED], ("decline", "underwriter")),
        ([TOGETHER | APPROVED, "decline", NOBODY | APPROVED], ("decline", "underwriter")),
        ([TOGETHER | APPROVED, NOBODY], ("decline", "model")),
        ([ALONE | APPROVED, "decline", TOGETHER | APPROVED, "decline"], ("decline", "underwriter")),
    ],
)
def test_erasing_one_applicant_changes_no_answer_to_another(office, steps, standing):
    office.lift_retention()
    last_event, answer = take_steps(office, steps)
    office.notify("A1")

    erased = answers(office, "audit erase --applicant first-person --reason Request")

    assert erased == {"A1": "erased"}
    assert b"first-person" not in office.dump()
    assert office.final() == {("A1", "second-person"): standing}
    assert office.decide(last_event).messages == [answer]
    assert office.json("notice due") == []
    office("audit explain A1")

    office("audit erase --applicant second-person --reason Request")

    assert office.sql("SELECT count(*) FROM decisions WHERE erased_by IS NULL") == [(0,)]
    assert office.count("overrides") == office.count("notices") == 0
    office("audit verify")


@pytest.mark.parametrize(
    "steps",
    [
        [
            OTHER | UNREADABLE,
            "approve",
            TOGETHER | UNREADABLE,
            "withdrawn --applicant first-person",
        ],
        [TOGETHER | UNREADABLE],
        [ALONE | APPROVED, OTHER | APPROVED, NOBODY | UNREADABLE],
        [NOBODY, OTHER | UNREADABLE, ALONE | APPROVED],
    ],
)
def test_a_record_that_another_applicant_depends_on_goes_only_with_all(embedded, steps):
    embedded.lift_retention()
    take_steps(embedded, steps)
    before = embedded.final(), embedded.json("notice due")

    refusal = embedded("audit erase --applicant first-person --reason Request")

    assert "Erase the whole application" in refusal.stdout
    assert (embedded.final(), embedded.json("notice due")) == before
    assert answers(embedded, "audit erase A1 --reason Request") == {"A1": "erased"}


def test_a_dead_letters_correction_stays_when_a_later_applicant_is_erased(embedded):
    embedded.lift_retention()
    take_steps(embedded, [OTHER | UNREADABLE, NOBODY | APPROVED, ALONE | APPROVED])

    embedded("audit erase --applicant first-person --reason Request")

    assert b"first-person" not in embedded.dump()
    assert embedded.final() == {("A1", "second-person"): ("approve", "model")}


def test_a_correction_goes_with_the_only_person_named_before_it_but_no_others_loan_does(embedded):
    embedded.lift_retention()
    unnamed = APPROVED | {"credit_report": REPORT | {"provider": "first-provider"}}
    take_steps(embedded, [ALONE | APPROVED, unnamed, OTHER | APPROVED])
    with embedded.transaction() as connection:
        record_outcomes(connection, [LoanOutcome("A1", False, datetime.now(UTC))])

    embedded("audit erase --applicant first-person --reason Request")

    assert not re.search(b"first-person|first-provider", embedded.dump())
    assert embedded.count("loan_outcomes") == 1
    embedded("audit erase --applicant second-person --reason Request")
    assert embedded.count("loan_outcomes") == 0


def test_judging_a_purge_fetches_no_payload_and_a_history_only_the_start_of_one(embedded):
    embedded.decide(application(1, income="plenty"), b"not JSON")
    statements = []

    def note(connection, cursor, statement, *rest):
        statements.append(re.sub(r"OVER \(.*?\)", "", statement))

    event.listen(Engine, "before_cursor_execute", note)
    try:
        planned = embedded.json(f"audit purge {NOW} --dry-run")
        by_purge = len(statements)
        embedded("audit explain A1")
    finally:
        event.remove(Engine, "before_cursor_execute", note)

    assert planned["records"] == 2
    assert any("dead_letter_records.message" in text for text in statements)
    assert not any("dead_letter_records.payload" in text for text in statements[:by_purge])
    # The underwriter is shown the inputs of the dead letter that stands.
    [reading] = [text for text in statements if "dead_letter_records.payload" in text]
    assert reading.count("dead_letter_records.payload") == 1
    assert "substr(dead_letter_records.payload," in reading


def test_a_dead_letter_that_belongs_to_two_erased_applications_is_counted_once(embedded):
    embedded.lift_retention()
    embedded.decide(application(1, applicant_id="P", **APPROVED))
    embedded.decide(application(1, applicant_id="P", application_id="OTHER", **APPROVED))

    results = embedded.json("audit erase --applicant P --reason Request")["applications"]

    assert {each["application_id"]: each["records"] for each in results} == {"A1": 1, "OTHER": 1}
    assert embedded.sql("SELECT records FROM erasures") == [(2,)]
