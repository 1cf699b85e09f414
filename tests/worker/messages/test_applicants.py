"""Joint applicants and lists of credit reports, in our shape and in the lender's."""

import pytest

from scorestream.errors import ScorestreamError
from scorestream_registry.audit.batch import Applicant
from tests.support.cards import application
from tests.support.producers import decoder
from tests.worker.messages.test_on_kafka import validate

REPORTS = [{"bureau": "B"}, {"bureau": "C", "score_range": [300, 850]}]
SENT = [{"applicant_id": "P-1", "credit_report": REPORTS}, {"applicant_id": 2, "language": "es"}]
READ = [Applicant("P-1", credit_report=REPORTS), Applicant("2", "es")]


def test_applicants_and_lists_of_reports_are_read_and_fit_the_schema():
    sent = [application(1, applicants=SENT), application(2, credit_report=REPORTS)]
    joint, single = decoder()(*sent).applications
    assert (joint.applicants, single.credit_report) == (READ, REPORTS)
    validate("application", sent)


@pytest.mark.parametrize(
    "applicants", ["P-1", ["P-1"], [{}], [{"applicant_id": "P", "credit_report": [1]}]]
)
def test_applicants_of_another_shape_are_a_dead_letter(applicants):
    error = decoder()(application(1, applicants=applicants)).unreadable[0]
    assert error.field in ("applicants", "credit_report")


def test_a_dead_letter_keeps_its_applicants():
    batch = decoder()(application(1, applicants=SENT, submitted_at="soon"))
    assert (batch.unreadable[0].field, batch.applications[0].applicants) == ("submitted_at", READ)


def test_a_mapping_reads_applicants_only_where_it_places_them():
    event = application(1, applicants=[{"pay": 5}], people=SENT)
    inputs = {"income": "applicants.0.pay"}
    (unplaced,) = decoder(inputs=inputs)(event).applications
    (placed,) = decoder(inputs=inputs, applicants="people")(event).applications
    assert (unplaced.applicants, placed.applicants) == (None, READ)
    assert placed.features["income"] == 5


def test_each_applicant_may_have_the_lenders_own_shape():
    people = [{"id": "P-1", "bureau": {"pulls": REPORTS}}, {"id": 2, "language": "es"}]
    parts = {"applicant_id": "id", "credit_report": "bureau.pulls"}
    decode = decoder(applicants="loan.people", each_applicant=parts)
    joint, single = decode(application(1, loan={"people": people}), application(2)).applications
    assert (joint.applicants, single.applicants) == (READ, None)
    with pytest.raises(ScorestreamError, match="needs a path"):
        decoder(each_applicant=parts)
