"""A scorecard as a scikit-learn classifier. This module alone needs scikit-learn."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin  # type: ignore[import-untyped]
from sklearn.utils import Tags, multiclass, validation  # type: ignore[import-untyped]

from scorestream.training.data.columns import Floats
from scorestream.training.options import Encoding, Label, Method, Options, WeightKind
from scorestream.training.run import train

_TARGET = "(the target)"
_WEIGHT = "(the weight)"


class ScorecardClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Trains as `train` does, and predicts from the finished card's points.

    The parameters are those of `Options`. `bad` is by default the greater of the two classes.
    After `fit`, `trained_` is the card, with its report and its `save`. The columns of an array
    are named x0, x1 and so on, and count as chosen, so none is left out as an id or a leak.
    """

    def __init__(
        self,
        *,
        bad: Label | None = None,
        features: Sequence[str] = (),
        exclude: Sequence[str] = (),
        force: Sequence[str] = (),
        bins: Mapping[str, Any] | None = None,
        binning: Method = "auto",
        max_bins: int | None = None,
        min_share: float | None = None,
        max_variables: int | None = None,
        encoding: Encoding = "dummy",
        constraints: Mapping[str, Any] | Sequence[Mapping[str, Any]] = (),
        selection: Mapping[str, Any] | None = None,
        scale: Mapping[str, float] | None = None,
        decimals: int = 0,
        weight_kind: WeightKind = "sampling",
    ) -> None:
        self.bad = bad
        self.features = features
        self.exclude = exclude
        self.force = force
        self.bins = bins
        self.binning = binning
        self.max_bins = max_bins
        self.min_share = min_share
        self.max_variables = max_variables
        self.encoding = encoding
        self.constraints = constraints
        self.selection = selection
        self.scale = scale
        self.decimals = decimals
        self.weight_kind = weight_kind

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train a card on a frame, whose columns may hold text, or on an array of numbers."""
        outcomes = validation.validate_data(self, y=y)
        table = self._table(X, reset=True)
        validation.check_consistent_length(X, outcomes)
        self._set_classes(outcomes)
        is_bad = outcomes == self.classes_[self._bad_position]
        settings = self.get_params() | {"bad": 1, "bins": self.bins or {}}
        if not hasattr(self, "feature_names_in_"):
            settings["features"] = self.features or table.column_names
        table = table.append_column(_TARGET, pa.array(is_bad.astype(np.int8)))
        if sample_weight is not None:
            weights = _checked_weights(sample_weight, is_bad)
            table = table.append_column(_WEIGHT, pa.array(weights))
            settings["weight"] = _WEIGHT
        self.trained_ = train(table, Options(_TARGET, **settings))
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the chance of each of `classes_` that the card's scale gives each row's score."""
        validation.check_is_fitted(self)
        scores = self.trained_.model.score_batch(self._table(X, reset=False))
        for row, error in scores.errors.items():
            raise ValueError(f"Row {row} cannot be scored: {error}")
        chances = [1 - scores.bad_probability, scores.bad_probability]
        return np.column_stack(chances if self._bad_position else chances[::-1])

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the likelier class of each row."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likelier])

    def _set_classes(self, outcomes: NDArray[Any]) -> None:
        multiclass.check_classification_targets(outcomes)
        self.classes_ = np.unique(outcomes)
        if len(self.classes_) > 2:
            raise ValueError("Only binary classification is supported. A loan is good or bad")
        if len(self.classes_) < 2:
            raise ValueError("y has one class, and a card needs both good and bad loans")
        if self.bad is not None and self.bad not in self.classes_.tolist():
            raise ValueError(f"bad={self.bad!r} is not one of the classes of y")
        self._bad_position = 1 if self.bad is None else self.classes_.tolist().index(self.bad)

    def _table(self, X: Any, reset: bool) -> pa.Table:
        """Return the rows with named columns, once they are known to be as `fit` saw them."""
        names = list(getattr(X, "column_names", getattr(X, "columns", ())))
        if names and all(isinstance(name, str) for name in names):
            validation.validate_data(self, X, reset=reset, skip_check_array=True)
            return pa.table(X).select(names)
        numbers = validation.validate_data(
            self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan"
        )
        unnamed = [f"x{position}" for position in range(numbers.shape[1])]
        columns = [pa.array(column, from_pandas=True) for column in numbers.T]
        return pa.table(columns, names=list(getattr(self, "feature_names_in_", unnamed)))


def _checked_weights(sample_weight: ArrayLike, is_bad: NDArray[np.bool_]) -> Floats:
    weights: Floats = validation.check_array(sample_weight, ensure_2d=False, dtype=np.float64)
    if weights.shape != is_bad.shape:
        raise ValueError("sample_weight must have one number for each row")
    if not (weights[is_bad].any() and weights[~is_bad].any()):
        raise ValueError("sample_weight is zero for all of one class")
    return weights
