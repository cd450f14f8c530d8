"""Samples that are relatives, and features whitened by the share that they inherit."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hsicscreen.statistic.compiled import compiled

#: The heritabilities that are tried. Nearer 1, whitening would leave little of a variant that
#: the matrix was computed from.
_HERITABILITIES = np.linspace(0, 0.9, 19)[:, None]


@dataclass(frozen=True)
class Kinship:
    """A kinship matrix as U'SU, scaled so that S has the mean 1."""

    #: U, of (directions, samples) in float32, and S.
    directions: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Kinship":
        """From a symmetric matrix."""
        matrix = (matrix / (np.abs(matrix.diagonal()).mean() or 1)).astype(np.float32, copy=False)
        for axis in range(2):
            matrix -= matrix.mean(axis=axis, keepdims=True)
        variances, directions = _eigh(matrix)
        variances = variances.clip(min=0)
        return cls(directions.T, variances / (variances.mean() or 1))

    def whiten(
        self, features: np.ndarray, observed: np.ndarray, edges: np.ndarray, _regressors: object
    ) -> np.ndarray:
        """Multiply features of (features, samples) by (h²K + 1 - h²)^-½, at the likeliest h².

        It takes and returns what `Series.whiten` does.
        """
        variances = (_HERITABILITIES * self.variances + 1 - _HERITABILITIES).astype(np.float32)
        rotated = features.astype(np.float32) @ self.directions.T
        residuals = np.log(rotated**2 @ (1 / variances.T) + 1e-30)
        likeliest = (residuals + np.log(variances).mean(axis=1)).argmin(axis=1)
        rotated *= (variances**-0.5)[likeliest]
        features[...] = rotated @ self.directions * observed.repeat(np.diff(edges), axis=0)
        return np.zeros(len(observed))


@compiled
def _eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """NumPy's would work in float64, at twice the cost, and SciPy's would hold the GIL."""
    return np.linalg.eigh(matrix)


def genotype_products(batches: Iterable[np.ndarray], n: int) -> np.ndarray:
    """The sum of gg' over centred variants, as GEMMA's default. Batches are (variants, samples)."""
    total = np.zeros((n, n), np.float32)
    for dosages in batches:
        centred = (dosages - np.nanmean(dosages, axis=1, keepdims=True)).astype(np.float32)
        centred[np.isnan(centred)] = 0
        total += centred.T @ centred
    return total
