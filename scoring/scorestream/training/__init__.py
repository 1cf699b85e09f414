"""Train a scorecard from a table of past loans."""

from importlib.util import find_spec

from scorestream.errors import ScorestreamError

if find_spec("scipy") is None:
    raise ScorestreamError("Training needs SciPy; install it with: pip install '.[train]'")

from scorestream.training.options import Options
from scorestream.training.summary import Summary
from scorestream.training.trained import Trained, train

__all__ = ["Options", "Summary", "Trained", "train"]
