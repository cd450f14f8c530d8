"""Each variable's K strongest partners, found without holding all pairs."""

from dataclasses import dataclass

import numpy as np

from hsicscreen.statistic.compiled import bare

#: The bar of a variable that has yet to meet K partners.
NO_BAR = np.iinfo(np.int64).min


def strength_of(rows: dict[str, np.ndarray]) -> np.ndarray:
    """What ranks some rows: nhsic, unless they have a strength of their own."""
    return rows.get("strength", rows["nhsic"])


@dataclass(frozen=True)
class Strongest:
    """The best K seen so far for a run of variables. Any order of rows ends with the same."""

    first: int
    #: (variables, K): heaps, each with its weakest key in front.
    keys: np.ndarray

    @classmethod
    def none(cls, variables: range, k: int) -> "Strongest":
        return cls(variables.start, np.full((len(variables), k), NO_BAR))

    def add(self, x: np.ndarray, y: np.ndarray, strength: np.ndarray) -> None:
        """Offer each pair to those of its variables that are here."""
        for variables, partners in (x, y), (y, x):
            _offer(self.keys, variables.astype(np.int64) - self.first, _keys(strength, partners))

    @property
    def bars(self) -> np.ndarray:
        """What a pair must reach to be among each variable's best."""
        return self.keys[:, 0]

    def pairs(self) -> np.ndarray:
        """(pairs, 2): each variable with each of its best partners."""
        known = self.keys != NO_BAR
        return np.column_stack([self.first + known.nonzero()[0], ~self.keys[known] & (2**32 - 1)])


@bare
def _offer(heaps: np.ndarray, places: np.ndarray, keys: np.ndarray) -> None:
    size = heaps.shape[1]
    for row in range(len(keys)):
        place, key, node = places[row], keys[row], 0
        if place < 0 or place >= len(heaps) or key <= heaps[place, 0]:
            continue
        while 2 * node + 1 < size:
            child = 2 * node + 1
            if child + 1 < size and heaps[place, child + 1] < heaps[place, child]:
                child += 1
            if heaps[place, child] >= key:
                break
            heaps[place, node] = heaps[place, child]
            node = child
        heaps[place, node] = key


def clears(
    x: np.ndarray, y: np.ndarray, strength: np.ndarray, bar_x: np.ndarray, bar_y: np.ndarray
) -> np.ndarray:
    """Whether each pair reaches the bar of either of its variables."""
    return (_keys(strength, y) >= bar_x) | (_keys(strength, x) >= bar_y)


def contenders(
    x: np.ndarray, y: np.ndarray, strength: np.ndarray, bars: list[np.ndarray], k: int
) -> np.ndarray:
    """The rows of a tile that may be among the best K of either variable."""
    ordered = np.full((len(bars[0]), len(bars[1])), NO_BAR >> 32, np.int32)
    ordered[x, y] = np.where(np.isnan(strength), NO_BAR >> 32, _ordered(strength))
    chosen = np.zeros(ordered.shape, bool)
    for bar, matrix, out in zip(bars, (ordered, ordered.T), (chosen, chosen.T), strict=True):
        least = (bar >> 32).astype(np.int32)
        unknown = np.flatnonzero(bar == NO_BAR)
        if len(unknown) and matrix.shape[1] > k:
            least[unknown] = np.partition(matrix[unknown], -k, axis=1)[:, -k]
        out |= matrix >= least[:, None]
    return np.flatnonzero(chosen[x, y] & ~np.isnan(strength))


def _ordered(strength: np.ndarray) -> np.ndarray:
    """Integers in the order of the values."""
    bits = strength.astype(np.float32, copy=False).view(np.int32)
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def _keys(strength: np.ndarray, partner: np.ndarray) -> np.ndarray:
    """Strength, with ties going to the earlier partner."""
    return (_ordered(strength).astype(np.int64) << 32) + (2**32 - 1 - partner.astype(np.int64))
