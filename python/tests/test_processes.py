"""Threads, processes, devices and Ctrl-C."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client
from sklearn.model_selection import GridSearchCV
from wgpu_mlp import MLPClassifier, MLPRegressor

NO_DRIVERS = {"WGPU_BACKEND": "vulkan", "VK_DRIVER_FILES": "none", "VK_ICD_FILENAMES": "none"}


def python(code, **environment):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done


def fitted(data):
    return MLPClassifier((16,), max_iter=5).fit(*data).predict_proba(data[0])


def test_threads_train_and_predict_at_once(arrays):
    model = MLPClassifier((16,), max_iter=5).fit(*arrays)
    with ThreadPoolExecutor(4) as pool:
        answers = [*pool.map(fitted, [arrays] * 4), *pool.map(model.predict_proba, [arrays[0]] * 9)]
    assert all((it == answers[0]).all() for it in answers)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_predicts_and_trains(houses):
    model = MLPRegressor(hidden_layer_sizes=16, max_iter=5).fit(*houses)
    expected = model.predict(houses[0])

    def child():
        assert (model.predict(houses[0]) == expected).all()
        assert (model.fit(*houses).predict(houses[0]) == expected).all()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


def test_other_threads_run_meanwhile_and_ctrl_c_keeps_the_model(arrays):
    endless = MLPClassifier(solver="adam", max_iter=10**9, n_iter_no_change=np.inf)
    # In a shell's background job, Python starts with no handler for Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        endless.fit(*arrays)
    assert endless.score(*arrays) > 0.8


def test_verbose_prints_each_epoch(arrays, capsys):
    model = MLPClassifier((16,), max_iter=3, verbose=True).fit(*arrays)
    assert f"Iteration 3, loss = {model.loss_:.8f}" in capsys.readouterr().out


def test_importing_loads_no_driver():
    code = "from wgpu_mlp import MLPClassifier; print(open('/proc/self/maps').read())"
    assert "vulkan" not in python(code).stdout


def test_a_gpu_matches_the_cpu_and_its_pickle_loads_where_there_is_none(arrays):
    model = MLPClassifier((16,), max_iter=5, device="gpu").fit(*arrays)
    assert "CPU" not in model.device_
    np.testing.assert_allclose(model.predict_proba(arrays[0]), fitted(arrays), atol=1e-3)
    Path("model.pickle").write_bytes(pickle.dumps((model, arrays)))
    code = "import pickle; m, rows = pickle.load(open('model.pickle', 'rb')); print(m.score(*rows))"
    done = python(code, **NO_DRIVERS)
    assert float(done.stdout) == model.score(*arrays)
    assert "device='auto'" in done.stderr


def test_a_dask_cluster_gives_the_local_answers(houses):
    def search():
        grid = {"hidden_layer_sizes": [(4,), (16,)]}
        return GridSearchCV(MLPRegressor(max_iter=20, n_jobs=1), grid, cv=2, n_jobs=2).fit(*houses)

    def score(part, model):
        return pd.DataFrame({"price": model.predict(part), "process": os.getpid()}, part.index)

    local = search()
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        with joblib.parallel_config("dask"):
            remote = search()
        parts = dd.from_pandas(houses[0], npartitions=4)
        meta = {"price": float, "process": int}
        scored = parts.map_partitions(score, remote.best_estimator_, meta=meta).compute()
    scores = [it.cv_results_["mean_test_score"].tolist() for it in (local, remote)]
    assert scores[0] == scores[1]
    np.testing.assert_allclose(scored.price, local.predict(houses[0]), rtol=1e-6)
    assert os.getpid() not in set(scored.process)
