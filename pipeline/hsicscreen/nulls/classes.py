"""Null classes: pairs whose scores have nearly the same null distribution, and share a pool.

A class is a bin of the null's skewness, a bin of the lumpier variable's arrangements and, for a
pair with gaps, its kind of overlap and a bin of that overlap's size.
"""

from collections.abc import Sequence

import numpy as np

from hsicscreen.statistic.compiled import inlined

#: Upper edges for the null's skewness, for log10 of the lumpier variable's arrangements, and for
#: the samples in an overlap.
_SKEWNESS_EDGES = tuple(map(np.float32, [1, 1.35, 1.7, 2, 2.4, 3, 4, 6, 9, 14, 24, 45, 100]))
_ARRANGEMENT_EDGES = (2, 3.5, 5, 8, 13, 25)
_OVERLAP_EDGES = (14, 24, 60, 150, 400)

#: Kinds of overlap. A *whole* one is a fair sample and nearly all there is, and a *partial* one
#: is a fair sample. Any other is irregular: its pair is *quiet* if it shows nothing, and is
#: otherwise scored on its *own* overlap.
WHOLE, PARTIAL, QUIET, OWN = range(4)

_N_SKEWNESS = len(_SKEWNESS_EDGES) + 1
_PER_SIZE = _N_SKEWNESS * (len(_ARRANGEMENT_EDGES) + 1)
_PER_KIND = _PER_SIZE * (len(_OVERLAP_EDGES) + 1)
N_CLASSES = _PER_KIND * (OWN + 1)

#: In place of a class: a pair that cannot be tested, and a place that is no pair of the screen.
UNTESTED, ABSENT = -1, -2


@inlined
def skewness_part(skewness: np.float32) -> np.int16:
    """What the skewness adds to a class."""
    part = np.int16(0)
    for edge in _SKEWNESS_EDGES:
        part = np.int16(part + (skewness > edge))
    return part


def arrangement_part(arrangements: np.ndarray) -> np.ndarray:
    """What a variable adds to a class, if it is the lumpier of its pair."""
    return _N_SKEWNESS * _bins(arrangements, _ARRANGEMENT_EDGES)


def overlap_part(kind: np.ndarray | int, n: np.ndarray) -> np.ndarray:
    """What an overlap of n samples adds to a class."""
    return (np.int16(_PER_KIND) * kind + _PER_SIZE * _bins(n, _OVERLAP_EDGES)) * (kind != WHOLE)


def on_own_overlap(skewness: np.ndarray, arrangements: np.ndarray, n: np.ndarray) -> np.ndarray:
    """The class of pairs that are scored on their own overlaps."""
    return _bins(skewness, _SKEWNESS_EDGES) + arrangement_part(arrangements) + overlap_part(OWN, n)


def kind_of(null_class: np.ndarray) -> np.ndarray:
    """The kind of overlap. It is negative where there is no class."""
    return null_class // _PER_KIND


def with_overlap_of(null_class: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The classes that differ from these in having the overlaps of the `other` ones."""
    return null_class % _PER_SIZE + other // _PER_SIZE * _PER_SIZE


def _bins(values: np.ndarray, edges: Sequence[float | np.float32]) -> np.ndarray:
    bins = np.zeros(values.shape, np.int16)
    for edge in edges:
        bins += values > edge
    return bins
