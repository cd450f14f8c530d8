"""The scheme of permutation: samples are exchangeable within strata, and only there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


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

    def means(self, features: np.ndarray) -> np.ndarray:
        """Each sample's stratum's mean, along the last axis."""
        sizes = self.sizes
        return (np.add.reduceat(features, self.bounds[:-1], axis=-1) / sizes).repeat(sizes, -1)

    def centred(self, features: np.ndarray) -> np.ndarray:
        if len(self) == 1:
            return features - features.mean(axis=-1, keepdims=True)
        return features - self.means(features)

    def null_weights(self, energies: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each depth and stratum, a variable's trace there over √(n_s (n_s - 1)).

        The product of two variables' weights, summed over their samples, is the pair's exact mean
        under shuffles: Σ tr A_s · tr B_s/(n_s - 1). `energies` are (samples, depths), and both
        arrays may have a first axis of variables.
        """
        traces = np.add.reduceat(energies, self.bounds[:-1], axis=-2).mT
        sizes = np.add.reduceat(rows != 0, self.bounds[:-1], axis=-1, dtype=np.float32)
        return traces / np.sqrt(np.maximum(sizes * (sizes - 1), 1))[..., None, :]
