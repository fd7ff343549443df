#!/usr/bin/env python3
"""Compares `mlp train`, with no flag but --target, against CatBoost and LightGBM on public tables.

Every fifth row is the test set, and every contender has its defaults and one thread. The error is
the RMSE, or for classes the root of the Brier score. With --reading, it times reading a million
rows beside pandas instead.
"""

import argparse
import csv
import gzip
import io
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import catboost
import lightgbm
import numpy
import pandas
from contenders import PEERS, run

# Beside those in FOLDER/tables/index.tsv: the file, its target, and whether that holds classes.
TABLES = [
    ("letterdata.csv", "letter", True),
    ("adult-train.csv", "15", True),
    ("credit.csv", "default", True),
    ("housing.csv", "median_house_value", False),
    ("winequality-red.csv", "quality", False),
    ("mpg_raw.csv", "mpg", False),
]
# CatBoost takes too long here, so LightGBM stands in for it.
TOO_SLOW = {"soybean"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help=f"holds tables/, and {[it[0] for it in TABLES]}")
parser.add_argument("--mlp", type=Path, default=PEERS.parents[1] / "target/release/mlp")
parser.add_argument("--reading", action="store_true")
args = parser.parse_args()
warnings.simplefilter("ignore")


@dataclass(frozen=True)
class Score:
    error: float
    log_loss: float | None
    cpu_seconds: float

    def __str__(self) -> str:
        log_loss = "" if self.log_loss is None else f", {self.log_loss:.3g}"
        return f"{self.error:.4g}{log_loss} ({self.cpu_seconds:.1f})"


def scored(answers: Any, labels: list[str] | None, actual: Any, seconds: float) -> Score:
    """`answers` are numbers or, with `labels`, each one's probability."""
    if labels is None:
        return Score(float(numpy.sqrt(numpy.mean((answers - actual) ** 2))), None, seconds)
    truth = actual.astype(str).to_numpy()[:, None] == numpy.array(labels)
    log_loss = -numpy.log((answers * truth).sum(1).clip(1e-15)).mean()
    return Score(float(numpy.sqrt(((answers - truth) ** 2).sum(1).mean())), log_loss, seconds)


def frame(path: Path) -> pandas.DataFrame:
    names = [str(at + 1) for at in range(15)] if "adult" in path.name else None
    separator = ";" if "wine" in path.name else ","
    table = pandas.read_csv(path, sep=separator, names=names, na_values="?", skipinitialspace=True)
    return table.drop(columns="name", errors="ignore")


def ours(train: Path, test: Path, target: str, classes: bool) -> Score:
    def children() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    mlp, model, before = str(args.mlp.resolve()), f"{train}.model", children()
    flags = ["--target", target, "--out", model, "--device", "cpu", "--threads", "1"]
    run([mlp, "train", str(train), *flags], "tables")
    seconds = children() - before
    output, _, _ = run([mlp, "predict", model, str(test), *["--probabilities"] * classes], "tables")
    answers, actual = pandas.read_csv(io.StringIO(output)), frame(test)[target]
    if not classes:
        return scored(answers["prediction"], None, actual, seconds)
    labels = [name.removeprefix("p_") for name in answers.columns[1:]]
    return scored(answers.iloc[:, 1:].to_numpy(), labels, actual, seconds)


def boosted(kind: str, train: Any, test: Any, target: str, classes: bool) -> Score:
    inputs = [table.drop(columns=target) for table in (train, test)]
    text = list(inputs[0].select_dtypes(exclude="number"))
    if kind == "CatBoost":
        inputs = [
            it.assign(**{c: it[c].astype(object).fillna("").astype(str) for c in text})
            for it in inputs
        ]
        model = (catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor)(
            verbose=0, thread_count=1, allow_writing_files=False, cat_features=text
        )
    else:
        kinds = {it: pandas.CategoricalDtype(train[it].dropna().unique()) for it in text}
        inputs = [it.astype(kinds) for it in inputs]
        model = (lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor)(
            verbose=-1, n_jobs=1
        )
    before = time.process_time()
    model.fit(inputs[0], train[target].astype(str) if classes else train[target])
    seconds = time.process_time() - before
    if classes:
        return scored(model.predict_proba(inputs[1]), list(model.classes_), test[target], seconds)
    return scored(model.predict(inputs[1]), None, test[target], seconds)


