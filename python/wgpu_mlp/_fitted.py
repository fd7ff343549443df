"""A trained model, as an estimator's fitted attributes and its answers."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import joblib
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _arrays, _frames
from ._native import DeviceError, Model, Table

if TYPE_CHECKING:
    from ._native import Description, Device, Rows

Answer = TypeVar("Answer", bound=NDArray[Any])
FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class _Weights(list[NDArray[np.float32]]):
    def __setitem__(self, index: Any, value: Any) -> None:
        raise TypeError("the weights are a copy, and cannot be changed")


class Fitted(BaseEstimator):
    device: str
    precision: str
    n_jobs: int | None
    early_stopping: bool
    # The names of the training frame's columns.
    _columns: list[str] | None
    _is_textbook: bool
    # The width of the arrays that can go straight to the model, if any can.
    _plain_width = -1
    _may_lack_device = False

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__() and (self.device, self.precision) != ("auto", "f32"):
            self._may_lack_device = True

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the file that `load` and the `mlp` command read."""
        check_is_fitted(self)
        self._model.save(path)

    @property
    def coefs_(self) -> list[NDArray[np.float32]]:
        """Each layer's weights, as [in, out]. Of an ensemble, those of the first member."""
        return _Weights(theta[:, 1:].T for theta in self._layers())

    @property
    def intercepts_(self) -> list[NDArray[np.float32]]:
        """Each layer's bias."""
        return _Weights(theta[:, 0] for theta in self._layers())

    def _layers(self) -> list[NDArray[np.float32]]:
        check_is_fitted(self)
        layers = self._model.layers()
        if len(layers[-1]) > self.n_outputs_:
            # A softmax over two classes is a sigmoid of their difference.
            layers[-1] = np.diff(layers[-1], axis=0)
        for theta in layers:
            theta.flags.writeable = False
        return layers

    def _device(self) -> Device:
        threads = self.n_jobs
        if threads is not None and threads < 0:
            threads = max(1, joblib.cpu_count() + 1 + threads)
        return self.device, self.precision, threads

    def _adopt(
        self,
        model: Model,
        classes: NDArray[Any] | None,
        loss_factor: float,
        earlier: list[float],
        run: dict[str, Any],
    ) -> None:
        """Takes a model, and sets the fitted attributes."""
        facts: Description = model.describe()
        self._model, self._facts = model, facts
        is_plain = facts["columns"] is None and not hasattr(self, "feature_names_in_")
        self._plain_width = facts["inputs"] if is_plain else -1
        if classes is not None:
            self.classes_ = classes
        self.n_layers_ = len(facts["widths"]) + 1
        self.n_outputs_ = 1 if len(facts["classes"]) == 2 else facts["widths"][-1]
        kinds = {"cross-entropy": "softmax" if self.n_outputs_ > 1 else "logistic"}
        kinds["binary-cross-entropy"] = "logistic"
        self.out_activation_ = kinds.get(facts["loss"], "identity")
        self.loss_curve_: list[float] = earlier + [loss * loss_factor for loss in facts["losses"]]
        self.loss_ = self.loss_curve_[-1] if self.loss_curve_ else None
        self.n_iter_ = len(facts["losses"])
        self.t_: int = (self.t_ if earlier else 0) + self.n_iter_ * facts["rows"]
        scores = run.get("validation_scores") if self.early_stopping else None
        self.validation_scores_ = scores and [np.nan if it is None else it for it in scores]
        self.best_validation_score_ = scores and max(self.validation_scores_ or [])
        self.best_loss_ = None if scores else min(self.loss_curve_, default=None)
        self.cross_validated_: dict[str, Any] | None = run.get("cross_validated")
        self.columns_: dict[str, str] = dict(run.get("columns") or facts["features"])
        self.device_: str | None = run.get("device")

    def _rows(self, X: Any) -> Any:
        """What a fitted model is given: a table, an array, or a sparse matrix."""
        check_is_fitted(self)
        facts = self._facts
        if _frames.is_frame(X):
            used = [name for name, _ in facts["features"]]
            own = self._columns if facts["columns"] is None else None
            table = _frames.to_table(X, used if facts["has_header"] else own)
            if not len(table):
                raise ValueError("X has no rows")
            return table
        if facts["columns"] is None or self._columns is None:
            return validate_data(self, X, reset=False, accept_sparse="csr", dtype=list(FLOATS))
        mixed = np.array(X, object) if isinstance(X, list) else X
        array = validate_data(self, mixed, reset=False, dtype=None, ensure_all_finite=False)
        return _frames.array_to_table(array, self._columns)

    def _ask(
        self, ask: Callable[[Model, Rows, Device], tuple[Answer, list[str]]], X: Any
    ) -> Answer:
        # scikit-learn's checks take far longer than one row does, and the library repeats them.
        is_plain = type(X) is np.ndarray and X.shape[1:] == (self._plain_width,)
        if is_plain and X.dtype in FLOATS and X.flags.aligned and len(X):
            return self._ask_rows(ask, X)
        rows = self._rows(X)
        if isinstance(rows, Table):
            return self._ask_rows(ask, rows)
        answers = [self._ask_rows(ask, _arrays.dense(block)) for block in _arrays.blocks(rows)]
        return np.concatenate(answers)  # type: ignore[return-value]

    def _ask_rows(
        self, ask: Callable[[Model, Rows, Device], tuple[Answer, list[str]]], rows: Rows
    ) -> Answer:
        try:
            answers, notes = ask(self._model, rows, self._device())
        except DeviceError as cause:
            if not self._may_lack_device:
                raise
            warnings.warn(f"this pickled model now uses device='auto': {cause}", stacklevel=4)
            self.device, self.precision, self._may_lack_device = "auto", "f32", False
            return self._ask_rows(ask, rows)
        for note in notes:
            warnings.warn(note, stacklevel=4)
        return answers
