"""Nothing that an applicant is told or owed depends on where a batch ends."""

import random
from contextlib import closing, suppress

import pytest

from scorestream.errors import ScorestreamError
from tests.support.applicants import DECLINE, DECLINED, UNREADABLE, owed, sent_for
from tests.support.cards import application, card
from tests.support.desk import Desk
from tests.support.office import APPROVED

MODELS = ["loan", "loan", "loan", "card", "laon"]
PEOPLE = ["", "", "P", "P", "Q", "PQ"]


def made_up_event(rng, id, earlier):
    """Some take an earlier one's `event_id`, and so are repeats or conflicts."""
    is_reused = earlier and rng.random() < 0.3
    return application(
        0,
        application_id=id,
        event_id=rng.choice(earlier)["event_id"] if is_reused else f"{id}-{len(earlier)}",
        model=rng.choice(MODELS),
        applicants=[{"applicant_id": f"{id}-{person}"} for person in rng.choice(PEOPLE)] or None,
        **rng.choice([APPROVED, APPROVED, APPROVED, {}, UNREADABLE]),
    )


def play(desk, log, id, seed, *, in_batches):
    """Send a made-up history of events and overrides. Return the answers, and what stood."""
    rng = random.Random(seed)
    sent = []
    story = []
    for _turn in range(3):
        first = len(sent)
        for _ in range(rng.randint(1, 4)):
            sent.append(made_up_event(rng, id, sent))
        for batch in [sent[first:]] if in_batches else [[event] for event in sent[first:]]:
            answers = desk.settle(*batch)
            story += [each["outcome"] if isinstance(each, dict) else each for each in answers]
        story.append(sorted(map(standing, log.statuses(id))))
        person = rng.choice([None, f"{id}-P", f"{id}-Q"])
        with suppress(ScorestreamError):
            log.override(id, "withdrawn", "Phoned", model="loan", applicant_id=person)
    return story


def standing(status):
    person = (status.applicant_id or " ")[-1]
    failed = status.failed_correction
    return status.model, person, str(status.outcome), status.pending_steps, failed is not None


@pytest.mark.parametrize("first_seed", [0, 40])
def test_no_outcome_depends_on_where_a_batch_ends(embedded, first_seed):
    embedded.release("card", card())
    seeds = range(first_seed, first_seed + 40)
    with closing(Desk(embedded)) as desk, embedded.audit_log("underwriter") as log:
        apart = [play(desk, log, f"A{seed}", seed, in_batches=False) for seed in seeds]
        together = [play(desk, log, f"B{seed}", seed, in_batches=True) for seed in seeds]

    assert together == apart
    answers = {each for story in apart for each in story if isinstance(each, str)}
    assert answers >= {"approve", "refer", "withdrawn", "conflicting_event", "unknown_model"}


def test_a_conflict_that_follows_a_decision_in_its_batch_waits_to_be_scored(office):
    office.decide(sent_for("P", 1, **APPROVED))

    office.decide(sent_for("Q", 2, **APPROVED), sent_for("Q", 1))

    assert owed(office) == {("Q", "scoring")}


@pytest.mark.parametrize(
    "other", [sent_for("Q", 2, model="card", **UNREADABLE), sent_for("Q", 1, **APPROVED)]
)
def test_neither_another_products_dead_letter_nor_a_repeat_names_a_person(embedded, other):
    embedded.release("card", card())
    embedded.decide(sent_for(None, 1, **APPROVED), sent_for("P", 3, **APPROVED))
    embedded(DECLINE)

    embedded.decide(other, sent_for(None, 4, **APPROVED))

    assert embedded.final() == {("A1", "P"): DECLINED}
