"""The estimators among scikit-learn's tools, and beside its own MLP."""

import copy
import inspect
import pickle

import joblib
import numpy as np
import pytest
from sklearn import neural_network
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from wgpu_mlp import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@parametrize_with_checks(
    [MLPClassifier(), MLPRegressor(), MLPClassifier(solver="adam"), MLPRegressor(solver="adam")]
)
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("ours", [MLPClassifier, MLPRegressor])
def test_every_parameter_is_taken_in_its_place(ours):
    def places(kind):
        each = inspect.signature(kind).parameters.values()
        return [it.name for it in each if it.kind is it.POSITIONAL_OR_KEYWORD]

    theirs = getattr(neural_network, ours.__name__)
    assert set(theirs().get_params()) <= set(ours().get_params())
    assert places(ours) == places(theirs)


def targets(kind, X, y):
    return {
        "classes": y,
        "two classes": y == 1,
        "labels": (X[:, :3] > 0).astype(int),
        "value": X[:, 0] - X[:, 1],
        "values": X[:, :2] * 2,
    }[kind]


@pytest.mark.parametrize("kind", ["classes", "two classes", "labels", "value", "values"])
@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "adam", "alpha": 0.5, "beta_1": 0.8, "activation": "tanh"},
        {"solver": "sgd", "alpha": 0.5, "learning_rate_init": 0.01, "activation": "logistic"},
        {"solver": "sgd", "nesterovs_momentum": False},
        {"solver": "sgd", "momentum": 0, "learning_rate": "invscaling"},
    ],
)
def test_from_the_same_weights_a_solver_takes_scikit_learns_steps(arrays, kind, settings):
    X, y = arrays[0], targets(kind, *arrays)
    weights = np.linspace(0.5, 1.5, len(X)).reshape(3, -1).T.ravel()
    name = "MLPRegressor" if kind.startswith("value") else "MLPClassifier"
    settings = settings | {"max_iter": 1, "shuffle": False, "warm_start": True}
    ours = globals()[name](**settings).fit(X, y)
    theirs = getattr(neural_network, name)(**settings).fit(X, y)
    theirs.coefs_ = [it.astype(float) for it in ours.coefs_]
    theirs.intercepts_ = [it.astype(float) for it in ours.intercepts_]
    theirs.t_, start = 0, copy.deepcopy(theirs.coefs_)
    for model in (ours, theirs):
        model.set_params(max_iter=3).fit(X, y, sample_weight=weights)
    for own, expected, first in zip(ours.coefs_, theirs.coefs_, start, strict=True):
        assert np.linalg.norm(own - expected) < 0.02 * np.linalg.norm(expected - first)
    assert ours.out_activation_ == theirs.out_activation_
    assert (ours.n_outputs_, ours.n_layers_) == (theirs.n_outputs_, theirs.n_layers_)
    assert ours.predict(X).shape == theirs.predict(X).shape


@pytest.mark.parametrize("solver", [None, "adam"])
def test_coefs_give_the_predictions(arrays, solver):
    X, y = arrays[0] * 10 + 50, arrays[0][:, 0] * 100
    model = MLPRegressor(hidden_layer_sizes=8, solver=solver, max_iter=5).fit(X, y)
    (w1, w2), (b1, b2) = model.coefs_, model.intercepts_
    expected = (np.maximum(X @ w1 + b1, 0) @ w2 + b2).ravel()
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-4, atol=1e-2)


def test_the_stopping_rules(arrays):
    with pytest.warns(ConvergenceWarning):
        assert len(MLPClassifier(solver="adam", max_iter=3).fit(*arrays).loss_curve_) == 3
    settings = {"solver": "adam", "tol": 10, "n_iter_no_change": 4}
    theirs = neural_network.MLPClassifier(**settings).fit(*arrays)
    assert MLPClassifier(**settings).fit(*arrays).n_iter_ == theirs.n_iter_
    early = MLPClassifier(solver="adam", early_stopping=True, learning_rate_init=0.05).fit(*arrays)
    assert len(early.validation_scores_) == early.n_iter_ < 200
    assert early.best_validation_score_ > 0.8


def test_partial_fit_keeps_its_optimizer_even_through_a_pickle(arrays):
    whole = MLPClassifier(solver="adam", shuffle=False, max_iter=4).fit(*arrays)
    parts = MLPClassifier(shuffle=False)
    for _ in range(4):
        for rows in np.split(np.arange(600), 3):
            parts.partial_fit(arrays[0][rows], arrays[1][rows], classes=[0, 1, 2])
            parts = pickle.loads(pickle.dumps(parts))
    np.testing.assert_allclose(parts.coefs_[0], whole.coefs_[0], atol=1e-5)


@pytest.mark.parametrize(
    "settings", [{"solver": "lbfgs"}, {"loss": "poisson"}, {"device": "no such adapter"}]
)
def test_what_is_lacking_is_refused_by_name(arrays, settings):
    with pytest.raises(ValueError, match=next(iter(settings.values()))):
        MLPRegressor(**settings).fit(*arrays)


def test_in_a_search_a_pipeline_and_a_calibration(arrays):
    pipeline = make_pipeline(StandardScaler(), MLPClassifier())
    grid = {"mlpclassifier__hidden_layer_sizes": [(1,), (32,)]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2).fit(*arrays)
    assert search.best_index_ == 1 and search.best_score_ > 0.85
    joblib.dump(search, "search.joblib")
    assert (joblib.load("search.joblib").predict(arrays[0]) == search.predict(arrays[0])).all()
    calibrated = CalibratedClassifierCV(MLPClassifier((32,)), cv=2).fit(*arrays)
    assert calibrated.score(*arrays) > 0.85


def test_permutation_importance_on_a_raw_frame(houses):
    found = permutation_importance(MLPRegressor().fit(*houses), *houses, random_state=0)
    assert list(houses[0].columns[np.argsort(-found.importances_mean)[:2]]) == ["area", "town"]
