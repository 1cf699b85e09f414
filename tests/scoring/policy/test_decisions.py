"""Several cards, rules and an offer as one decision."""

import json
import pickle
import random
from dataclasses import replace

import msgspec
import pyarrow as pa
import pytest

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.scoring import CardResult, Model, Tally, build, check, load
from scorestream.scoring.config import to_config
from tests.support import cards
from tests.support.cards import APPROVED, LENDING_POLICY, lending_policy


@pytest.fixture(scope="module")
def model():
    return lending_policy()


def decide(model, **changes):
    result = model.score(APPROVED | changes)
    return result.outcome, [reason.code for reason in result.reasons], result.offer


def applications(count):
    choices = {
        "income": [0, 20_000, 60_000, 200_000, None],
        "home": ["own", "rent"],
        "payment": [100, 500, 3000, None],
        "amount": [1000, 20_000, None],
        "devices": [1, 1, 1, 2, 3, 1.5],
    }
    rng = random.Random(1)
    return [{name: rng.choice(values) for name, values in choices.items()} for _ in range(count)]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ("approve", [], {"limit": 15_000, "apr": 9.9})),
        ({"amount": 15_000, "home": "rent"}, ("approve", ["home"], {"limit": 15_000, "apr": 14.9})),
        ({"amount": 15_001}, ("counteroffer", ["amount_requested"], {"limit": 15_000, "apr": 9.9})),
        ({"amount": None}, ("refer", ["amount_requested"], None)),
        ({"payment": 2001}, ("decline", ["affordability"], None)),
        ({"payment": None}, ("refer", ["affordability"], None)),
        ({"devices": 2, "amount": 50_000}, ("refer", ["devices"], None)),
        ({"devices": 3, "home": "rent"}, ("decline", ["devices"], None)),
        ({"devices": 3, "payment": None}, ("decline", ["devices"], None)),
        ({"devices": 2, "income": 20_000, "home": "rent"}, ("decline", ["income", "home"], None)),
        (
            {"devices": 3, "income": 20_000, "home": "rent", "payment": 900},
            ("decline", ["affordability", "income", "devices", "home"], None),
        ),
    ],
)
def test_the_worst_outcome_stands_with_the_reasons_of_what_decided_it(model, changes, expected):
    assert decide(model, **changes) == expected


def test_each_declining_card_gives_a_reason_beyond_the_usual_number():
    config = to_config({"policy": {"decline_at_or_below": 540, "max_reasons": 1}})
    model = build(cards.pmml(), config, cards={"fraud": cards.fraud_card()})
    assert decide(model, devices=3, income=1, home="rent")[1] == ["income", "devices"]


def test_a_limit_of_nothing_declines_and_an_unknown_term_refers():
    model = lending_policy(
        LENDING_POLICY.replace("0.25 * income", "room").replace(", B = 14.9", "")
    )
    assert decide(model, room=0) == ("decline", ["amount_requested"], None)
    assert decide(model, room=-5, devices=2)[0] == "decline"
    assert decide(model, room=None) == ("refer", ["amount_requested"], None)
    assert decide(model, room=20_000, home="rent") == ("refer", ["missing_information"], None)


def test_terms_may_be_text_and_a_limit_may_be_a_formula_for_each_grade():
    offer = {"code": "c", "limit": {"A": "income / 7", "B": 500}, "tier": {"A": "gold", "B": "x"}}
    model = build(cards.pmml(), to_config({"grades": {"A": 580, "B": 0}, "offer": offer}))
    assert decide(model, income=70_000)[::2] == ("approve", {"limit": 10_000, "tier": "gold"})
    table = model.score_frame(pa.table({"income": [1], "home": ["own"]}))
    assert table.select(["offer_limit", "offer_tier"]).to_pylist() == [
        {"offer_limit": 500, "offer_tier": "x"}
    ]