def compare(file: str, target: str, classes: bool, scratch: Path) -> dict[str, Score]:
    raw, name = (args.folder / file).read_bytes(), Path(file).name.split(".")[0]
    text = (gzip.decompress(raw) if file.endswith(".gz") else raw).decode()
    lines = [line for line in text.splitlines() if line]
    head, rows = ([], lines) if "adult" in name else (lines[:1], lines[1:])
    train, test = scratch / f"{name}-train.csv", scratch / f"{name}-test.csv"
    train.write_text("\n".join(head + [row for at, row in enumerate(rows) if at % 5 != 4]))
    test.write_text("\n".join(head + rows[4::5]))
    problem = (frame(train), frame(test), target, classes)
    scores = {
        "mlp": ours(train, test, target, classes),
        "CatBoost": boosted("LightGBM" if name in TOO_SLOW else "CatBoost", *problem),
        "LightGBM": boosted("LightGBM", *problem),
    }
    ratio = scores["mlp"].error / scores["CatBoost"].error
    cells = " | ".join(map(str, scores.values()))
    print(f"| {name} | {len(rows):,} | {cells} | {ratio:.2f} |", flush=True)
    return scores


def accuracy(scratch: Path) -> None:
    with (args.folder / "tables/index.tsv").open() as file:
        indexed = [
            (f"tables/{it['name']}.csv.gz", it["target"], it["task"] == "classification")
            for it in csv.DictReader(file, delimiter="\t")
        ]
    print("| table | rows | mlp: error, log loss (CPU s) | CatBoost | LightGBM | error ratio |")
    print("| --- | --- | --- | --- | --- | --- |")
    results = [compare(*table, scratch) for table in indexed + TABLES]
    for peer in ["CatBoost", "LightGBM"]:
        pairs = [(it["mlp"], it[peer]) for it in results]
        error = statistics.geometric_mean(a.error / b.error for a, b in pairs)
        log_loss = statistics.geometric_mean(
            a.log_loss / b.log_loss for a, b in pairs if a.log_loss and b.log_loss
        )
        seconds = [sum(pair[side].cpu_seconds for pair in pairs) for side in (0, 1)]
        print(
            f"\nAgainst {peer}: {error:.3f} of its error and {log_loss:.3f} of its log loss,",
            f"in {seconds[0]:.0f} CPU seconds against {seconds[1]:.0f}.",
        )


def reading(scratch: Path) -> None:
    """Our time is a whole `mlp train`, less the one epoch of one unit that it reports."""
    block = pandas.DataFrame(numpy.random.default_rng(0).normal(size=(10_000, 50)).round(4))
    block = block.add_prefix("c")
    body, path = block.to_csv(index=False, header=False), scratch / "large.csv"
    ours = f"train {path} --target c0 --out model --hidden 1 --epochs 1 --device cpu --json"
    ours += " --validation 0"
    theirs = (
        f"import time, pandas; t = time.time(); pandas.read_csv('{path}'); print(time.time() - t)"
    )
    print("\n| rows of 50 columns | mlp, s | pandas.read_csv, s | mlp, peak MB | encoded MB |")
    print("| --- | --- | --- | --- | --- |")
    for rows in [100_000, 1_000_000]:
        with path.open("w") as file:
            file.writelines([",".join(block.columns) + "\n"] + [body] * (rows // len(block)))
        times = []
        for _ in range(7):
            # A child's peak memory counts its parent's, so a small program stands between.
            command = ["/usr/bin/time", "-f", "%e %M", str(args.mlp.resolve()), *ours.split()]
            timed = subprocess.run(command, capture_output=True, text=True, check=True, cwd=scratch)
            seconds, peak = map(float, timed.stderr.splitlines()[-1].split())
            seconds -= json.loads(timed.stdout.splitlines()[-1])["seconds"]
            times.append((seconds, float(run([sys.executable, "-c", theirs], "tables")[0])))
        inputs = int(timed.stderr.split("network")[1].split()[0])
        medians = " | ".join(
            f"{statistics.median(column):.2f}" for column in zip(*times, strict=True)
        )
        print(f"| {rows:,} | {medians} | {peak / 1e3:.0f} | {rows * inputs * 4 / 1e6:.0f} |")


with tempfile.TemporaryDirectory() as folder:
    (reading if args.reading else accuracy)(Path(folder))
