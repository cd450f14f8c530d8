"""The null of a pair that no screen could hold, from its whole Gram matrices."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import eigsh

from hsicscreen.errors import InputError
from hsicscreen.nulls.overlap import Pair
from hsicscreen.pair.grams import centred, gram_of
from hsicscreen.pair.inputs import Inputs
from hsicscreen.statistic.blocks import Features
from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.estimators import centred_trace
from hsicscreen.statistic.strata import Strata
from hsicscreen.statistic.views import SINGLE

#: Two Gram matrices of this many samples take 1.6 GB.
MOST_SAMPLES = 10_000
#: Features that are found for each variable, and the share of the first below which one is dropped.
_RANK, _NEGLIGIBLE = 64, 1e-6
#: Features may stand in for a matrix if they leave out no more than this share of its norm.
_LEFT_OUT = 1e-3
#: Rounding in single precision leaves negative eigenvalues up to about this share of the first.
_ROUNDING = 1e-3


@dataclass(frozen=True)
class DensePair:
    """A = HKH and B = HLH, each scaled to norm 1, and their leading features."""

    matrices: tuple[np.ndarray, ...]
    features: Pair
    #: What turns tr(AB) back into the variables' own units.
    unit: float
    #: Whether the features give the statistic of every resample, and sooner.
    is_low_rank: bool

    @classmethod
    def of(cls, inputs: Inputs) -> "DensePair":
        n = len(inputs.shared)
        if n > MOST_SAMPLES:
            raise InputError(
                "With several columns or a kernel of your own, the test holds n × n matrices and"
                f" takes at most {MOST_SAMPLES:,} samples, not {n:,}. Test a random subset."
            )
        matrices, features, unit = [], [], 1.0
        for variable in inputs.variables:
            matrix = centred(gram_of(variable, inputs.shared), n)
            norm = float(np.linalg.norm(matrix))
            matrix /= norm or 1.0
            unit *= norm
            matrices.append(matrix)
            features.append(_leading(variable.name, matrix) if norm else np.zeros((1, n)))
        kept = min(np.linalg.norm(f @ f.T) for f in features)
        x, y = (Features.of([f], np.array([[len(f)]])) for f in features)
        pair = Pair(x, y, Strata.of_sizes([n]), SINGLE)
        return cls(tuple(matrices), pair, unit, bool(1 - kept**2 <= _LEFT_OUT**2))

    @property
    def trace(self) -> float:
        return float(np.vdot(*self.matrices))

    @property
    def null_mean(self) -> float:
        a, b = self.matrices
        return float(a.trace() * b.trace() / (len(a) - 1))

    def draws(self, count: int, bootstrap: bool, rng: np.random.Generator) -> np.ndarray:
        """tr(AB) of each resample."""
        a, b = self.matrices
        n, draws = len(a), np.empty(count)
        for k in range(count):
            if bootstrap:
                i, j = rng.integers(n, size=(2, n), dtype=np.uint32)
                sums_a = (a @ np.bincount(i, minlength=n))[i]
                sums_b = (b @ np.bincount(j, minlength=n))[j]
                totals = sums_a.sum() * sums_b.sum()
                draws[k] = centred_trace(_joint(a, i, b, j), sums_a @ sums_b, totals, n, False)
            else:  # Permuting leaves a matrix centred.
                i = np.arange(n, dtype=np.uint32)
                draws[k] = _joint(a, i, b, rng.permutation(i))
        return draws


def _leading(name: str, matrix: np.ndarray) -> np.ndarray:
    """F of (features, samples) with A ≈ F'F, strongest first."""
    if len(matrix) > 16 * _RANK:
        start = np.random.default_rng(0).normal(size=len(matrix))
        energies, vectors = eigsh(matrix, _RANK, v0=start, tol=_NEGLIGIBLE)
    else:
        energies, vectors = np.linalg.eigh(matrix)
    if energies[0] < -_ROUNDING * energies[-1]:
        raise InputError(
            f"The kernel of {name} is not positive semi-definite. If it holds distances, negate it."
        )
    kept = np.flatnonzero(energies > _NEGLIGIBLE * energies[-1])[::-1][:_RANK]
    return np.ascontiguousarray((vectors[:, kept] * np.sqrt(energies[kept])).T)


@compiled
def _joint(a: np.ndarray, i: np.ndarray, b: np.ndarray, j: np.ndarray) -> float:
    """The sum of the entries of a[i][:, i] times those of b[j][:, j], for symmetric matrices."""
    total = 0.0
    for k in range(len(i)):
        row_a, row_b, beside = a[i[k]], b[j[k]], 0.0
        for m in range(k):
            beside += row_a[i[m]] * row_b[j[m]]
        total += 2 * beside + row_a[i[k]] * row_b[j[k]]
    return total
