"""Arrays, sparse matrices and weights, as the library takes them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

# The most cells of a sparse matrix that are made dense: to train on, and at a time to predict.
MOST_CELLS = 2**31
BLOCK_CELLS = 2**24
# Up to this many rows, scikit-learn takes all of them in each step.
ONE_BATCH = 200


def dense(X: Any) -> NDArray[Any]:
    """An aligned array, from a validated one or a sparse matrix."""
    if isinstance(X, np.ndarray):
        return np.require(X, requirements="A")
    if X.shape[0] * X.shape[1] > MOST_CELLS:
        raise ValueError(
            f"a sparse matrix is made dense to train on, and {X.shape} is past the limit of "
            f"{MOST_CELLS} cells; use fewer columns, or partial_fit on some rows at a time"
        )
    return np.asarray(X.astype(np.float32).toarray())


def blocks(X: Any) -> list[Any]:
    """A validated array whole, or a sparse matrix in pieces that are small once they are dense."""
    if isinstance(X, np.ndarray):
        return [X]
    rows = max(1, BLOCK_CELLS // X.shape[1])
    return [X[start : start + rows] for start in range(0, X.shape[0], rows)]


def weights(sample_weight: Any, rows: int) -> NDArray[np.float32]:
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    each: NDArray[np.float32] = check_array(
        sample_weight, dtype=np.float32, ensure_2d=False, input_name="sample_weight"
    )
    if each.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {each.shape}, but there are {rows} rows")
    if each.min() < 0 or not each.any():
        raise ValueError("each sample_weight must be zero or more, and one above zero")
    return each


def merge_equal_rows(
    X: NDArray[Any], y: NDArray[Any], each: NDArray[np.float32] | None
) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.float32]]:
    """Each different row once, in a fixed order, with its total weight.

    A weight of 2 then gives the very model that two copies of the row would.
    """
    groups: dict[bytes, list[int]] = {}
    each = np.ones(len(X), np.float32) if each is None else each
    for row in np.flatnonzero(each).tolist():
        groups.setdefault(X[row].astype(np.float32).tobytes() + y[row].tobytes(), []).append(row)
    ordered = [groups[key] for key in sorted(groups)]
    firsts = [rows[0] for rows in ordered]
    return X[firsts], y[firsts], np.array([each[rows].sum() for rows in ordered], np.float32)
