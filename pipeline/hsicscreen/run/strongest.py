"""Each variable's K strongest partners, found without holding all pairs."""

import numpy as np

_NONE = np.iinfo(np.int64).min


class Strongest:
    """The best K seen so far for each variable. Any order of tiles ends the same."""

    def __init__(self, n_variables: int, k: int) -> None:
        self._keys = np.full((n_variables, k), _NONE)

    def add(self, x: np.ndarray, y: np.ndarray, nhsic: np.ndarray) -> None:
        variables = np.concatenate([x, y])
        keys = np.concatenate([_keys(nhsic, y), _keys(nhsic, x)])
        touched, k = np.unique(variables), self._keys.shape[1]
        variables = np.concatenate([variables, touched.repeat(k)])
        keys = np.concatenate([keys, self._keys[touched].ravel()])
        order = np.lexsort((keys, variables))
        ends = variables[order].searchsorted(touched, side="right")
        self._keys[touched] = keys[order[ends[:, None] - np.arange(k, 0, -1)]]

    @property
    def bars(self) -> np.ndarray:
        """What a pair must reach to be among each variable's best. This view rises with `add`."""
        return self._keys[:, 0]

    def partners(self, variables: range) -> np.ndarray:
        """The best partners of all these variables, with repeats."""
        keys = self._keys[variables.start : variables.stop]
        return ~keys[keys != _NONE] & (2**32 - 1)


def clears(
    x: np.ndarray, y: np.ndarray, nhsic: np.ndarray, bar_x: np.ndarray, bar_y: np.ndarray
) -> np.ndarray:
    """Whether each pair reaches the bar of either of its variables."""
    return (_keys(nhsic, y) >= bar_x) | (_keys(nhsic, x) >= bar_y)


def contenders(
    x: np.ndarray, y: np.ndarray, nhsic: np.ndarray, bars: list[np.ndarray], k: int
) -> np.ndarray:
    """The rows of a tile that may be among the best K of either variable."""
    strengths = np.full((len(bars[0]), len(bars[1])), _NONE >> 32, np.int32)
    strengths[x, y] = np.where(np.isnan(nhsic), _NONE >> 32, _ordered(nhsic))
    chosen = np.zeros(strengths.shape, bool)
    for bar, matrix, out in zip(bars, (strengths, strengths.T), (chosen, chosen.T), strict=True):
        least = (bar >> 32).astype(np.int32)
        unknown = np.flatnonzero(bar == _NONE)
        if len(unknown) and matrix.shape[1] > k:
            least[unknown] = np.partition(matrix[unknown], -k, axis=1)[:, -k]
        out |= matrix >= least[:, None]
    return np.flatnonzero(chosen[x, y] & ~np.isnan(nhsic))


def _ordered(nhsic: np.ndarray) -> np.ndarray:
    """Integers in the order of the values."""
    bits = nhsic.astype(np.float32, copy=False).view(np.int32)
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def _keys(nhsic: np.ndarray, partner: np.ndarray) -> np.ndarray:
    """Strength, with ties going to the earlier partner."""
    return (_ordered(nhsic).astype(np.int64) << 32) + (2**32 - 1 - partner.astype(np.int64))
