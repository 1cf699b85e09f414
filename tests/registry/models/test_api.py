"""The registry's Python API."""

import re
import tomllib
from datetime import UTC, datetime, timedelta

import pytest

from scorestream.errors import ScorestreamError
from scorestream.reports import render_html
from scorestream.scoring import FailedCheck, build
from scorestream.scoring.config import to_config
from scorestream_registry import NotPermitted, Role, VersionId, VersionNotFound
from scorestream_registry.models.feature_names import note_feature_names
from tests.support import ROOT, cards
from tests.support.cards import card
from tests.support.estate import Estate

TOMORROW = datetime.now(UTC) + timedelta(days=1)


@pytest.fixture
def estate(tmp_path):
    """loan@1 is live, and loan@2, which declines at 520 and not 540, is approved."""
    estate = Estate(tmp_path)
    estate.release("loan", card())
    estate.register("loan", card(520))
    return estate


@pytest.fixture
def registry(estate):
    with estate.registry() as registry:
        yield registry


def test_a_script_cannot_register_what_the_check_refuses(registry):
    unworded = cards.toml().replace('home = "Type of residence"', "")
    with pytest.raises(FailedCheck, match="home"):
        registry.register("loan", build(cards.pmml(), to_config(tomllib.loads(unworded))))
    assert len(registry.versions()) == 2


def test_repeating_an_act_that_holds_adds_nothing(registry):
    three, four = (registry.register("loan", card(cutoff)).version for cutoff in (503, 504))
    acts = [
        lambda: registry.approve(three, "Validated"),
        lambda: registry.reject(four, "Wrong"),
        lambda: registry.deploy(three, "Trial", role="challenger", percent=5),
        lambda: registry.deploy(three, "Wider", role="challenger", percent=10),
        lambda: registry.withdraw("loan", "challenger", "Over"),
        lambda: registry.deploy(three, "Later", at=TOMORROW),
        lambda: registry.cancel("loan", "Postponed"),
        lambda: registry.deploy("loan@2", "Now"),
        lambda: registry.retire(three, "Unused"),
        lambda: registry.withdraw("loan", "champion", "Closed"),
    ]
    for act in acts:
        assert act().changed
        history = registry.history("loan")
        assert not act().changed
        assert registry.history("loan") == history
    with pytest.raises(ScorestreamError, match="retired"):
        registry.approve(three, "Again")


def test_a_digest_names_a_version(registry):
    digest = card(520).definition.digest
    for written in (digest, digest[:12], f"sha256:{digest}", digest.upper()):
        assert registry.version(f"loan@{written}").version == 2
    assert registry.deploy(f"loan@{digest}", "Go").started[0].version == 2
    for wrong in (digest[:11], "0" * 64, "3", ""):
        with pytest.raises(VersionNotFound, match="the latest is loan@2"):
            registry.approve(f"loan@{wrong}", "Fine")


def test_a_dry_run_says_what_will_change_and_a_stale_one_is_refused(tmp_path, database):
    estate = Estate(tmp_path, database)
    estate.release("loan", card())
    estate.release("loan", card(520))
    estate.release("loan", card(510), at=TOMORROW)
    with estate.registry("operator") as registry:
        history = registry.history("loan")
        plan = registry.rollback("loan", "Declines doubled", dry_run=True)
        assert registry.history("loan") == history
        assert "decline_at_or_below" in render_html(registry.preview(plan))
        done = registry.rollback("loan", "Declines doubled", based_on=plan.based_on)
        for result in plan, done:
            changes = result.started, result.ended, result.cancelled
            assert [[each.version for each in part] for part in changes] == [[1], [2], [3]]
        with pytest.raises(ScorestreamError, match="has changed since"):
            registry.rollback("loan", "Declines doubled", based_on=plan.based_on)


def test_each_login_learns_its_roles_and_what_waits(tmp_path, postgres_database):
    estate = Estate(tmp_path, postgres_database)
    estate.release("loan", card())
    waiting = estate.register("loan", card(520), approve=False)
    for role in Role:
        with estate.registry(role) as registry:
            assert (registry.login(), registry.roles()) == (role, {role})
            assert [each.id for each in registry.awaiting_approval()] == [waiting]
            assert [each.name for each in registry.status().versions] == ["loan@1"]
            assert "520" in render_html(registry.diff(waiting))
    with estate.registry("maker") as registry, pytest.raises(NotPermitted, match="checker role"):
        registry.approve("loan@1", "That holds already, but not by this login's right")


def test_an_amendment_is_a_new_version_that_needs_approval(registry):
    amended = registry.amend("loan@1", ["policy.decline_at_or_below=550"], "Tighter")
    assert amended.version == VersionId("loan", 3)
    assert registry.load("loan@3").score({"income": 20_000, "home": "own"}).outcome == "decline"
    reason = registry.history("loan")[-1].reason
    assert reason == "Tighter [Amends loan@1: policy.decline_at_or_below=550]"
    with pytest.raises(ScorestreamError, match="not approved"):
        registry.deploy("loan@3", "Tonight")
    assert registry.amend("loan@1").version == VersionId("loan", 1)
    with pytest.raises(FailedCheck, match="home"):
        registry.amend("loan@1", ["reasons.home="])


def test_no_feature_name_is_stored(tmp_path, database):
    estate = Estate(tmp_path, database)
    estate.release("loan", card())
    with estate.transaction("worker") as connection:
        note_feature_names(connection, {"loan": {"income", "home", "jane.doe@example.com"}})
    rows = estate.sql("SELECT * FROM seen_features")
    assert len(rows) == 3
    assert "jane" not in repr(rows)


def test_the_page_on_the_api(tmp_path, postgres_database, monkeypatch, capsys):
    served = Estate(tmp_path, postgres_database)
    (served.folder / "card.pmml").write_bytes(cards.pmml())
    (served.folder / "model.toml").write_text(cards.toml())
    monkeypatch.chdir(served.folder)
    for role in Role:
        monkeypatch.setenv(f"{role.upper()}_DATABASE_URL", served.url(role))
    page = (ROOT / "docs/registry-api.md").read_text()
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert served.sql("SELECT version FROM deployment_history ORDER BY id") == [(1,), (2,)]
    assert "personal-loan@2 champion" in capsys.readouterr().out
    assert "520" in (served.folder / "review.html").read_text()
