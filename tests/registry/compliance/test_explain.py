import json
import stat

from tests.support.cards import application, card
from tests.support.office import APPROVED, REFERRED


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
