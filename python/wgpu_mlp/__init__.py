"""scikit-learn's MLP, several times faster, on any GPU.

>>> from wgpu_mlp import MLPClassifier
>>> MLPClassifier().fit([[0.0], [1.0]], ["no", "yes"]).predict([[0.9]]).tolist()
['yes']
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._native import DeviceError, __version__

if TYPE_CHECKING:
    from ._estimators import MLPClassifier, MLPRegressor, load

__all__ = ["DeviceError", "MLPClassifier", "MLPRegressor", "__version__", "load"]


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, which the `mlp` command should not pay.
    if name in __all__:
        return getattr(import_module("._estimators", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
