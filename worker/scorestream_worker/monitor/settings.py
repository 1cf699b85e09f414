"""The [monitor] section of the settings."""

from typing import Annotated

import msgspec

from scorestream.reports.statistics.stability import PSI_ACT


class MonitorSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    group: str = "scorestream-monitor"
    psi_threshold: Annotated[float, msgspec.Meta(gt=0)] = PSI_ACT
    metrics_host: str = "127.0.0.1"
    metrics_port: Annotated[int, msgspec.Meta(ge=0, le=65535)] | None = None
