"""Least squares on a few regressors, for compiled code."""

import numpy as np

from hsicscreen.statistic.compiled import inlined, inner

#: This share of the regressors' energy is added to each, for those that are zero or alike.
_RIDGE = 1e-11


@inlined
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """Over the length of `a`."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inlined
def subtract(row: np.ndarray, share: float, other: np.ndarray) -> None:
    for i in range(len(row)):
        row[i] -= share * other[i]


@inner
def fit(regressors: np.ndarray, row: np.ndarray) -> np.ndarray:
    """The coefficients, followed by the energy that they leave, by Gauss-Jordan elimination."""
    last, ridge = len(regressors), 1e-300
    system = np.empty((last + 1, last + 1))
    for a in range(last):
        for b in range(a + 1):
            system[a, b] = system[b, a] = dot(regressors[a], regressors[b])
        system[a, last] = system[last, a] = dot(regressors[a], row)
        ridge += _RIDGE * system[a, a]
    system[last, last] = dot(row, row) + 1e-300
    for a in range(last):
        system[a, a] += ridge
        for b in range(last + 1):
            if b != a:
                subtract(system[b], system[b, a] / system[a, a], system[a])
    found = np.empty(last + 1)
    for a in range(last + 1):
        found[a] = system[a, last] / (system[a, a] if a < last else 1.0)
    return found


@inner
def regress_out(regressors: np.ndarray, row: np.ndarray) -> None:
    coefficients = fit(regressors, row)
    for a in range(len(regressors)):
        subtract(row, coefficients[a], regressors[a])
