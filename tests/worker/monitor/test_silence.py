"""Silence is judged against a feed's own rhythm."""

from bisect import bisect_right
from datetime import UTC, datetime, timedelta

import pytest

from scorestream_worker.monitor.silence import USUAL_DECISIONS, judge_silence

MONDAY = datetime(2027, 1, 4, tzinfo=UTC)


def feed(days, is_open):
    """One application a minute while the feed is open."""
    minutes = (MONDAY + timedelta(minutes=minute) for minute in range(round(days * 24 * 60)))
    return [moment for moment in minutes if is_open(moment)]


def office(moment):
    return moment.weekday() < 5 and 9 <= moment.hour < 17


def nightly(moment):
    return moment.hour == 2


def always(moment):
    return True


def alerts(times, now):
    def was_busy(after, through):
        return bisect_right(times, through) - bisect_right(times, after) >= USUAL_DECISIONS

    return judge_silence(times[0], times[-1], now, was_busy) is not None


@pytest.mark.parametrize(
    ("days", "is_open", "silent_hours", "expected"),
    [
        (30.5, office, 0.2, False),  # Wednesday noon: twelve minutes prove nothing.
        (30.5, office, 0.5, True),
        (31, office, 16.5, False),  # The night, and a late start.
        (31, office, 19, True),
        (33, office, 63, False),  # The weekend.
        (3, nightly, 23.5, False),
        (3, nightly, 28, True),
        (0.25, always, 0.5, True),  # A new model is compared with the hours just before.
        (0.02, always, 5, False),  # One file was submitted, and there is no rhythm yet.
    ],
)
def test_only_an_unusual_silence_is_an_alert(days, is_open, silent_hours, expected):
    times = feed(days, is_open)
    assert alerts(times, times[-1] + timedelta(hours=silent_hours)) == expected
