"""Train a scorecard from a table of past loans."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from scorestream.errors import ScorestreamError

if not all(map(find_spec, ("scipy", "threadpoolctl"))):
    raise ScorestreamError("Training needs its extra; install it with: pip install '.[train]'")

from scorestream.training.card.summary import Summary
from scorestream.training.options import Options
from scorestream.training.run import Trained, train

if TYPE_CHECKING:
    from scorestream.training.estimator import ScorecardClassifier as ScorecardClassifier

__all__ = ["Options", "Summary", "Trained", "train"]


def __getattr__(name: str) -> object:
    """Import `ScorecardClassifier` when it is asked for, since scikit-learn is optional."""
    if name != "ScorecardClassifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if find_spec("sklearn") is None:
        raise ScorestreamError("ScorecardClassifier needs scikit-learn: pip install scikit-learn")
    from scorestream.training.estimator import ScorecardClassifier

    return ScorecardClassifier
