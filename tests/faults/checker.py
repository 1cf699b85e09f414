"""The one checker, which holds Kafka and SQL to the ledger of what was sent."""

from collections import Counter
from datetime import datetime

import msgspec
import numpy as np
from sqlalchemy import text

from scorestream.scoring import OUTCOMES
from scorestream_registry.database.connection import connect
from scorestream_registry.verification.verify import verify
from tests.faults.traffic import POOL


class Decision(msgspec.Struct, gc=False):
    event_id: str
    decided_at: datetime
    score: float
    outcome: str
    reasons: msgspec.Raw


def check(drill):
    """Raises unless nothing was lost, doubled or altered. Returns what it counted."""
    sent = drill.traffic.sent[: drill.traffic.next_number]
    right = [drill.model.score(features) for features in drill.traffic.pool]
    answers = [msgspec.json.decode(each, type=Decision) for each in drill.traffic.answers]
    # A decision that a client was given is on the topic once, however often it was asked for.
    sent = sent.copy()
    answered = [int(answer.event_id) for answer in answers]
    sent[answered] = np.maximum(sent[answered], 1)
    recorded_at = _check_records(drill, sent, right)
    _check_decisions(drill, answers, recorded_at, right)
    copies = _check_published(drill, recorded_at, right)
    assert not np.flatnonzero(copies < sent).size, "an input was not answered"
    _check_dead_letters(drill)
    engine = connect(drill.estate.url("auditor"))
    assert verify(engine).findings == []
    engine.dispose()
    return {
        "inputs": int(sent.sum()) + drill.traffic.poison.total(),
        "decisions": int(np.count_nonzero(sent)),
        "repeats": int(sent.sum() - np.count_nonzero(sent)),
        "dead_letters": drill.traffic.poison.total(),
        "republished": int((copies - sent).sum()),
    }


def _check_records(drill, sent, right):
    """Every event that was sent, and no other, has one row with the right result."""
    rows = np.zeros(len(sent), int)
    recorded_at = np.zeros(len(sent))
    scores = np.array([result.score for result in right])
    outcomes = np.array([OUTCOMES.index(result.outcome) for result in right])
    query = text(
        "SELECT event_id::bigint, extract(epoch FROM decided_at)::float8, score, "
        "array_position(CAST(:outcomes AS text[]), outcome) - 1 FROM audit_log"
    ).execution_options(yield_per=100_000)
    with drill.estate.transaction("auditor") as connection:
        for chunk in connection.execute(query, {"outcomes": list(OUTCOMES)}).partitions():
            numbers, times, score, outcome = map(np.array, zip(*chunk, strict=True))
            np.add.at(rows, numbers, 1)
            recorded_at[numbers] = times
            assert (score == scores[numbers % POOL]).all(), "a wrong score is recorded"
            assert (outcome == outcomes[numbers % POOL]).all(), "a wrong outcome is recorded"
    assert not np.flatnonzero(rows != (sent > 0)).size, "the log is not one row for each event"
    return recorded_at


def _check_published(drill, recorded_at, right):
    """Every published decision is the recorded one. Returns how often each was published."""
    copies = np.zeros(len(recorded_at), int)
    decode = msgspec.json.Decoder(Decision).decode
    confirmed = set()
    for messages in drill.estate.batches("decisions"):
        decisions = [decode(message.value()) for message in messages]
        numbers = _check_decisions(drill, decisions, recorded_at, right, confirmed)
        np.add.at(copies, numbers, 1)
    return copies


def _check_decisions(drill, decisions, recorded_at, right, confirmed=None):
    """Each is on record, at that time, and right. Returns their events' numbers."""
    confirmed = set() if confirmed is None else confirmed
    numbers = np.array([int(decision.event_id) for decision in decisions], int)
    times = np.array([decision.decided_at.timestamp() for decision in decisions])
    assert recorded_at[numbers].all(), "a decision was given out that is not recorded"
    same = abs(times - recorded_at[numbers]) < 5e-7
    for redecided in drill.redecided:
        same |= (numbers >= redecided.start) & (numbers < redecided.stop)
    assert same.all(), "an event has two decisions"
    results = {
        (index, decision.score, decision.outcome, bytes(decision.reasons))
        for index, decision in zip((numbers % POOL).tolist(), decisions, strict=True)
    }
    for index, score, outcome, reasons in results - confirmed:
        assert (score, outcome) == (right[index].score, right[index].outcome)
        assert msgspec.json.decode(reasons) == msgspec.to_builtins(right[index].reasons)
    confirmed |= results
    return numbers


def _check_dead_letters(drill):
    """The poison, and nothing else, is recorded once and published."""
    recorded = drill.estate.sql('SELECT partition, "offset" FROM dead_letters', role="auditor")
    assert set(map(tuple, recorded)) == set(drill.traffic.poison)
    assert Counter(map(tuple, recorded)) <= drill.traffic.poison
    sources = (letter["source"] for letter in drill.estate.read("dead_letters"))
    assert {(each["partition"], each["offset"]) for each in sources} == set(drill.traffic.poison)
