import json
import stat

from tests.support import cards
from tests.support.cards import application, card, lending_policy
from tests.support.office import APPROVED, REFERRED, REPORT


def test_a_decline_is_explained_by_its_own_version_not_todays(office):
    office.decide(application(1, applicant_id="P1"))
    office.release("loan", card(cutoff=500, high_income_points=70))

    [decision] = office.json("audit explain A1")["decisions"]

    assert (decision["version"], decision["score"], decision["outcome"]) == (1, 530, "decline")
    assert decision["inputs"] == {"income": 20_000, "home": "rent"}
    assert decision["reasons"] == [
        {"code": "income", "text": "Level of income", "points": 40},
        {"code": "home", "text": "Type of residence", "points": 20},
    ]
    parts = [(c["name"], c["points"], c["baseline"]) for c in decision["characteristics"]]
    assert parts == [("income", 10, 50), ("home", 20, 40)]
    shown = office("audit explain A1").stdout
    assert shown.index("Level of income") < shown.index("Type of residence")
    assert "loan@1" in shown
    assert "20000" in shown


def test_a_correction_stands_beside_the_old_decision(office):
    office.decide(application(1))
    office.notify("A1")
    office.decide(application(1, event_id="corrected", **APPROVED))

    found = office.json("audit explain A1")

    assert [d["outcome"] for d in found["decisions"]] == ["decline", "approve"]
    assert [(s["outcome"], s["waiting_for"]) for s in found["standing"]] == [("approve", None)]
    assert found["notices"][0]["reasons"] == ["Level of income", "Type of residence"]


def test_all_that_is_held_on_a_person_and_nothing_on_another(office):
    office.release("loan", card(high_income_points=70), role="shadow")
    office.decide(
        application(1, applicant_id="P1"),
        application(2, applicant_id="P1", **REFERRED),
        application(2, applicant_id="P2", event_id="partner", income=21_111),
        application(3, applicant_id="P1", income="plenty"),
        {"applicant_id": "P1", "note": "no application id"},
        application(4, applicant_id="P2"),
    )

    office("audit explain --applicant P1 --output person.json")

    path = office.folder / "person.json"
    held = {a["application_id"]: a for a in json.loads(path.read_text())["applications"]}
    assert held.keys() == {"A1", "A2", "A3", None}
    assert held["A1"]["decisions"][0]["shadows"][0]["version"] == 2
    assert "plenty" in held["A3"]["dead_letters"][0]["payload"]
    assert "21111" not in path.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "Could not be scored" in office("audit explain --applicant P1").stdout


def test_an_unknown_application_is_a_finding(embedded):
    assert embedded("audit explain A404", status=1).stdout == ""
    embedded("audit explain", status=2)


def test_an_applicants_text_cannot_redraw_the_terminal(embedded):
    embedded.decide(application(1, home="\x1b[2J[bold]rent", applicant_id="\x1b]0;x\x07"))

    shown = embedded("audit explain A1").stdout

    assert "\x1b" not in shown
    assert "[2J[bold]rent" in shown


def test_an_edited_decision_is_not_explained_as_if_it_were_sound(embedded):
    embedded.decide(application(1))
    embedded.tamper("UPDATE decisions SET score = 531")

    assert "no longer give this result" in embedded("audit explain A1", status=1).stdout


def test_a_decline_says_what_would_have_passed(embedded):
    embedded.decide(application(1), application(2, **APPROVED))

    [declined] = embedded.json("audit explain A1")["decisions"]
    [approved] = embedded.json("audit explain A2")["decisions"]

    assert declined["to_approve"] == [{"field": "income", "value": 30_000, "current": 20_000}]
    assert approved["to_approve"] is None
    assert "would have passed" in embedded("audit explain A1").stdout


def test_offers_other_cards_and_formulas_are_explained(embedded):
    embedded.release("rich", lending_policy())
    embedded.decide(
        application(1, model="rich", features=cards.APPROVED | {"amount": 20_000}),
        application(2, model="rich", features=cards.APPROVED | {"devices": 3, "payment": 2_500}),
    )

    [countered] = embedded.json("audit explain A1")["decisions"]
    [declined] = embedded.json("audit explain A2")["decisions"]

    assert countered["outcome"] == "counteroffer"
    assert countered["offer"] == {"limit": 15_000, "apr": 9.9}
    assert declined["values"] == {"debt_ratio": 0.5}
    assert [rule["condition"] for rule in declined["rules"]] == ["debt_ratio > 0.4"]
    assert declined["cards"]["fraud"]["outcome"] == "decline"
    assert declined["cards"]["fraud"]["characteristics"][0]["value"] == 3
    assert "The card fraud scored" in embedded("audit explain A2").stdout
    embedded("audit explain A2 --output page.html")


def test_a_joint_applicant_is_shown_only_their_own_part(office):
    people = [
        {"applicant_id": id, "credit_report": REPORT | {"provider": f"of-{id}"}}
        for id in ("person-1", "person-2")
    ]
    office.decide(
        application(1, applicants=people), application(2, income="lots", applicants=people)
    )
    office("notice issue A1")

    own = office("audit explain --applicant person-2 --json").stdout

    assert [each["application_id"] for each in json.loads(own)["applications"]] == ["A1", "A2"]
    assert "of-person-2" in own
    assert "person-1" not in own
    assert len(office.json("audit explain A1")["decisions"][0]["applicants"]) == 2


def test_a_persons_applications_come_a_page_at_a_time(office):
    office.decide(*(application(n, applicant_id="P1") for n in (1, 2, 3)))
    office.decide(*({"applicant_id": "P1", "note": n} for n in (1, 2)))

    pages = [office.json("audit explain --applicant P1 --limit 2")]
    while after := pages[-1]["next"]:
        pages.append(office.json("audit explain --applicant P1 --limit 2 --after", after))
    office("audit explain --applicant P1 --limit 2 --output all.json")

    ids = [[each["application_id"] for each in page["applications"]] for page in pages]
    assert ids == [["A1", "A2"], ["A3", None], [None]]
    whole = json.loads((office.folder / "all.json").read_text())["applications"]
    assert whole == [each for page in pages for each in page["applications"]]


def test_an_unreadable_version_is_a_finding_about_its_own_decisions_alone(embedded):
    embedded.release("other", card(cutoff=535))
    embedded.decide(application(1), application(2, model="other"), application(3, **APPROVED))
    embedded.tamper("UPDATE versions SET settings = 'not JSON' WHERE model = 'other'")

    embedded.notify("A1")
    embedded("audit explain A1")
    embedded("audit export --model loan")
    embedded("audit erase A3 --reason Request --retention-months 0")
    embedded("audit purge --reason Monthly --retention-months 0")
    damaged = embedded.json("audit explain A2", status=1)

    assert embedded.final() == {("A2", None): ("decline", "model")}
    assert "other@1" in damaged["decisions"][0]["problem"]
    assert damaged["decisions"][0]["reasons"][0]["text"] == "Level of income"
    assert damaged["standing"][0]["waiting_for"] == "notice"


def test_an_underwriter_sees_the_inputs_of_a_dead_letter_and_nothing_else_of_it(office):
    office.decide(application(1, income="plenty", home="own", religion="none"))
    shown = office("audit explain A1", role="underwriter").stdout
    assert "plenty" in shown
    assert "religion" not in shown
    [letter] = office.json("audit explain A1")["dead_letters"]
    assert letter["inputs"] == {"income": "plenty", "home": "own"}