@pytest.mark.parametrize(
    ("offer", "message"),
    [
        ({"requested": "amount", "limit": 5}, "add code"),
        ({"limit": "income"}, "add code"),
        ({"requested": "amount", "code": "c", "apr": 5}, "need a limit"),
        ({"apr": {"Z": 5}}, r"apr: Z is not a grade; \[grades\] has A"),
        ({"code": "c", "limit": "home"}, "limit: home is text"),
    ],
)
def test_a_wrong_offer_is_refused(offer, message):
    with pytest.raises(ScorestreamError, match=message):
        build(cards.pmml(), to_config({"grades": {"A": 0}, "offer": offer}))


def test_a_rule_reads_another_cards_results():
    rule = '\n[[policy.rules]]\nwhen = "{}"\noutcome = "decline"\ncode = "both"\n'
    model = lending_policy(
        rule.format("fraud.score > 30 and fraud.outcome == 'refer' and score < 580")
    )
    assert [decide(model, devices=2, home=home)[0] for home in ("own", "rent")] == [
        "refer",
        "decline",
    ]
    with pytest.raises(ScorestreamError, match="the card fraud has no grade"):
        lending_policy(rule.format("fraud.grade == 'A'"))


def test_a_score_on_thin_data_decides_nothing_but_a_rule_on_what_is_there_does(model):
    on_score = lending_policy(
        '[[policy.rules]]\nwhen = "score < 580"\noutcome = "decline"\ncode = "low"'
    )
    assert decide(on_score, home="rent")[0] == "decline"
    assert decide(on_score, home=None)[:2] == ("refer", ["missing_information", "low", "home"])
    assert decide(model, home=None, payment=3000) == ("decline", ["affordability"], None)


def test_an_application_with_none_of_another_cards_fields_is_referred(model):
    features = {name: value for name, value in APPROVED.items() if name != "devices"}
    result = model.explain(features).result
    assert (result.outcome, result.reasons[0].code) == ("refer", "missing_information")


def test_a_code_that_two_cards_word_differently_is_given_twice():
    pmml = cards.fraud_pmml().replace(b'reasonCode="devices"', b'reasonCode="income"')
    settings = {"policy": {"decline_at_or_above": 70}, "reasons": {"income": "Devices used"}}
    own = cards.card()
    model = build(cards.pmml(), own.config, cards={"fraud": build(pmml, to_config(settings))})
    assert decide(model, devices=3, income=1, home="rent")[1] == ["income", "fraud.income", "home"]


def test_each_reason_keeps_its_own_cards_translation(model):
    entry = model.score_records([APPROVED | {"devices": 3}]).reasons[0, 0]
    assert model.translation(entry, "es-MX") == "Número de solicitudes desde el mismo dispositivo"
    assert model.translation(0, "es") is None


def test_every_way_of_scoring_agrees(model):
    rows = applications(200)
    scores = model.score_records(rows)
    results = model.results(scores)
    batch = model.results(model.score_batch(pa.Table.from_pylist(rows)))
    table = model.to_arrow(scores).to_pylist()
    encoded = model.encode(scores)
    assert {getattr(result, "outcome", "error") for result in results} == {
        "approve", "refer", "decline", "counteroffer", "error"
    }  # fmt: skip
    for row, result in enumerate(results):
        if isinstance(result, InvalidApplication):
            assert (batch[row].field, table[row]["outcome"]) == ("devices", None)
            assert table[row]["fraud_score"] is table[row]["offer_limit"] is None
            continue
        assert result == batch[row] == model.score(rows[row]) == model.explain(rows[row]).result
        assert json.loads(b"{%b}" % encoded[row]) == {"offer": None} | json.loads(
            msgspec.json.encode(result)
        )
        assert model.encode(scores.take([row])) == [encoded[row]]
        assert table[row]["offer_apr"] == (result.offer or {}).get("apr")
        assert table[row]["fraud_outcome"] == result.cards["fraud"].outcome


