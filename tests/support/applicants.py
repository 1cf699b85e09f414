"""Events on the application A1 that name one person, two, or nobody."""

from tests.support.cards import application

APPROVE = "audit override A1 --outcome approve --reason Checked"
DECLINE = "audit override A1 --outcome decline --reason Fraud --notice-reason Unverified"
DECLINED = ("decline", "underwriter")
UNREADABLE = {"income": "plenty"}


def sent_for(person, number, **inputs):
    named = {"applicant_id": person} if person else {}
    return application(number, application_id="A1", **named, **inputs)


def together(number, **inputs):
    people = [{"applicant_id": "P"}, {"applicant_id": "Q"}]
    return application(number, application_id="A1", applicants=people, **inputs)


def owed(office):
    return {(row["applicant_id"], row["waiting_for"]) for row in office.json("notice due")}
