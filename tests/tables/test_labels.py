import numpy as np
import pyarrow as pa
import pytest

from scorestream.errors import ScorestreamError
from scorestream.tables.labels import TargetLabels, target_labels

STATUSES = ["Fully Paid", "charged  off ", "Current", "None", "NA", None]


def test_a_third_value_is_never_guessed_to_be_good():
    with pytest.raises(ScorestreamError, match=r"--good .* status are good: current, fully paid$"):
        target_labels(STATUSES, "status", bad=["Charged Off"])
    with pytest.raises(ScorestreamError, match="give --bad and --good"):
        target_labels(STATUSES, "status")
    labels = target_labels(STATUSES, "status", bad=["Charged Off"], good=["Fully Paid"])
    np.testing.assert_equal(labels.bad_flags(pa.array(STATUSES)), [0, 1, *[np.nan] * 4])


@pytest.mark.parametrize(
    ("values", "options", "bad", "good"),
    [
        (["1.0", "0", "NA", "\\N", "."], {}, "1", "0"),
        (["Good", "BAD", "None"], {}, "bad", "good"),
        ([True, False], {"bad": ["1"]}, "true", "false"),
        ([1, 2], {"good": ["1"]}, "2", "1"),
        (["Late", "None"], {"bad": ["late"], "good": ["none"]}, "late", "none"),
    ],
)
def test_the_one_value_left_is_the_other_side(values, options, bad, good):
    assert target_labels(values, "default", **options) == TargetLabels((bad,), (good,))


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, 2], {}, "unclear which value of y is bad; give --bad 1 or --bad 2"),
        (["a", "b"], {"bad": ["c"]}, "y is never c; it has a, b"),
        (["a", "b"], {"bad": ["a"], "good": ["A"]}, "both --bad and --good"),
        (range(50), {"bad": ["1"]}, "y has 50 different values, so it is no outcome$"),
        (["NA"], {}, "y has no values"),
    ],
)
def test_labels_in_doubt_are_refused(values, options, message):
    with pytest.raises(ScorestreamError, match=message):
        target_labels(values, "y", **options)
