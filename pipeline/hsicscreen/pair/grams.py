"""Strips of the Gram matrix of any variable: many columns, a function, or a matrix as given."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from hsicscreen.errors import InputError
from hsicscreen.pair.inputs import KernelFunction, Variable
from hsicscreen.statistic.kernels import Kernel, Points

#: Gives some rows of a Gram matrix, as a new array.
Gram = Callable[[slice], np.ndarray]

#: Entries in one strip: 2 MB, which stays in cache.
_STRIP_ENTRIES = 2**18


def strips(n: int) -> Iterator[slice]:
    height = max(16, _STRIP_ENTRIES // n)
    return (slice(first, min(first + height, n)) for first in range(0, n, height))


def gram_of(variable: Variable, shared: np.ndarray) -> Gram:
    """The Gram matrix of the shared samples. All observed ones set its bandwidth and ranks."""
    values, kernel = variable.values, variable.kernel
    if isinstance(kernel, str):
        return lambda rows: values[np.ix_(shared[rows], shared)]
    if not isinstance(kernel, Kernel):
        return lambda rows: _checked(kernel, values[shared[rows]], values[shared])
    points = shared_points(variable, shared)
    return lambda rows: points.amplitude * points.gram(rows)


def shared_points(variable: Variable, shared: np.ndarray) -> Points:
    """The point of each shared sample."""
    assert isinstance(variable.kernel, Kernel)
    values, axis = variable.values[variable.observed], None if variable.column_kernel else 0
    levels, level_of, counts = np.unique(values, return_inverse=True, return_counts=True, axis=axis)
    points = variable.kernel.points(levels, counts)
    among_observed = np.flatnonzero(variable.observed).searchsorted(shared)
    return replace(points, values=points.values[level_of.ravel()[among_observed]])


def centred(gram: Gram, n: int) -> np.ndarray:
    """The whole of HKH."""
    matrix = np.empty((n, n))
    for rows in strips(n):
        matrix[rows] = gram(rows)
    matrix -= matrix.mean(axis=0)
    matrix -= matrix.mean(axis=1, keepdims=True)
    return matrix


def _checked(function: KernelFunction, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    strip = np.array(function(a, b), dtype=float)
    if strip.shape != (len(a), len(b)) or not np.isfinite(strip).all():
        raise InputError(
            "A kernel function takes arrays of shapes (m, d) and (k, d), and must return finite"
            f" numbers of shape (m, k). Given {a.shape} and {b.shape}, it returned {strip.shape}."
        )
    return strip
