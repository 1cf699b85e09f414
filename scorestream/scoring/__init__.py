"""Score applications with a PMML model and its model.toml."""

from scorestream.scoring.amending import amend
from scorestream.scoring.approval.trials import NoExactAnswer
from scorestream.scoring.checks import check, require_registrable
from scorestream.scoring.checks.findings import FailedCheck, Finding
from scorestream.scoring.config import Config, read_config
from scorestream.scoring.definition import Definition
from scorestream.scoring.description import Bin, Characteristic, Description, Input
from scorestream.scoring.formats import Fix
from scorestream.scoring.loading import build, load
from scorestream.scoring.model import Model
from scorestream.scoring.protected import protected_hint
from scorestream.scoring.results import (
    OUTCOMES,
    CardResult,
    Change,
    Explanation,
    Reason,
    Result,
    Scores,
)
from scorestream.scoring.tally import Tally

__all__ = [
    "OUTCOMES",
    "Bin",
    "CardResult",
    "Change",
    "Characteristic",
    "Config",
    "Definition",
    "Description",
    "Explanation",
    "FailedCheck",
    "Finding",
    "Fix",
    "Input",
    "Model",
    "NoExactAnswer",
    "Reason",
    "Result",
    "Scores",
    "Tally",
    "amend",
    "build",
    "check",
    "load",
    "protected_hint",
    "read_config",
    "require_registrable",
]
