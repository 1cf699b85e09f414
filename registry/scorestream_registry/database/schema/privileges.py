"""The roles, and the privileges that each needs. Every `db upgrade` makes PostgreSQL agree.

Each module of tables declares, with `allow`, who may do what with them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal


class Role(StrEnum):
    """What a login may do in one database."""

    MAKER = "maker"
    CHECKER = "checker"
    OPERATOR = "operator"
    WORKER = "worker"
    AUDITOR = "auditor"
    UNDERWRITER = "underwriter"
    PRIVACY = "privacy"


EVERY_ROLE = tuple(Role)


@dataclass(frozen=True)
class Privilege:
    """One GRANT: `actions` on the object `name`, for the logins that hold any of `roles`."""

    actions: str
    kind: Literal["TABLE", "SEQUENCE", "FUNCTION"]
    name: str
    roles: tuple[Role, ...]


PRIVILEGES: list[Privilege] = []


def allow(actions: str, *, on: str | Sequence[str], to: Role | Sequence[Role]) -> None:
    """Declare privileges in GRANT's words, such as "SELECT, INSERT" or "UPDATE (leaf, salt)".

    `on` names tables or views; for "USAGE", sequences; and for "EXECUTE", functions with their
    argument types. A function that is declared can be called by no other login, so `to=()` keeps
    it for the owner and the owner's triggers.
    """
    roles = (to,) if isinstance(to, Role) else tuple(to)
    for name in [on] if isinstance(on, str) else on:
        if actions == "EXECUTE":
            PRIVILEGES.append(Privilege(actions, "FUNCTION", name, roles))
        elif actions == "USAGE":
            PRIVILEGES.append(Privilege(actions, "SEQUENCE", name, roles))
        else:
            PRIVILEGES.append(Privilege(actions, "TABLE", name, roles))
