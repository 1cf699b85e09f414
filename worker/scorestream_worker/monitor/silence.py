"""Noticing that a model's applications have stopped, judged against that model's own rhythm.

A quiet night is no alert. A silence is one only if the same hours were busy in earlier weeks or,
for a younger model, on earlier days, or else in the time just before it.
"""

from collections.abc import Callable
from datetime import datetime, timedelta

from scorestream_worker.monitor.alert_rules import AlertChange

# At an even rate, a span that usually has this many is empty about once in 500 million times.
USUAL_DECISIONS = 20
_SHORTEST_SILENCE = timedelta(minutes=1)
# So much is left off each end of a silence, so that a feed may start or end a little off time.
_GRACE = 0.1
# The rhythms to try, and how many of their earlier turns to look at.
_RHYTHMS = [(timedelta(weeks=1), 4), (timedelta(days=1), 6)]
_RECENT_TURNS = 3


def judge_silence(
    first_at: datetime,
    last_at: datetime,
    now: datetime,
    was_busy: Callable[[datetime, datetime], bool],
) -> AlertChange | None:
    """Return an alert if it is unusual that nothing was decided since `last_at`.

    `first_at` is the model's first decision. `was_busy` says whether a span had USUAL_DECISIONS.
    """
    silence = now - last_at
    if silence < _SHORTEST_SILENCE:
        return None
    start = last_at + silence * _GRACE
    end = now - silence * _GRACE
    busy = [was_busy(start - shift, end - shift) for shift in _shifts(start - first_at, silence)]
    # Among several turns, one may have been a holiday.
    quiet_allowed = 1 if len(busy) > _RECENT_TURNS else 0
    if not busy or busy.count(False) > quiet_allowed:
        return None
    minutes = silence / timedelta(minutes=1)
    message = (
        f"No application has been decided for {minutes:,.0f} minutes,"
        f" in which there are usually {USUAL_DECISIONS} or more"
    )
    return AlertChange("raised", "silence", None, now, silence.total_seconds(), 0, message)


def _shifts(history: timedelta, silence: timedelta) -> list[timedelta]:
    """How far back each comparable span lies."""
    for period, turns in _RHYTHMS:
        shifts = [period * turn for turn in range(1, turns + 1)]
        if known := [shift for shift in shifts if silence <= shift <= history]:
            return known
    recent = [silence * turn for turn in range(1, _RECENT_TURNS + 1)]
    return recent if recent[-1] <= history else []
