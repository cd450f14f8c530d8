"""The scheme of permutation: samples are exchangeable within strata, and only there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hsicscreen.statistic.compiled import bare


@dataclass(frozen=True)
class Strata:
    """Stratum s holds the samples bounds[s] to bounds[s + 1]. `nulls.shuffles` has the moves."""

    bounds: np.ndarray

    @classmethod
    def of_sizes(cls, sizes: Sequence[int]) -> "Strata":
        return cls(np.cumsum([0, *sizes]))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def n(self) -> int:
        return int(self.bounds[-1])

    @property
    def sizes(self) -> np.ndarray:
        return self.bounds[1:] - self.bounds[:-1]

    @property
    def freedom(self) -> int:
        """Degrees of freedom within the strata."""
        return self.n - len(self)

    def among(self, samples: np.ndarray) -> "Strata":
        """The strata of some samples, which are given in rising order."""
        return Strata(np.unique(samples.searchsorted(self.bounds)))

    def centred(self, features: np.ndarray) -> np.ndarray:
        """Less each stratum's mean, along the last axis."""
        if len(self) == 1:
            return features - features.mean(axis=-1, keepdims=True)
        found = np.array(features, float, order="C")
        _centre(found.reshape(-1, self.n) if self.n else found.reshape(0, 0), self.bounds)
        return found

    def null_weights(self, energies: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each depth and stratum, a variable's trace there over √(n_s (n_s - 1)).

        The product of two variables' weights, summed over their samples, is the pair's exact mean
        under shuffles: Σ tr A_s · tr B_s/(n_s - 1). `energies` are (samples, depths), and both
        arrays may have a first axis of variables.
        """
        traces = np.add.reduceat(energies, self.bounds[:-1], axis=-2).mT
        sizes = np.add.reduceat(rows != 0, self.bounds[:-1], axis=-1, dtype=np.float32)
        return traces / np.sqrt(np.maximum(sizes * (sizes - 1), 1))[..., None, :]


@bare
def _centre(rows: np.ndarray, bounds: np.ndarray) -> None:
    for a in range(len(rows)):
        for stratum in range(len(bounds) - 1):
            first, end, total = np.uint64(bounds[stratum]), np.uint64(bounds[stratum + 1]), 0.0
            for i in range(first, end):
                total += rows[a, i]
            total /= end - first
            for i in range(first, end):
                rows[a, i] -= total
