"""The model registry and the audit log, in PostgreSQL or SQLite.

    engine = connect("postgresql://maker@db.example.com/scorestream")
    Registry(engine).register("personal-loan", model)

Each name is imported when it is first used, so that no command pays for the others.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scorestream_registry.audit_log import AuditLog
    from scorestream_registry.database.connection import connect
    from scorestream_registry.database.errors import DatabaseUnavailable, NotPermitted
    from scorestream_registry.database.schema.privileges import Role
    from scorestream_registry.model_registry import Registry
    from scorestream_registry.models.version_id import VersionId
    from scorestream_registry.models.versions import VersionNotFound
    from scorestream_registry.notice_desk import NoticeDesk

__all__ = [
    "AuditLog",
    "DatabaseUnavailable",
    "NotPermitted",
    "NoticeDesk",
    "Registry",
    "Role",
    "VersionId",
    "VersionNotFound",
    "connect",
]

_MODULES = {
    "AuditLog": "audit_log",
    "DatabaseUnavailable": "database.errors",
    "NotPermitted": "database.errors",
    "NoticeDesk": "notice_desk",
    "Registry": "model_registry",
    "Role": "database.schema.privileges",
    "VersionId": "models.version_id",
    "VersionNotFound": "models.versions",
    "connect": "database.connection",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
