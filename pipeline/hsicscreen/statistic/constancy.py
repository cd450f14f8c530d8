"""Which pairs have a variable with one value on the samples that they share."""

import numpy as np

from hsicscreen.statistic.blocks import Marginals
from hsicscreen.statistic.compiled import compiled


def either_is_constant(left: Marginals, right: Marginals, shared: np.ndarray) -> np.ndarray:
    """For each pair of a tile, which shares so many samples."""
    ours, theirs = (side.observed - side.n_uncommon for side in (left, right))
    x, y = np.nonzero(found := shared <= np.maximum.outer(ours, theirs))
    found[x, y] = _either_is_constant(np.array(left.ties), np.array(right.ties), x, y)
    return found


@compiled
def _either_is_constant(
    left: np.ndarray, right: np.ndarray, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    found = np.ones(len(x), np.bool_)
    for pair in range(len(x)):
        a, b, first, a_varies, b_varies = left[x[pair]], right[y[pair]], -1, False, False
        for i in range(len(a)):
            if a[i] and b[i]:
                first = i if first < 0 else first
                a_varies, b_varies = a_varies or a[i] != a[first], b_varies or b[i] != b[first]
                if a_varies and b_varies:
                    found[pair] = False
                    break
    return found
