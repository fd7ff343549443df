"""Data frames as native tables.

Frames come through Arrow's C interface. pandas offers that only with pyarrow installed, so its
columns are handed over one by one, and become the same Arrow arrays.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._native import Table

if TYPE_CHECKING:
    from ._native import Column


def label(value: object) -> str:
    """A value as a CSV file would spell it. A whole float is the same label as its integer."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value)  # type: ignore[call-overload]


def _is_pandas(X: object) -> bool:
    return "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame)


def is_frame(X: object) -> bool:
    has_columns = len(getattr(X, "shape", "??")) == 2
    return _is_pandas(X) or (hasattr(X, "__arrow_c_stream__") and has_columns)


def has_names(X: Any) -> bool:
    """Whether a frame's columns have names, and not numbers."""
    return not _is_pandas(X) or all(isinstance(name, str) for name in X.columns)


def to_table(X: Any, wanted: Sequence[str] | None = None) -> Table:
    """All of a frame's columns, or those that are wanted, in that order."""
    if _is_pandas(X):
        columns = [(str(name), series) for name, series in X.items()]
        chosen = [columns[at] for at in _positions([name for name, _ in columns], wanted)]
        return Table([(name, _from_series(name, series)) for name, series in chosen])
    table = Table.from_arrow(X.__arrow_c_stream__())
    return table.select(_positions(table.names, wanted))


def _positions(names: list[str], wanted: Sequence[str] | None) -> list[int]:
    positions = {name: at for at, name in enumerate(names)}
    if not names:
        raise ValueError("X has no columns")
    if repeated := [name for at, name in enumerate(names) if positions[name] != at]:
        raise ValueError(f"X has two columns named {repeated[0]!r}")
    if missing := [name for name in wanted or () if name not in positions]:
        raise ValueError(f"X lacks columns that the model was trained on: {missing[:20]}")
    return [positions[name] for name in wanted or names]


def _from_series(name: str, series: Any) -> Column:
    dtype = series.dtype
    if dtype.name.startswith("period"):
        return _from_series(name, series.dt.to_timestamp())
    if dtype.name == "category":
        codes = series.cat.codes.to_numpy(np.int32)
        return np.ascontiguousarray(codes), [label(it) for it in dtype.categories], True
    if dtype.kind == "f" and isinstance(dtype, np.dtype) and dtype in (np.float32, np.float64):
        return np.asarray(np.require(series.to_numpy(), requirements=["C", "A"]))
    if dtype.kind in "fiu":
        return np.ascontiguousarray(series.to_numpy(np.float64, na_value=np.nan))
    if dtype.kind == "M":
        local = series.dt.tz_localize(None) if getattr(dtype, "tz", None) else series
        if isinstance(local.dtype, np.dtype):
            return np.ascontiguousarray(local.to_numpy("datetime64[us]")).view(np.int64)
    if dtype.kind in "cm":
        raise TypeError(f"column {name!r} has the type {dtype}; convert it to real numbers")
    try:
        codes, values = series.factorize()
    except (TypeError, NotImplementedError) as cause:
        raise TypeError(f"column {name!r} holds neither numbers, text nor dates") from cause
    if dtype.kind == "b":
        return codes.astype(np.int32), [str(bool(it)) for it in values], True
    return codes.astype(np.int32), [label(it) for it in values], False


def array_to_table(X: NDArray[Any], names: Sequence[str]) -> Table:
    """For a model of a table that is asked about an array with the same columns."""

    def column(values: NDArray[Any]) -> Column:
        if values.dtype.kind in "fiu":
            return np.ascontiguousarray(values, np.float64)
        codes = [-1 if it is None or it != it else at for at, it in enumerate(values)]
        return np.array(codes, np.int32), [label(it) for it in values], False

    return Table([(name, column(values)) for name, values in zip(names, X.T, strict=True)])
