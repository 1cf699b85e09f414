"""How long records are kept."""

from calendar import monthrange
from datetime import date
from typing import Annotated

import msgspec
from sqlalchemy import Connection, func, select

from scorestream.errors import ScorestreamError
from scorestream_registry.compliance.staff_actions import locked_action_log, require_reason
from scorestream_registry.database.errors import NotPermitted
from scorestream_registry.database.schema.compliance import retention_periods
from scorestream_registry.database.session import has_logins

REGULATION_B_MONTHS = 25
LOAN_MONTHS = 120
MOST_MONTHS = 1200

Months = Annotated[int, msgspec.Meta(ge=0, le=MOST_MONTHS)]


class Retention(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`[retention]` of scorestream.toml. With no months at all, even today's records may go."""

    months: Months | None = None
    """By default the period that the database holds."""
    loan_months: Months = LOAN_MONTHS
    """How long a purge spares approvals and counteroffers, which become loans."""


def recorded_months(connection: Connection) -> int:
    """The retention period that the database's owner last recorded, or else Regulation B's."""
    latest = select(retention_periods.c.months).order_by(retention_periods.c.seal.desc()).limit(1)
    months: int | None = connection.scalar(latest)
    return REGULATION_B_MONTHS if months is None else months


def months_in_force(connection: Connection, asked: int | None) -> int:
    """PostgreSQL enforces its recorded period, so there a setting can only lengthen it.

    Whoever can write to a SQLite file is its owner, and gets the period that they ask for.
    """
    recorded = recorded_months(connection)
    if asked is None:
        return recorded
    return max(asked, recorded) if has_logins(connection) else asked


def record_months(connection: Connection, months: int, reason: str) -> None:
    """Record a new retention period. On PostgreSQL only the database's owner can."""
    if not 0 <= months <= MOST_MONTHS:
        raise ScorestreamError(f"a retention period is 0 to {MOST_MONTHS} months, not {months}")
    may_record = select(func.has_table_privilege(retention_periods.name, "INSERT"))
    if has_logins(connection) and not connection.scalar(may_record):
        raise NotPermitted("recording a retention period needs the login of the database's owner")
    with locked_action_log(connection) as log:
        log.add(retention_periods, [{"months": months, "reason": require_reason(reason)}])


def add_months(day: date, months: int) -> date:
    """The same day of a later month, or that month's last day."""
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))
