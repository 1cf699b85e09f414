"""Train a scorecard from a table of past loans."""

from importlib.util import find_spec

from scorestream.errors import ScorestreamError

if not all(map(find_spec, ("scipy", "threadpoolctl"))):
    raise ScorestreamError("Training needs its extra; install it with: pip install '.[train]'")

from scorestream.training.card.summary import Summary
from scorestream.training.options import Options
from scorestream.training.run import Trained, train

__all__ = ["Options", "Summary", "Trained", "train"]
