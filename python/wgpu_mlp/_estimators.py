"""The two estimators, and opening a model's file as one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target, unique_labels

from ._base import BaseMLP, Target
from ._frames import label
from ._native import Model
from ._settings import LOSSES, Problem

Classifier = TypeVar("Classifier", bound="MLPClassifier")
Regressor = TypeVar("Regressor", bound="MLPRegressor")


def _checked(y: Any, dtype: Any) -> NDArray[Any]:
    y = check_array(y, dtype=dtype, ensure_2d=False, accept_sparse="csr", input_name="y")
    y = y if isinstance(y, np.ndarray) else y.toarray()
    return np.asarray(column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y)


@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, BaseMLP):
    """A multilayer perceptron for classes, or for several labels a row.

    It takes the parameters of `sklearn.neural_network.MLPClassifier`. Those that are None come
    from a recipe that suits the data, and a data frame needs no preparation. Naming a `solver`
    gives scikit-learn's own defaults instead. `docs/python.md` lists the differences.

    Parameters
    ----------
    device : str, default="auto"
        "auto", "cpu", "gpu", or part of an adapter's name. "auto" leaves a small job on the CPU.
    precision : {"f32", "f16"}, default="f32"
        "f16" needs a GPU.
    n_jobs : int, default=None
        Threads for the CPU. None takes all its cores.
    """

    hidden_layer_sizes: Sequence[int] | int | None = None
    activation: str = "relu"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _target(self, y: Any, classes: Any, *, goes_on: bool) -> Target:
        y = _checked(y, None)
        check_classification_targets(y)
        if y.ndim == 2:
            if type_of_target(y) != "multilabel-indicator":
                raise ValueError("y with several columns must hold only 0 and 1")
            return Target(
                y.astype(np.float32), "binary-cross-entropy", True, [], np.arange(y.shape[1])
            )
        known = self.classes_ if goes_on else np.unique(y if classes is None else classes)
        if goes_on and classes is not None and not np.array_equal(unique_labels(classes), known):
            raise ValueError(f"classes={classes!r} differs from the earlier {known!r}")
        if len(known) < 2:
            raise ValueError(
                f"y has only one class, {label(known[0])}, so there is nothing to learn"
            )
        found, inverse = np.unique(y, return_inverse=True)
        numbers = {value: at for at, value in enumerate(known.tolist())}
        if new := [value for value in found.tolist() if value not in numbers]:
            raise ValueError(f"y has labels that are not among the classes {known!r}: {new[:20]}")
        codes = np.array([numbers[value] for value in found.tolist()], np.uint32)[inverse]
        labels = self._facts["classes"] if goes_on else [label(value) for value in known]
        loss = "binary-cross-entropy" if len(known) == 2 else "cross-entropy"
        return Target(codes, loss, False, labels, known)

    def partial_fit(
        self: Classifier, X: Any, y: Any, sample_weight: Any = None, classes: Any = None
    ) -> Classifier:
        """Trains for one more epoch on these rows. The first call needs all the `classes`."""
        if classes is None and not self.__sklearn_is_fitted__():
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return self._fit(X, y, sample_weight, classes, is_partial=True)

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class, or a 0 or 1 for each label."""
        if hasattr(self, "_facts") and not self._facts["classes"]:
            return (self.predict_proba(X) > 0.5).astype(int)
        numbers = self._ask(Model.classes, X)
        return self.classes_[numbers]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The probability of each of `classes_`."""
        return self._ask(Model.numbers, X)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))


@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, BaseMLP):
    """A multilayer perceptron for one numeric target, or several.

    It takes the parameters of `MLPClassifier`, and one more.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "huber"}, default=None
        None is the squared error, but refuses a few targets that lie far beyond all the others.
    """

    loss: str | None = None
    hidden_layer_sizes: Sequence[int] | int | None = None
    activation: str = "relu"

    def _target(self, y: Any, classes: Any, *, goes_on: bool) -> Target:
        values = np.require(_checked(y, np.float64), requirements="A")
        loss = LOSSES[self.loss or "squared_error"]
        return Target(values.reshape(len(values), -1), loss, self.loss is not None)

    def partial_fit(self: Regressor, X: Any, y: Any, sample_weight: Any = None) -> Regressor:
        """Trains for one more epoch on these rows."""
        return self._fit(X, y, sample_weight, None, is_partial=True)

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Each row's value, or its values for several targets."""
        values = self._ask(Model.numbers, X)
        return values[:, 0] if self.n_outputs_ == 1 else values


def _typed(labels: list[str]) -> NDArray[Any]:
    """Labels as the values that they spell, if all are booleans or all are whole numbers."""
    if set(labels) == {"False", "True"}:
        return np.array([it == "True" for it in labels])
    try:
        numbers = np.array(labels).astype(np.int64)
    except (ValueError, OverflowError):
        return np.array(labels, object)
    return np.asarray(
        numbers if [str(it) for it in numbers] == labels else np.array(labels, object)
    )


def load(
    path: str | os.PathLike[str], *, device: str = "auto", n_jobs: int | None = None
) -> MLPClassifier | MLPRegressor:
    """Opens a file from `save` or from the `mlp` command, as a fitted estimator."""
    model = Model.load(path)
    facts = model.describe()
    outputs, classes = facts["widths"][-1], None
    if facts["classes"]:
        classes = _typed(facts["classes"])
    elif facts["loss"] == "binary-cross-entropy" and outputs > 1:
        classes = np.arange(outputs)
    kind = MLPRegressor if classes is None else MLPClassifier
    estimator = kind(hidden_layer_sizes=tuple(facts["widths"][:-1]), device=device, n_jobs=n_jobs)
    columns = facts["columns"] and [it for it in facts["columns"] if it not in facts["targets"]]
    estimator._columns, estimator._is_textbook = columns, False
    estimator.n_features_in_ = len(columns) if columns else facts["inputs"]
    if facts["has_header"]:
        estimator.feature_names_in_ = np.array(columns, object)
    problem = Problem(facts["rows"], 1.0, facts["loss"], 1 if facts["classes"] else outputs)
    estimator._adopt(model, classes, problem.loss_factor, [], {})
    return estimator
