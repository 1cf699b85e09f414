from datetime import UTC, datetime

import pytest

from scorestream_worker.monitor.outcome_messages import sending_time

NOW = datetime(2027, 1, 4, tzinfo=UTC)


@pytest.mark.parametrize("seconds", [None, -0.001, NOW.timestamp() + 60, NOW.timestamp() * 1000])
def test_a_missing_or_future_timestamp_counts_as_now(seconds):
    assert sending_time(seconds, NOW) == NOW


def test_an_ordinary_timestamp_is_kept():
    assert sending_time(1_767_225_600.0, NOW) == datetime(2026, 1, 1, tzinfo=UTC)
