"""Every kind of fault once, over every group protocol, with and without transactions."""

import pytest

from ops.local.process import NotInstalled
from tests.faults.__main__ import run, schedule
from tests.faults.faults import FAULTS


def test_every_fault_ends_in_recovery_or_a_named_stop_with_nothing_lost():
    names = schedule(len(FAULTS), seed=0)
    assert sorted(names) == sorted(FAULTS)
    try:
        counts = run(names, events=3000 * len(names), seed=0)
    except NotInstalled as error:
        pytest.skip(str(error))
    assert counts["decisions"] >= 3000 * len(names)
    assert min(counts["repeats"], counts["dead_letters"], counts["republished"]) > 0
