"""A batch that is taken for an ordinary one ends as it would had everything been looked up."""

import itertools
import random
from contextlib import closing

import pytest

from tests.support.cards import application, card
from tests.support.desk import Desk
from tests.support.letters import DECLINE
from tests.support.office import APPROVED, REFERRED


def message(model, number, rng):
    """An approval, or the same event as a careless producer might send it."""
    changes = [
        {"features": REFERRED},
        {"features": {"income": 90_000}},
        {"features": {"income": "lots"}},
        {"features": None},
        {"model": f"{model}-undeployed"},
        {"application_id": f"{model}-other"},
        {"applicant_id": f"{model}-other"},
    ]
    sent = application(f"{model}{number}", model=model, **APPROVED)
    return sent | rng.choice(changes) if rng.random() < 0.6 else sent


def history(office, model, seed, is_trusting):
    """The answers to many small batches, after an erasure and between other changes."""
    rng = random.Random(seed)
    office.release(model, card())
    answers = []
    with closing(Desk(office, topic=model)) as desk:
        desk.offsets = itertools.count()
        desk.decide(*(application(f"{model}{n}", model=model, **APPROVED) for n in range(2)))
        office(f"audit erase A{model}1 --reason Request --retention-months 0")
        for step in range(120):
            if step % 30 == 10:
                office.release(model, card(income="salary" if step % 60 == 10 else "income"))
            elif step == 20:
                office(f"audit override A{model}0 --model {model} {DECLINE}")
            if is_trusting:
                desk.decider._batches_with_lookup = 0
            else:
                desk.decider._store.forget()
            numbers = [rng.randrange(step // 3 + 3) for _ in range(rng.choice([1, 1, 3]))]
            answers += desk.settle(*(message(model, number, rng) for number in numbers))
    letters = office.count(f"dead_letters WHERE topic = '{model}'")
    told = "version", "score", "outcome", "decided_by"
    return [[a[key] for key in told] if isinstance(a, dict) else a for a in answers], letters


@pytest.mark.parametrize("seed", [1, 2])
def test_trusting_a_batch_changes_no_answer_and_no_dead_letter(served, seed):
    served.lift_retention()
    answers, letters = history(served, "looked-up", seed, is_trusting=False)

    assert history(served, "trusted", seed, is_trusting=True) == (answers, letters)
    assert all(each in answers for each in (None, "conflicting_event", "invalid_value"))
    served("audit verify")
