"""What a caller passes for x and y, checked and turned into numbers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.settings import resolve
from hsicscreen.statistic.kernels import Kernel
from hsicscreen.statistic.trimming import margin_for, trimmed_values
from hsicscreen.tables.formats.frames import refuse_dask
from hsicscreen.tables.kinds import MANY_CATEGORIES
from hsicscreen.tables.labels import rounded

KernelFunction = Callable[[np.ndarray, np.ndarray], Any]
KernelChoice = str | KernelFunction
PRECOMPUTED = "precomputed"

#: What pandas infers for a column of numbers, and for one of labels.
_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}
_LABELS = {"string", "bytes", "boolean", "categorical"}
#: A Gram matrix that was computed in single precision is symmetric to about this share.
_ASYMMETRY = 1e-5


@dataclass(frozen=True)
class Variable:
    """x or y, with the kernel that it is seen through."""

    name: str
    #: (samples, columns), with NaN where missing. Categories are one column of codes.
    values: np.ndarray
    kernel: Kernel | KernelChoice

    @property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.values).any(axis=1)

    @property
    def column_kernel(self) -> Kernel | None:
        """Its kernel, if a screen could hold this variable."""
        is_column = self.values.shape[1] == 1
        return self.kernel if is_column and isinstance(self.kernel, Kernel) else None


@dataclass(frozen=True)
class Inputs:
    """Both variables, and how they are tested."""

    variables: tuple[Variable, Variable]
    multiscale: bool
    #: The samples at which both are observed.
    shared: np.ndarray

    @property
    def is_constant(self) -> bool:
        """Whether either variable takes a single value on those samples."""
        return any(not np.ptp(v.values[self.shared], axis=0).any() for v in self.variables)


def read_inputs(x: Any, y: Any, kernel: Any, bandwidth: Any, ranks: bool, fewest: int) -> Inputs:
    """`kernel` and `bandwidth` may each be one choice, or one for x and one for y."""
    _check_order(x, y)
    kernels = _both(kernel, "kernel")
    choices = zip("xy", (x, y), kernels, _both(bandwidth, "bandwidth"), strict=True)
    left, right = (_variable(*choice, ranks) for choice in choices)
    multiscale = [isinstance(one, str) and one == "multiscale" for one in kernels]
    if multiscale[0] != multiscale[1]:
        raise InputError("The multiscale kernel goes with both x and y, or with neither.")
    if len(left.values) != len(right.values):
        raise InputError(
            f"x has {len(left.values):,} samples and y has {len(right.values):,}."
            " Both need a row for each sample."
        )
    shared = np.flatnonzero(left.observed & right.observed)
    if len(shared) < fewest:
        raise InputError(
            f"This needs at least {fewest} samples at which both x and y are observed,"
            f" and there are {len(shared)}."
        )
    return Inputs((_trimmed(left, shared), _trimmed(right, shared)), multiscale[0], shared)


def _trimmed(variable: Variable, shared: np.ndarray) -> Variable:
    """A variable without its values far outside the shared ones, as a screen sees it."""
    if not isinstance(variable.kernel, Kernel):
        return variable
    margin = margin_for(variable.kernel, adjusted=False)
    return replace(variable, values=trimmed_values(variable.values, shared, margin))


def _both(choice: Any, option: str) -> tuple[Any, ...]:
    both = tuple(choice) if isinstance(choice, tuple | list | np.ndarray) else (choice, choice)
    if len(both) != 2:
        raise InputError(f"{option} takes one value, or two: one for x and one for y.")
    return both


def _check_order(x: Any, y: Any) -> None:
    if not all(isinstance(given, pd.Series | pd.DataFrame) for given in (x, y)):
        return
    if len(x) == len(y) and not x.index.equals(y.index) and set(x.index) == set(y.index):
        raise InputError(
            "x and y have the same index in different orders, and rows are paired by position."
            " Pass y.loc[x.index] to pair them by label, or y.to_numpy() to keep the order."
        )


def _variable(name: str, given: Any, kernel: Any, bandwidth: Any, ranks: bool) -> Variable:
    values, is_categorical = _values(name, given, isinstance(kernel, str) and kernel == "delta")
    if callable(kernel) or (isinstance(kernel, str) and kernel in (PRECOMPUTED, "delta")):
        if bandwidth is not None or ranks:
            raise InputError(f"bandwidth and ranks do not apply to the kernel of {name}.")
        if kernel == PRECOMPUTED:
            _check_gram(name, values)
        if kernel != "delta":
            return Variable(name, values, kernel)
        kernel = "gaussian"

    settings = resolve({"kernel": kernel, "bandwidth": bandwidth, "ranks": ranks})
    if is_categorical.all():
        return Variable(name, _joint_codes(name, values), Kernel("delta"))
    if is_categorical.any():
        raise InputError(
            f"{name} mixes numbers and categories. Turn the categories into numbers, as"
            " pandas.get_dummies(..., dtype=float) does, or pass a kernel of your own."
        )
    if settings.kernel == "multiscale" and values.shape[1] > 1:
        raise InputError(f"The multiscale kernel takes one column, and {name} has several.")
    return Variable(
        name, values, Kernel.of_estimates(settings.kernel, settings.bandwidth, settings.ranks)
    )


def _values(name: str, given: Any, are_labels: bool) -> tuple[np.ndarray, np.ndarray]:
    """Numbers of (samples, columns), and which columns are codes of categories."""
    refuse_dask(given)
    try:
        frame = pd.DataFrame(given.toarray() if hasattr(given, "toarray") else given)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be a vector, or a table with samples in rows.") from error
    if frame.empty:
        raise InputError(f"{name} is empty.")
    kinds = [pd.api.types.infer_dtype(column) for _, column in frame.items()]
    if other := set(kinds) - _NUMBERS - _LABELS:
        raise InputError(f"{name} must hold numbers or labels, and holds {other.pop()} values.")

    is_categorical = np.array([are_labels or kind in _LABELS for kind in kinds])
    values = np.full(frame.shape, np.nan)
    for k, (_, column) in enumerate(frame.items()):
        seen = column.notna().to_numpy()
        values[seen, k] = _codes(name, column[seen]) if is_categorical[k] else column[seen]
    if np.isinf(values).any():
        raise InputError(f"{name} holds infinities. Replace them, with NaN if they are missing.")
    return values, is_categorical


def _codes(name: str, column: pd.Series) -> np.ndarray:
    codes, labels = pd.factorize(column)
    if label := rounded(list(map(str, labels))):
        raise InputError(f"{name} has labels such as {label}, which lost digits as floats.")
    return codes


def _joint_codes(name: str, values: np.ndarray) -> np.ndarray:
    """One code for each combination of categories."""
    codes, seen = np.full((len(values), 1), np.nan), ~np.isnan(values).any(axis=1)
    levels, codes[seen, 0] = np.unique(values[seen], axis=0, return_inverse=True)
    if len(levels) > MANY_CATEGORIES:
        raise InputError(f"{name} has over {MANY_CATEGORIES:,} categories. Are they numbers?")
    return codes


def _check_gram(name: str, matrix: np.ndarray) -> None:
    if matrix.shape[0] != matrix.shape[1] or not (
        np.abs(matrix - matrix.T).max() <= _ASYMMETRY * np.abs(matrix).max()
    ):
        raise InputError(
            f"With a precomputed kernel, {name} must be a square, symmetric matrix without NaN."
        )
