"""When a session ends, and how long a failed sign-in makes the next one wait."""

import pytest
from sqlalchemy import create_engine

from scorestream_registry.notice_desk import Lender, NoticeSettings
from scorestream_web.console.sessions import Sessions
from scorestream_web.console.settings import ConsoleSettings, Installation
from scorestream_web.console.throttle import Throttle


class Clock:
    seconds = 0

    def __call__(self):
        return self.seconds


@pytest.mark.parametrize(("step_minutes", "last_good_minute"), [(31, 0), (30, 600)])
def test_a_session_ends_when_idle_and_after_a_working_day(step_minutes, last_good_minute):
    clock = Clock()
    installation = Installation("sqlite://", Lender(), NoticeSettings())
    sessions = Sessions(installation, ConsoleSettings(), clock)
    token = sessions.open("checker", create_engine("sqlite://"))
    while sessions.find(token):
        clock.seconds += 60 * step_minutes
    assert clock.seconds / 60 - step_minutes == last_good_minute


def test_each_failure_doubles_the_wait_up_to_a_minute():
    throttle = Throttle(free=3, clock=Clock())
    waits = []
    for _ in range(10):
        throttle.begin_try("checker")
        waits.append(throttle.seconds_to_wait("checker"))
    assert waits == [0, 0, 1, 2, 4, 8, 16, 32, 60, 60]
    assert throttle.seconds_to_wait("operator") == 0
