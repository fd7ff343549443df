"""Training, for both estimators: from their arguments to a native run."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import validate_data

from . import _arrays, _frames, _settings
from ._fitted import FLOATS, Fitted
from ._native import Model, Run, Table
from ._progress import Progress

if TYPE_CHECKING:
    from ._native import Column, Rows

Self = TypeVar("Self", bound="BaseMLP")


@dataclass(frozen=True)
class Target:
    """`y`, as the number of each row's class, or as a column of values for each output."""

    values: NDArray[Any]
    # The loss of a textbook run, and whether the recipe must take it too.
    loss: str
    is_loss_fixed: bool
    labels: list[str] = field(default_factory=list)
    # The estimator's `classes_`.
    classes: NDArray[Any] | None = None

    def columns(self) -> list[Column]:
        if self.labels:
            return [(self.values.astype(np.int32), self.labels, True)]
        return [np.ascontiguousarray(column, np.float64) for column in self.values.T]


@dataclass(kw_only=True, eq=False, repr=False)
class BaseMLP(Fitted):
    solver: str | None = None
    alpha: float | None = None
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float | None = None
    power_t: float = 0.5
    max_iter: int | None = None
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = 0
    tol: float | None = None
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float | None = None
    beta_2: float | None = None
    epsilon: float | None = None
    n_iter_no_change: int | None = None
    max_fun: int = 15000
    device: str = "auto"
    precision: str = "f32"
    n_jobs: int | None = None

    def _target(self, y: Any, classes: Any, *, goes_on: bool) -> Target:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self: Self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains on an array, a sparse matrix or a data frame."""
        return self._fit(X, y, sample_weight, None, is_partial=False)

    def _fit(self: Self, X: Any, y: Any, weights: Any, classes: Any, *, is_partial: bool) -> Self:
        before = dict(self.__dict__)
        try:
            self._train(X, y, weights, classes, is_partial=is_partial)
        except BaseException:
            # A fit that fails must not leave the old model with the new data's columns.
            if self.__dict__.get("_model") is before.get("_model"):
                self.__dict__ = before
            raise
        return self

    def _train(self, X: Any, y: Any, weights: Any, classes: Any, *, is_partial: bool) -> None:
        params = self.get_params()
        _settings.check(params)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if is_partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        goes_on = self.__sklearn_is_fitted__() and (is_partial or self.warm_start)
        is_textbook = bool(self.solver or (self._is_textbook if goes_on else is_partial))
        if is_textbook:
            params = _settings.with_textbook_defaults(params)
        rows = self._training_rows(X, goes_on=goes_on, is_textbook=is_textbook)
        target = self._target(y, classes, goes_on=goes_on)
        check_consistent_length(range(len(rows)), target.values)
        weights = None if weights is None else _arrays.weights(weights, len(rows))

        values: NDArray[Any] | None = target.values
        names: list[str] = []
        if isinstance(rows, Table):
            columns = target.columns()
            names = (
                self._facts["targets"] if goes_on else _target_names(y, len(columns), rows.names)
            )
            rows, values = rows.with_columns(list(zip(names, columns, strict=True))), None
        elif (
            len(rows) <= _arrays.ONE_BATCH
            and self.batch_size == "auto"
            and self.shuffle
            and not self.early_stopping
        ):
            rows, values, weights = _arrays.merge_equal_rows(rows, target.values, weights)

        mean_weight = 1.0 if weights is None else float(weights.mean())
        outputs = 1 if target.labels else target.values.shape[1]
        problem = _settings.Problem(len(rows), mean_weight, target.loss, outputs)
        overrides = _settings.overrides(params, problem, is_new=not goes_on)
        if not goes_on and (is_textbook or target.is_loss_fixed):
            overrides["loss"] = target.loss
        if is_partial:
            overrides |= {"epochs": 1, "schedule": "constant", "gamma": None}
        else:
            overrides |= _settings.stopping(params, problem)
        earlier = self.loss_curve_ if goes_on else []
        overrides["seed"] += len(earlier)
        validation = 0.0 if is_partial or "patience" in overrides else None
        settings = {
            "overrides": overrides,
            "validation": self.validation_fraction if self.early_stopping else validation,
            "targets": names,
            "classes": target.labels,
            "is_partial": is_partial,
        }
        text = json.dumps(settings, default=lambda number: number.item())
        run = Run(rows, values, weights, text, self._device(), self._model if goes_on else None)

        def adopt(model: Model, facts: str) -> None:
            self._adopt(model, target.classes, problem.loss_factor, earlier, json.loads(facts))
            self._is_textbook = is_textbook

        _follow(run, Progress(bool(self.verbose), len(earlier), problem.loss_factor), adopt)
        if is_textbook and not is_partial and self.n_iter_ == params["max_iter"]:
            message = f"Maximum iterations ({self.n_iter_}) reached, and the loss is still falling."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _training_rows(self, X: Any, *, goes_on: bool, is_textbook: bool) -> Rows:
        if goes_on:
            rows = self._rows(X)
            if isinstance(rows, Table) and self._facts["columns"] is None:
                order = _frames.to_table(X).names
                return _numbers(X)[:, [order.index(name) for name in rows.names]]
            return rows if isinstance(rows, Table) else _arrays.dense(rows)
        if not _frames.is_frame(X):
            self._columns = None
            return _arrays.dense(validate_data(self, X, accept_sparse="csr", dtype=list(FLOATS)))
        table = _frames.to_table(X)
        self._columns, self.n_features_in_ = table.names, len(table.names)
        self.__dict__.pop("feature_names_in_", None)
        if _frames.has_names(X):
            self.feature_names_in_ = np.array(table.names, object)
        # Plain numbers are an array if they have no names, or if the run is scikit-learn's.
        if (
            (is_textbook or not _frames.has_names(X))
            and table.is_numeric
            and hasattr(X, "__array__")
        ):
            numbers = _numbers(X)
            return table if np.isnan(numbers).any() else numbers
        return table


def _numbers(frame: Any) -> NDArray[Any]:
    return np.asarray(check_array(frame, dtype=list(FLOATS), ensure_all_finite="allow-nan"))


def _target_names(y: Any, count: int, taken: list[str]) -> list[str]:
    """The names of y's columns, or others if it has none that are free."""
    own = list(getattr(y, "columns", [getattr(y, "name", None)]))
    if all(isinstance(it, str) and it for it in own) and len(set(own) - set(taken)) == count:
        return own
    stem = "target"
    while any(name.startswith(stem) for name in taken):
        stem = "_" + stem
    return [stem] if count == 1 else [f"{stem}_{at}" for at in range(count)]


def _follow(run: Run, progress: Progress, adopt: Callable[[Model, str], None]) -> None:
    """Waits for a run. At Ctrl-C, the model so far is kept if it is ready in half a second."""
    outcome = None
    try:
        while outcome is None:
            outcome = run.wait(0.1)
            progress.show(*run.progress())
    except KeyboardInterrupt:
        run.stop()
        outcome = outcome or run.wait(0.5)
        raise
    finally:
        run.stop()
        if outcome is not None:
            adopt(*outcome)
