"""These tests run against an installed wheel, and the `mlp` command that it holds."""

import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def mlp():
    def run(line):
        command = [Path(sysconfig.get_path("scripts")) / "mlp", *line.split()]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def arrays():
    return make_classification(600, 8, n_informative=5, n_classes=3, class_sep=2, random_state=0)


@pytest.fixture
def houses():
    """Numbers with missing values, text, a declared category, booleans and dates."""
    rng, rows = np.random.default_rng(0), 300
    X = pd.DataFrame(
        {
            "area": rng.uniform(30, 200, rows).round(1),
            "rooms": rng.integers(1, 7, rows),
            "town": rng.choice(["Ayr", "Bath", "Cork"], rows),
            "kind": pd.Categorical(rng.choice(["flat", "house"], rows)),
            "garden": rng.random(rows) < 0.5,
            "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D"),
        }
    )
    y = (2 * X.area + 90 * (X.town == "Bath") + rng.normal(0, 5, rows)).round(1).rename("price")
    X.loc[::17, "area"] = np.nan
    X.loc[::23, "town"] = None
    return X, y
