from datetime import UTC, datetime, timedelta

import pytest

from scorestream.errors import ScorestreamError
from scorestream_registry.models import rollout, versions
from scorestream_registry.models.deployments import live_deployments
from scorestream_registry.models.feature_names import note_feature_names
from tests.support.cards import card
from tests.support.estate import Estate, wait_until

TOMORROW = datetime.now(UTC) + timedelta(days=1)


@pytest.fixture
def estate(tmp_path, database):
    """Three approved versions of `loan`, none of them live."""
    estate = Estate(tmp_path, database)
    estate.v1, estate.v2, estate.v3 = (estate.register("loan", card(n)) for n in (510, 520, 530))
    return estate


def live(estate, at=None):
    with estate.transaction("operator") as connection:
        return {each.role: each.version for each in live_deployments(connection, "loan", at)}


def operate(estate, act, *arguments):
    with estate.transaction("operator") as connection:
        return act(connection, "loan", *arguments, "Because")


def test_registering_never_deploys_and_the_same_content_is_one_version(estate):
    assert estate.register("loan", card(520), approve=False) == estate.v2
    assert (estate.count("versions"), live(estate)) == (3, {})


def test_a_promotion_ends_the_lesser_role_and_the_history_keeps_each_state(estate):
    estate.deploy(estate.v1)
    steps = [
        estate.deploy(estate.v2, role="shadow"),
        estate.deploy(estate.v2, role="challenger", percent=10),
        estate.deploy(estate.v2, at=TOMORROW),
    ]
    assert [live(estate, step.effective_at) for step in steps] == [
        {"champion": 1, "shadow": 2},
        {"champion": 1, "challenger": 2},
        {"champion": 2},
    ]
    assert live(estate, TOMORROW - timedelta(microseconds=1)) == {"champion": 1, "challenger": 2}


def test_each_rollback_goes_further_back_and_cancels_what_is_scheduled(estate):
    for version in (estate.v1, estate.v2, estate.v3):
        estate.deploy(version)
    estate.deploy(estate.v3, at=TOMORROW)
    operate(estate, rollout.rollback)
    assert live(estate) == live(estate, TOMORROW) == {"champion": 2}
    operate(estate, rollout.rollback)
    assert live(estate) == {"champion": 1}
    with pytest.raises(ScorestreamError, match="no version of loan was live before loan@1"):
        operate(estate, rollout.rollback)
    history = estate.sql("SELECT version FROM deployment_history ORDER BY effective_at")
    assert [version for (version,) in history] == [1, 2, 3, 2, 1]


def test_rolling_back_a_new_challenger_keeps_the_champion(estate):
    estate.deploy(estate.v1)
    estate.deploy(estate.v2)
    estate.deploy(estate.v3, role="challenger", percent=5)
    operate(estate, rollout.rollback)
    assert live(estate) == {"champion": 2}


def test_cancelling_and_withdrawing_end_only_what_they_name(estate):
    estate.deploy(estate.v1)
    estate.deploy(estate.v2, role="shadow")
    estate.deploy(estate.v3, at=TOMORROW)
    operate(estate, rollout.cancel)
    assert live(estate, TOMORROW) == {"champion": 1, "shadow": 2}
    operate(estate, rollout.withdraw, "shadow")
    assert live(estate) == {"champion": 1}


def test_withdrawing_the_champion_ends_everything_so_that_it_can_retire(estate):
    estate.deploy(estate.v1)
    estate.deploy(estate.v2, role="challenger", percent=5)
    estate.deploy(estate.v3, at=TOMORROW)
    operate(estate, rollout.withdraw, "champion")
    assert live(estate) == live(estate, TOMORROW) == {}
    with estate.transaction("operator") as connection:
        versions.review(connection, "retire", estate.v1, "Product closed")
    with pytest.raises(ScorestreamError, match="retired"):
        estate.deploy(estate.v1)


def test_deployments_that_make_no_sense_are_refused(estate):
    with pytest.raises(ScorestreamError, match="beside another version"):
        estate.deploy(estate.v2, role="shadow")
    estate.deploy(estate.v1)
    for version, how, refusal in [
        (estate.v1, {"role": "shadow"}, "beside another version"),
        (estate.v2, {"role": "challenger"}, "needs --percent"),
        (estate.v2, {"role": "challenger", "percent": 100}, "below 100"),
        (estate.v2, {"role": "challenger", "percent": float("nan")}, "below 100"),
        (estate.v2, {"percent": 10}, "only a challenger"),
        (estate.v2, {"at": TOMORROW - timedelta(days=2)}, "future"),
    ]:
        with pytest.raises(ScorestreamError, match=refusal):
            estate.deploy(version, **how)
    assert live(estate, TOMORROW) == {"champion": 1}


def test_a_version_that_needs_a_feature_nobody_sends_is_refused_unless_it_is_named(estate):
    estate.deploy(estate.v1)
    with estate.transaction("worker") as connection:
        note_feature_names(connection, {"loan": {"Income", "home"}})
    estate.deploy(estate.v2)
    needy = estate.register("loan", card(income="salary"))
    with pytest.raises(ScorestreamError, match="--allow-missing salary"):
        estate.deploy(needy)
    assert live(estate) == {"champion": 2}
    assert "salary" in estate.deploy(needy, allow_missing=["salary"]).reason


def soon():
    return datetime.now(UTC) + timedelta(seconds=3)


def test_rollback_passes_over_a_version_that_was_replaced_before_its_time(estate):
    estate.deploy(estate.v1)
    at = soon()
    estate.deploy(estate.v2, at=at)
    estate.deploy(estate.v3, at=at)
    wait_until(lambda: live(estate) == {"champion": 3})

    operate(estate, rollout.rollback)

    assert live(estate) == {"champion": 1}


def test_rollback_leaves_a_champion_whose_own_trial_began_after_its_promotion(estate):
    estate.deploy(estate.v1)
    estate.deploy(estate.v2, role="challenger", percent=10, at=soon())
    estate.deploy(estate.v2)
    wait_until(lambda: "challenger" in live(estate))

    operate(estate, rollout.rollback)

    assert live(estate) == {"champion": 1}
