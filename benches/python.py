#!/usr/bin/env python3
"""Times the Python package beside scikit-learn's MLP, and a data frame beside the command.

Both get float64 arrays, the same settings, a fixed number of epochs, and all the CPU's cores. They
take turns, and medians count.
"""

import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy
import pandas
import wgpu_mlp
from sklearn import neural_network

# Rows, columns, classes, hidden layers and epochs.
PROBLEMS = {
    "tiny": (150, 4, 3, (100,), 200),
    "small": (2_000, 20, 2, (100,), 50),
    "medium": (50_000, 54, 7, (128, 64), 5),
    "image-sized": (20_000, 784, 10, (256,), 3),
    "wide": (10_000, 100, 5, (512, 512), 3),
}
RNG = numpy.random.default_rng(0)


def in_turns(*contenders: Callable[[], object], calls: int = 1, rounds: int = 5) -> list[float]:
    """Each one's seconds for a call."""

    def seconds(work: Callable[[], object]) -> float:
        # BLAS's threads spin for a while after their work, which would slow the next contender.
        time.sleep(0.3)
        return timeit.timeit(work, number=calls) / calls

    times = [[seconds(work) for work in contenders] for _ in range(rounds)]
    return [statistics.median(own) for own in zip(*times, strict=True)]


def beside_scikit_learn() -> None:
    print("| Data | Rows × columns | fit, s | One row, µs | All rows, ms |\n|---|---|---|---|---|")
    gains = []
    for name, (rows, columns, classes, hidden, epochs) in PROBLEMS.items():
        X = RNG.normal(size=(rows, columns))
        y = (X @ RNG.normal(size=(columns, classes))).argmax(axis=1)
        settings: dict[str, Any] = {"solver": "adam", "max_iter": epochs}
        settings["n_iter_no_change"] = epochs
        models = [
            wgpu_mlp.MLPClassifier(hidden, device="cpu", **settings),
            neural_network.MLPClassifier(hidden, **settings),
        ]
        fit = in_turns(*(partial(it.fit, X, y) for it in models))
        one = in_turns(*(partial(it.predict, X[:1]) for it in models), calls=2000)
        whole = in_turns(*(partial(it.predict, X) for it in models), calls=3)
        cells = [
            f"{ours * unit:.3g} against {theirs * unit:.3g}: {theirs / ours:.1f}×"
            for (ours, theirs), unit in [(fit, 1), (one, 1e6), (whole, 1e3)]
        ]
        print(f"| {name} | {rows:,} × {columns} | {' | '.join(cells)} |", flush=True)
        gains.append(fit[1] / fit[0])
    print(f"\nfit is {statistics.geometric_mean(gains):.1f} times faster in the geometric mean.")


def beside_the_command(folder: str) -> None:
    """With one epoch of a small network, so that the way in is most of the time."""
    X = pandas.DataFrame(RNG.normal(size=(1_000_000, 18))).add_prefix("c")
    X = X.assign(town=RNG.choice([f"town {at}" for at in range(50)], len(X)))
    y = (X.c0 * X.c1).rename("y")
    X.assign(y=y).to_parquet(f"{folder}/table.parquet")
    line = "train table.parquet --target y --hidden 16 --epochs 1 --device cpu --out model"
    command = [sys.executable, "-m", "wgpu_mlp", *line.split()]
    frame, parquet = in_turns(
        partial(wgpu_mlp.MLPRegressor(hidden_layer_sizes=16, max_iter=1, device="cpu").fit, X, y),
        partial(subprocess.run, command, cwd=folder, check=True, capture_output=True),
    )
    print(
        f"A million rows of 20 columns: {frame:.2f} s from a frame, {parquet:.2f} s from Parquet."
    )


warnings.simplefilter("ignore")
beside_scikit_learn()
with tempfile.TemporaryDirectory() as scratch:
    beside_the_command(scratch)
