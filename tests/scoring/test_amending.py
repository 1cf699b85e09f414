"""New versions from stored ones, stored formats, and baselines that follow the cut-off."""

import json
import random
import tomllib

import pyarrow as pa
import pytest
from msgspec.structs import replace

from scorestream.errors import ScorestreamError
from scorestream.scoring import Definition, Fix, Model, amend, build, require_registrable
from scorestream.scoring.config import to_config
from scorestream.scoring.reference import policy_digest
from tests.support.cards import APPROVED, card, lending_policy
from tests.support.pmml import ALWAYS, characteristic, linear, model_of, pmml, scorecard, when

NAMES = ["a", "b", "c"]


def three_fields(sign=1):
    parts = [
        characteristic(
            *((when(name, "lessThan", n), sign * n * size) for n in range(1, 9)),
            (ALWAYS, sign * 9 * size),
        )
        for name, size in zip(NAMES, (2.5, 5, 7), strict=True)
    ]
    return pmml(scorecard(*parts), **dict.fromkeys(NAMES, "double"))


def sample():
    rng = random.Random(0)
    return pa.table({name: [rng.uniform(0, 9) for _ in range(600)] for name in NAMES})


def at_cut_off(cut_off, key="decline_at_or_below", sign=1):
    settings = {"baselines": {"method": "cutoff"}, "policy": {key: cut_off}}
    return model_of(three_fields(sign), sample(), **settings)


def exported(model, old="", new=""):
    settings = tomllib.loads(model.config_toml().replace(old, new))
    return build(model.definition.pmml, to_config(settings))


def in_format_1(model):
    """The version as the first release stored it."""
    config = replace(model.config, format=1)
    if config.baselines:
        config = replace(config, baselines=replace(config.baselines, cut_off=None))
    return Model(Definition.of(model.definition.pmml, config))


def test_a_cut_off_is_moved_and_all_else_stays():
    stored = Model(lending_policy().definition)
    amended = amend(stored, ["policy.decline_at_or_below=590", "policy.refer_at_or_below = 595"])
    assert [model.score(APPROVED).outcome for model in (stored, amended)] == ["approve", "decline"]
    assert amend(stored).definition == stored.definition
    back = amend(amended, ["policy.decline_at_or_below=540", "policy.refer_at_or_below=555"])
    assert back.definition == stored.definition


@pytest.mark.parametrize(
    ("settings", "changes", "outcome"),
    [
        (["policy.rules.affordability.when=debt_ratio >= 0.1"], {}, "decline"),
        (["policy.rules.affordability="], {"payment": 4000}, "approve"),
        (["policy.rules.new.when=home == 'own'", "policy.rules.new.outcome=refer"], {}, "refer"),
        (['policy.rules.new={when = "amount > 1", outcome = "refer"}'], {}, "refer"),
        (["cards.fraud.policy.decline_at_or_above=40"], {"devices": 2}, "decline"),
        (["cards.fraud="], {"devices": 9}, "approve"),
        (["offer.limit=9000"], {}, "counteroffer"),
        (['values."debt_ratio"=payment / 1000'], {}, "decline"),
    ],
)
def test_rules_cards_and_the_offer_can_be_amended(settings, changes, outcome):
    assert amend(lending_policy(), settings).score(APPROVED | changes).outcome == outcome


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("policy.decline_at_or_bellow=5", "did you mean decline_at_or_below"),
        ("policy.decline_at_or_below=low", "expected float, got str"),
        ("policy.decline_at_or_below", "write KEY=VALUE"),
        ("policy.decline_at_or_below.x=1", "has a value, and no keys"),
        ("policy.rules.absent=", "no such key"),
        ("cards.other.pmml=other.pmml", "it has fraud"),
        ("reference.thin_rows=5", "cannot be set"),
        ("format=1", "unknown key format"),
    ],
)
def test_a_wrong_setting_is_refused(setting, message):
    with pytest.raises(ScorestreamError, match=message):
        amend(lending_policy(), [setting])