def test_stored_details_give_back_the_same_bytes(model):
    scores = model.score_records(applications(50))
    details = model.details(scores)
    stored = model.with_details(
        replace(scores, offer=None, cards=None), [d.decode() for d in details]
    )
    assert model.encode(stored) == model.encode(scores)
    assert model.details(model.score_records([APPROVED])) == [
        b'{"offer":{"limit":15000,"apr":9.9},"cards":{"fraud":{"score":0,"outcome":"approve"}}}'
    ]
    assert cards.card().details(cards.card().score_records([APPROVED])) is None


def test_each_card_is_explained_and_counted(model):
    explanation = model.explain(APPROVED | {"devices": 2, "payment": 2500})
    assert explanation.values == {"debt_ratio": 0.5}
    assert explanation.result.cards == {"fraud": CardResult(40, "refer")}
    assert [(c.name, c.points) for c in explanation.cards["fraud"].characteristics] == [
        ("devices", 40)
    ]
    rows = [APPROVED, APPROVED | {"devices": 3, "payment": None}, APPROVED | {"amount": 1e6}]
    tally = model.empty_tally() + model.tally(model.score_records(rows))
    assert tally.outcomes == [1, 0, 1, 1]
    assert tally.cards["fraud"].characteristics == [[1, 0, 2]]
    assert dict(zip(model.stored_fields, tally.missing, strict=True))["payment"] == 1
    assert sum(tally.reasons) == 2
    assert msgspec.json.decode(msgspec.json.encode(tally), type=Tally) == tally


def test_the_inputs_of_every_card_and_formula_count(model):
    assert sorted(model.stored_fields) == sorted(APPROVED)
    assert model.unsent(["income", "HOME", "amount"]) == ["devices", "payment"]
    assert model.same_inputs(APPROVED, APPROVED | {"payment": "500", "channel": "web"})
    assert not any(model.same_inputs(APPROVED, APPROVED | {name: 7}) for name in APPROVED)
    with pytest.raises(ScorestreamError, match="no column for devices, payment"):
        model.score_frame(pa.table({"income": [1], "home": ["own"], "amount": [1]}))
    with pytest.raises(InvalidApplication, match="none of the model's fields"):
        model.score({"channel": "web"})


def test_one_digest_covers_the_other_cards_wherever_their_files_lay(model, tmp_path):
    for path, content in model.files().items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_bytes(content)
    (tmp_path / "fraud").rename(tmp_path / "elsewhere")
    config = tmp_path / "model.toml"
    config.write_text(config.read_text().replace("fraud/", "elsewhere/"))
    for same in (load(tmp_path / "model.pmml", config), pickle.loads(pickle.dumps(model))):
        assert same.definition.digest == model.definition.digest
    assert decide(Model(model.definition), devices=3)[0] == "decline"
    (tmp_path / "elsewhere/model.toml").write_text(cards.FRAUD_CONFIG.replace("70", "95"))
    assert load(tmp_path / "model.pmml", config).definition.digest != model.definition.digest
    (tmp_path / "elsewhere/model.toml").write_text('[cards.again]\npmml = "model.pmml"')
    with pytest.raises(ScorestreamError, match=r"the card fraud: it has \[cards\] of its own"):
        load(tmp_path / "model.pmml", config)
    (tmp_path / "elsewhere/model.toml").unlink()
    with pytest.raises(ScorestreamError, match=r"\[cards.fraud\]: cannot read .*elsewhere"):
        load(tmp_path / "model.pmml", config)


def test_build_opens_no_file_that_settings_name():
    with pytest.raises(ScorestreamError, match="files were not given"):
        build(cards.pmml(), to_config({"cards": {"fraud": {"pmml": "fraud.pmml"}}}))


def test_another_card_must_word_its_declines_even_if_it_gives_no_notices_alone():
    silent = cards.fraud_card("[policy]\ndecline_at_or_above = 70\nnotices = false")
    model = build(cards.pmml(), cards.card().config, cards={"fraud": silent})
    errors = [(f.code, f.place) for f in check(model) if f.severity == "error"]
    assert errors == [("no_wording", "card fraud, [reasons]")]
