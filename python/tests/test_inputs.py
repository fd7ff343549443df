"""Arrays and frames of every kind, and the files that the command shares."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import wgpu_mlp
from scipy import sparse
from wgpu_mlp import MLPClassifier, MLPRegressor

QUICK = {"hidden_layer_sizes": (16,), "max_iter": 5}


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.float16),
        lambda X: X.astype(np.longdouble),
        lambda X: X.astype(">f8"),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X.tolist(),
        sparse.csr_matrix,
        sparse.coo_array,
    ],
)
def test_any_array_gives_the_same_model(arrays, convert):
    X, y = arrays[0].astype(np.float16).astype(float), arrays[1]
    found = MLPClassifier(**QUICK).fit(convert(X), y).predict_proba(convert(X))
    np.testing.assert_array_equal(found, MLPClassifier(**QUICK).fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda X: pa.concat_tables([pa.table(X)[:100], pa.table(X)[100:]]),
        lambda X: X.convert_dtypes(),
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X.astype({"town": object}),
        lambda X: X.assign(sold=X.sold.dt.tz_localize("Asia/Tokyo")),
        lambda X: X.assign(sold=X.sold.dt.date),
    ],
)
def test_any_frame_gives_the_same_model(houses, convert):
    X, y = houses
    expected = MLPRegressor(**QUICK).fit(X, y).predict(X)
    model = MLPRegressor(**QUICK).fit(convert(X), y)
    np.testing.assert_array_equal(model.predict(convert(X)), expected)
    np.testing.assert_array_equal(model.predict(X), expected)


def test_columns_are_matched_by_name(houses):
    X, y = houses
    model = MLPRegressor(**QUICK).fit(X, y)
    shuffled = X[X.columns[::-1]].assign(extra=1j)
    np.testing.assert_array_equal(model.predict(shuffled), model.predict(X))
    with pytest.raises(ValueError, match="lacks.*town"):
        model.predict(X.drop(columns="town"))
    with pytest.warns(UserWarning, match="town"):
        model.predict(X.assign(town="Derry"))


@pytest.mark.parametrize("kind", [MLPRegressor, MLPClassifier])
def test_a_frame_gives_the_commands_model_and_each_opens_the_others(houses, mlp, kind):
    X, y = houses
    y = y if kind is MLPRegressor else y.gt(250).map({True: "dear", False: "cheap"})
    X.assign(price=y).to_csv("houses.csv", index=False)
    mlp("train houses.csv --target price --out command.safetensors")
    model = kind().fit(X, y)
    model.save(Path("python.safetensors"))
    answers = [mlp(f"predict {it}.safetensors houses.csv") for it in ("python", "command")]
    assert answers[0] == answers[1]
    opened = wgpu_mlp.load("command.safetensors")
    np.testing.assert_array_equal(opened.predict(X), model.predict(X))
    np.testing.assert_array_equal(opened.coefs_[0], model.coefs_[0])
    printed = pd.read_csv(io.StringIO(answers[0])).prediction
    assert opened.score(X, printed) == pytest.approx(1)
    assert model.cross_validated_["rows"] == len(X)


def test_a_frame_with_several_targets_labels_or_weights(houses):
    X, y = houses
    both = pd.DataFrame({"price": y, "rooms": X.rooms})
    assert MLPRegressor().fit(X, both).score(X, both) > 0.9
    labels = np.column_stack([y > 250, X.garden])
    assert MLPClassifier().fit(X, labels).score(X, labels) > 0.9
    doubled, shifted = pd.concat([X, X]), pd.concat([y, y + 100])
    weights = np.repeat([9, 1], len(X))
    # One fit's offset has a standard deviation of about 5 over seeds.
    models = [MLPRegressor(random_state=seed).fit(doubled, shifted, weights) for seed in range(10)]
    assert np.mean([model.predict(X) - y for model in models]) == pytest.approx(10, abs=5)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda X: X.assign(area=np.inf), "area"),
        (lambda X: X.assign(area=1j), "area"),
        (lambda X: X.assign(area=[[1]] * len(X)), "area"),
        (lambda X: pl.from_pandas(X.assign(area=[[1]] * len(X))), "area"),
        (lambda X: X.rename(columns={"rooms": "area"}), "two columns"),
        (lambda X: X[[]], "no columns"),
        (lambda X: X[:7], "inconsistent"),
        (lambda X: X[["area"]].to_numpy(), "NaN"),
        (lambda X: np.full((len(X), 2), 1e300), "too large"),
        (lambda X: X.to_numpy(), "string"),
        (lambda X: X.area, "2-dimensional"),
    ],
)
def test_bad_input_is_refused_and_the_last_model_stays(houses, spoil, cause):
    X, y = houses
    model = MLPRegressor(**QUICK).fit(X, y)
    expected = model.predict(X)
    with pytest.raises((ValueError, TypeError), match=cause):
        model.fit(spoil(X), y)
    np.testing.assert_array_equal(model.predict(X), expected)


def test_a_bad_row_or_file_is_refused(arrays):
    model = MLPClassifier(**QUICK).fit(*arrays)
    for row, cause in [([np.nan] * 8, "NaN"), ([np.inf] * 8, "infinity"), ([1.0], "features")]:
        with pytest.raises(ValueError, match=cause):
            model.predict(np.array([row]))
    with pytest.raises(FileNotFoundError):
        wgpu_mlp.load("absent")
    with pytest.raises(ValueError, match="test_inputs"):
        wgpu_mlp.load(__file__)