def test_a_version_of_the_first_format_is_judged_as_it_was_until_it_is_amended():
    old = in_format_1(card(more='[missing_reasons]\nincome = "TODO"'))
    assert (old.definition.format, old.definition.missing_fixes) == (1, list(Fix))
    assert [finding.code for finding in require_registrable(old)] == ["unfit_wording"]
    new = amend(old)
    assert (new.definition.format, new.definition.missing_fixes) == (2, [])
    with pytest.raises(ScorestreamError, match="is a placeholder"):
        require_registrable(new)


@pytest.mark.parametrize(
    ("settings", "message"),
    [("not JSON", "damaged"), ("[]", "damaged"), (json.dumps({"format": 99}), "upgrade")],
)
def test_settings_that_cannot_be_read_say_so(settings, message):
    with pytest.raises(ScorestreamError, match=message):
        Model(Definition(b"", settings))


@pytest.mark.parametrize(("key", "sign"), [("decline_at_or_below", 1), ("decline_at_or_above", -1)])
def test_baselines_follow_the_cut_off_without_the_sample(key, sign):
    before = at_cut_off(sign * 50, key, sign)
    expected = at_cut_off(sign * 85, key, sign).config.baselines
    assert expected.values != before.config.baselines.values
    assert amend(before, [f"policy.{key}={sign * 85}"]).config.baselines == expected
    edited = exported(before, f"{key} = {sign * 50}", f"{key} = {sign * 85}")
    assert edited.config.baselines == expected
    assert exported(before).definition == before.definition


def test_a_regressions_baselines_follow_the_cut_off_too():
    def at(cut_off):
        settings = {"baselines": {"method": "cutoff"}, "policy": {"decline_at_or_below": cut_off}}
        return model_of(pmml(linear(a=1), a="double"), sample(), **settings)

    moved = amend(at(3), ["policy.decline_at_or_below=4.5"])
    assert moved.config.baselines.values == pytest.approx(at(4.5).config.baselines.values)
    assert moved.config.baselines.values["a"] > 4.5


def test_an_export_of_the_first_format_registers_unless_its_policy_was_edited():
    new = at_cut_off(50)
    old = in_format_1(new)
    reference = replace(
        old.config.reference, policy_digest=policy_digest(old), cut_off_baselines={}
    )
    old = Model(Definition.of(old.definition.pmml, replace(old.config, reference=reference)))
    assert exported(old).config.baselines == amend(old).config.baselines == new.config.baselines
    with pytest.raises(ScorestreamError, match="measured under another cut-off"):
        exported(old, "below = 50", "below = 85")
    with pytest.raises(ScorestreamError, match="measured under another cut-off"):
        amend(old, ["policy.decline_at_or_below=85"])


def test_baselines_that_cannot_be_recomputed_are_refused():
    stale = [
        (at_cut_off(50), "policy.decline_at_or_below=50.25", "choose a round cut-off from"),
        (at_cut_off(50), "baselines.method=mean", "--sample"),
    ]
    for model, setting, message in stale:
        with pytest.raises(ScorestreamError, match=message):
            amend(model, [setting])
        assert amend(model, [setting], sample()).config.baselines != model.config.baselines


def test_a_rule_can_be_added_at_the_end_of_an_export():
    text = lending_policy(sample=pa.Table.from_pylist([APPROVED])).config_toml()
    more = '[[policy.rules]]\nwhen = "amount > 1"\noutcome = "refer"\ncode = "new"'
    assert len(to_config(tomllib.loads(text + more)).policy.rules) == 2
    assert "\noutcomes = [1, 0, 0, 0]\n" in text


def test_a_sample_need_not_have_the_other_cards_inputs():
    rows = [APPROVED, APPROVED | {"payment": 3000}, APPROVED | {"devices": 3}]
    whole = lending_policy(sample=pa.Table.from_pylist(rows))
    partial = lending_policy(sample=pa.Table.from_pylist(rows).drop_columns("devices"))
    assert (whole.reference.outcomes, partial.reference.outcomes) == ([1, 0, 2, 0], [0, 0, 0, 0])
    assert whole.reference.characteristics == partial.reference.characteristics
    assert whole.config.reference.rules == partial.config.reference.rules
    assert require_registrable(partial) == []
    assert amend(whole).definition == whole.definition
    assert require_registrable(amend(whole, ["policy.decline_at_or_below=545"])) == []
    assert amend(whole, ["offer.limit=1"]).reference.outcomes == [0, 0, 0, 0]
