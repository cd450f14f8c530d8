"""Which variables lie near enough to be paired, under --cis.

A variable's *window* runs from its first base to the distance past its last, on one axis for all
chromosomes. Two variables are at most that distance apart just if their windows meet. Windows come
as arrays of (variables, 2).
"""

import numpy as np

from hsicscreen.statistic.blocks import Block, take


def meet(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(first, second): whether each two windows meet."""
    return (first[:, :1] <= second[:, 1]) & (first[:, 1:] >= second[:, 0])


def partners_of(windows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How many of the others each window meets.

    Examples
    --------
    >>> partners_of(np.array([[0, 5], [20, 25]]), np.array([[5, 10], [1, 2], [6, 19]]))
    array([2, 0])
    """
    begun = np.sort(others[:, 0]).searchsorted(windows[:, 1], side="right")
    return begun - np.sort(others[:, 1]).searchsorted(windows[:, 0])


def cropped(left: Block, right: Block) -> list[tuple[Block, np.ndarray]]:
    """Either side without the variables that meet none of the other, and the places of the rest."""
    sides = []
    for block, other in (left, right), (right, left):
        places = np.arange(len(block), dtype=np.int16)
        if block.windows.size:
            places = places[partners_of(block.windows, other.windows) > 0]
        sides.append((block if len(places) == len(block) else take(block, places), places))
    return sides


def envelopes(windows: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """One window around each run of them."""
    first, last = windows.T
    return np.column_stack([np.minimum.reduceat(first, starts), np.maximum.reduceat(last, starts)])
