"""The formats of a version's settings, and how each changed what a version means.

A stored version decides as it did when it was approved, so a fix that changes decisions applies
only from the format that brought it.
"""

from enum import StrEnum

FORMAT = 2
"""The format of every new version."""


class Fix(StrEnum):
    """A change in what a version means. Its value says what a version with the fix does."""

    THIN_DATA = "refers an application that lacks information which the model has always had"
    BLANK_TEXT = "takes blank text as missing"
    OUTPUT_FIELD = "takes its result from the PMML Output field that transforms it"
    TREE_REASONS = "gives exact TreeSHAP reasons for trees"
    SPECIAL_REASONS = "words the reason for a missing value or a special code as such"
    RULE_FIELDS = "lets a rule read a derived field, and refuses a rule that cannot be evaluated"
    DECIMAL_POINTS = "adds points as decimals, so that a score on a cut-off is exactly on it"
    STRICT_CHECKS = "has been checked for placeholder wording and for protected fields by name"


_FIRST_FORMAT_WITH = dict.fromkeys(Fix, 2)


def has_fix(settings_format: int, fix: Fix) -> bool:
    """Whether versions stored in this format have the fix."""
    return settings_format >= _FIRST_FORMAT_WITH[fix]
