import os
from collections.abc import Sequence
from typing import Any, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

__version__: str

# Floats; microseconds since 1970; or codes, their labels, and whether they are declared categories.
Column: TypeAlias = NDArray[Any] | tuple[NDArray[np.int32], list[str], bool]
Rows: TypeAlias = Table | NDArray[Any]
# A name, a precision, and a number of threads.
Device: TypeAlias = tuple[str, str, int | None]

class DeviceError(ValueError): ...

class Description(TypedDict):
    inputs: int
    widths: list[int]
    loss: str
    classes: list[str]
    targets: list[str]
    columns: list[str] | None
    has_header: bool
    features: list[tuple[str, str]]
    rows: int
    losses: list[float]

class Table:
    def __init__(self, columns: Sequence[tuple[str, Column]]) -> None: ...
    @staticmethod
    def from_arrow(capsule: object) -> Table: ...
    @property
    def names(self) -> list[str]: ...
    @property
    def is_numeric(self) -> bool: ...
    def __len__(self) -> int: ...
    def select(self, columns: Sequence[int]) -> Table: ...
    def with_columns(self, columns: Sequence[tuple[str, Column]]) -> Table: ...

class Model:
    def __init__(self, file: bytes, optimizer: bytes | None) -> None: ...
    @staticmethod
    def load(path: str | os.PathLike[str]) -> Model: ...
    def save(self, path: str | os.PathLike[str]) -> None: ...
    def describe(self) -> Description: ...
    def layers(self) -> list[NDArray[np.float32]]: ...
    def classes(self, rows: Rows, device: Device) -> tuple[NDArray[np.intp], list[str]]: ...
    def numbers(self, rows: Rows, device: Device) -> tuple[NDArray[np.float64], list[str]]: ...

class Run:
    def __init__(
        self,
        rows: Rows,
        targets: NDArray[Any] | None,
        weights: NDArray[np.float32] | None,
        settings: str,
        device: Device,
        start: Model | None,
        /,
    ) -> None: ...
    def wait(self, seconds: float) -> tuple[Model, str] | None: ...
    def progress(self) -> tuple[float, list[float]]: ...
    def stop(self) -> None: ...

def command(arguments: list[str]) -> int: ...
