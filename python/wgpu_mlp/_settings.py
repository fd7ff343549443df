"""scikit-learn's parameters as the library's overrides. None leaves a choice to the recipe."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from ._arrays import ONE_BATCH

# What naming a solver puts in place of None.
TEXTBOOK: dict[str, Any] = {
    "hidden_layer_sizes": (100,),
    "alpha": 1e-4,
    "learning_rate_init": 1e-3,
    "max_iter": 200,
    "tol": 1e-4,
}
SCHEDULES = {"constant": "constant", "invscaling": "inverse-scaling", "adaptive": "plateau"}
ACTIVATIONS = "identity logistic tanh relu leaky-relu gelu silu softplus sine".split()  # noqa: SIM905
LOSSES = {"squared_error": "mse", "absolute_error": "l1", "huber": "huber"}

_CHOICES: dict[str, list[Any]] = {
    "solver": [None, "adam", "adamw", "sgd"],
    "activation": ACTIVATIONS,
    "learning_rate": list(SCHEDULES),
    "loss": [None, *LOSSES],
    "precision": ["f32", "f16"],
    **dict.fromkeys(
        ["shuffle", "warm_start", "nesterovs_momentum", "early_stopping"], [True, False]
    ),
}
# Each number's type, its lowest and highest value, and which of those two are allowed.
_RANGES: dict[str, tuple[type, float, float, str]] = {
    **dict.fromkeys(["alpha", "tol", "power_t"], (Real, 0, math.inf, "left")),
    **dict.fromkeys(["learning_rate_init", "epsilon"], (Real, 0, math.inf, "neither")),
    **dict.fromkeys(["momentum", "beta_1", "beta_2", "validation_fraction"], (Real, 0, 1, "left")),
    **dict.fromkeys(["max_iter", "batch_size", "n_iter_no_change"], (Integral, 1, 2**32, "left")),
    "n_jobs": (Integral, -1024, 1024, "both"),
}


def check(params: dict[str, Any]) -> None:
    for name, choices in _CHOICES.items():
        if name in params and params[name] not in choices:
            raise ValueError(f"{name}={params[name]!r} is not supported: use one of {choices}")
    for name, (kind, low, high, ends) in _RANGES.items():
        value = params[name]
        if (name, value) in [("batch_size", "auto"), ("n_iter_no_change", math.inf)]:
            continue
        if value is not None:
            check_scalar(value, name, kind, min_val=low, max_val=high, include_boundaries=ends)
            if math.isnan(value):
                raise ValueError(f"{name} is NaN")
    if not isinstance(params["device"], str):
        raise TypeError(f"device must be a string such as 'auto', not {params['device']!r}")
    if params["early_stopping"] and not params["validation_fraction"]:
        raise ValueError("early_stopping needs a validation_fraction above 0")


@dataclass(frozen=True)
class Problem:
    """What the meaning of a parameter depends on."""

    rows: int
    mean_weight: float
    # The loss that a textbook run takes, and how many outputs it is a mean over.
    loss: str
    outputs: int

    @property
    def loss_factor(self) -> float:
        """scikit-learn's loss over ours. It halves a squared error, and adds up over labels."""
        return {"mse": 0.5, "binary-cross-entropy": self.outputs}.get(self.loss, 1.0)

    @property
    def gradient_factor(self) -> float:
        """The same for the gradient, which there is a sum over outputs."""
        return self.loss_factor * (self.outputs if self.loss == "mse" else 1)


def _hidden(sizes: Any) -> list[int]:
    widths = np.atleast_1d(sizes).tolist()
    if not all(isinstance(width, int) and width > 0 for width in widths):
        raise ValueError(f"hidden_layer_sizes must be whole numbers above 0, not {sizes!r}")
    return list(widths)


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**63:
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def with_textbook_defaults(params: dict[str, Any]) -> dict[str, Any]:
    unset = {name: value for name, value in TEXTBOOK.items() if params[name] is None}
    return params | unset | {"solver": params["solver"] or "adam"}


def overrides(params: dict[str, Any], problem: Problem, *, is_new: bool) -> dict[str, Any]:
    """The fields of the library's `Overrides`, but for the loss and the stopping rule."""
    solver, factor = params["solver"], problem.gradient_factor
    given = None if params["batch_size"] in (None, "auto") else int(params["batch_size"])
    batch = min(given or ONE_BATCH, problem.rows)
    own: dict[str, Any] = {
        "optimizer": solver,
        "batch": batch if solver or given else None,
        "epochs" if solver else "most_epochs": params["max_iter"],
        "learning_rate": params["learning_rate_init"],
        "shuffle": bool(params["shuffle"]),
        "seed": _seed(params["random_state"]),
    }
    if is_new:
        sizes = params["hidden_layer_sizes"]
        own["hidden"] = None if sizes is None else _hidden(sizes)
        own["activations"] = [params["activation"].replace("logistic", "sigmoid")]
    if params["alpha"] is not None:
        own["l2"] = params["alpha"] / (batch * problem.mean_weight * factor)
    if solver == "sgd":
        own["learning_rate"] *= factor
        own["momentum"], own["nesterov"] = params["momentum"], bool(params["nesterovs_momentum"])
        own["schedule"] = SCHEDULES[params["learning_rate"]]
        gamma = {"invscaling": params["power_t"], "adaptive": 0.2}.get(params["learning_rate"])
        own["gamma"] = gamma
    else:
        own["momentum"], own["beta2"] = params["beta_1"], params["beta_2"]
        own["epsilon"] = params["epsilon"] and params["epsilon"] / factor
    return own


def stopping(params: dict[str, Any], problem: Problem) -> dict[str, Any]:
    """The fields for scikit-learn's rule, if any of its parameters is given."""
    tol, waits = params["tol"], params["n_iter_no_change"]
    if tol is None and waits is None and not params["early_stopping"]:
        return {}
    unit = 1.0 if params["early_stopping"] else problem.loss_factor
    # scikit-learn stops once the count has passed n_iter_no_change.
    patience = int(min(waits or 10, 2**31)) + 1
    return {"patience": patience, "tolerance": (TEXTBOOK["tol"] if tol is None else tol) / unit}
