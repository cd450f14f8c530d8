"""Samples that are relatives, and features whitened by the share that they inherit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from hsicscreen.statistic.compiled import compiled

#: The heritabilities that are tried. Nearer 1, whitening would leave little of a variant that
#: the matrix was computed from.
_HERITABILITIES = np.linspace(0, 0.9, 19)[:, None]
#: Directions of less than this share of the mean variance are taken as alike. Among close
#: relatives they are about half, and that costs half a percent of a χ².
_SLIGHT = 0.05


@dataclass(frozen=True)
class Kinship:
    """A kinship matrix as U'SU, and one slight variance in all other directions."""

    #: U, of (directions, samples) in float32. S, with the trace of the whole matrix.
    directions: np.ndarray
    variances: np.ndarray
    trace: float

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Kinship":
        """From a symmetric matrix in any unit."""
        unit = float(np.abs(matrix.diagonal()).mean()) or 1.0
        matrix = (matrix / unit).astype(np.float32, copy=False)
        for axis in range(2):
            matrix -= matrix.mean(axis=axis, keepdims=True)
        variances, directions = _eigh(matrix)
        variances = variances.clip(min=0).astype(float) * unit
        kept = variances > _SLIGHT * variances.mean()
        return cls(directions.T[kept], variances[kept], float(variances.sum()))

    def without(self, batches: Iterable[np.ndarray]) -> "Kinship":
        """Less the `genotype_products` of some of the variants that it came from."""
        matrix, trace = np.diag(self.variances.astype(np.float32)), self.trace
        for centred in map(_centred, batches):
            rotated = centred @ self.directions.T
            matrix -= rotated.T @ rotated
            trace -= float(np.vdot(centred, centred))
        if trace == self.trace:
            return self
        variances, turn = _eigh(matrix)
        return Kinship(turn.T @ self.directions, variances.clip(min=0).astype(float), trace)

    def ordered(self, order: np.ndarray | None) -> "Kinship":
        return self if order is None else replace(self, directions=self.directions.take(order, 1))

    def whiten(
        self, features: np.ndarray, observed: np.ndarray, edges: np.ndarray, _regressors: object
    ) -> np.ndarray:
        """Multiply features of (features, samples) by (h²K + 1 - h²)^-½, at the likeliest h².

        K has a mean variance of 1. It takes and returns what `Series.whiten` does.
        """
        kept, n = self.directions.shape
        counts = np.append(np.ones(kept), n - kept)  # The last stands for all slight directions.
        slight = max(self.trace - self.variances.sum(), 0) / max(n - kept, 1)
        inherited = np.append(self.variances, slight) * n / (self.trace or 1)
        variances = (_HERITABILITIES * inherited + 1 - _HERITABILITIES).astype(np.float32)

        short = features.astype(np.float32)
        rotated = short @ self.directions.T
        rest = (np.vecdot(short, short) - np.vecdot(rotated, rotated)).clip(min=0)
        residuals = np.column_stack([rotated**2, rest]) @ (1 / variances.T)
        likeliest = (np.log(residuals + 1e-30) + np.log(variances) @ counts / n).argmin(axis=1)
        scales = (variances**-0.5)[likeliest]
        whitened = (
            scales[:, -1:] * short + (rotated * (scales[:, :-1] - scales[:, -1:])) @ self.directions
        )
        features[...] = whitened * observed.repeat(np.diff(edges), axis=0)
        return np.zeros(len(observed))


@compiled
def _eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """NumPy's would work in float64, at twice the cost, and SciPy's would hold the GIL."""
    return np.linalg.eigh(matrix)


def genotype_products(batches: Iterable[np.ndarray], n: int) -> np.ndarray:
    """The sum of gg' over centred variants, as GEMMA's default. Batches are (variants, samples)."""
    total = np.zeros((n, n), np.float32)
    for centred in map(_centred, batches):
        total += centred.T @ centred
    return total


def _centred(dosages: np.ndarray) -> np.ndarray:
    """A missing call counts as the mean."""
    centred = dosages.astype(np.float32)
    is_missing = np.isnan(centred)
    centred[is_missing] = 0
    centred -= (centred.sum(axis=1) / (~is_missing).sum(axis=1, dtype=np.float32))[:, None]
    centred[is_missing] = 0
    return centred
