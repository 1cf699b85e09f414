"""Who may do what with overrides, notices, holds and erasure orders."""

from scorestream_registry.database.schema.privileges import Role, allow

_ACTS = ["override_records", "notice_records", "sendings", "holds", "releases"]
_VIEWS = ["overrides", "notices", "legal_holds", "held", "erasures"]

allow(
    "SELECT",
    on=[*_ACTS, "erasure_orders", *_VIEWS],
    to=[Role.AUDITOR, Role.UNDERWRITER, Role.PRIVACY],
)
allow("INSERT", on=[*_ACTS, "erasure_orders"], to=Role.PRIVACY)
allow("UPDATE", on=_ACTS, to=Role.PRIVACY)
allow("INSERT", on="override_records", to=Role.UNDERWRITER)
# `redrive` leaves out what an underwriter has decided since.
allow("SELECT (application_id, model, recorded_at)", on="override_records", to=Role.WORKER)
