"""The views that a test takes of a pair's product C = F'G.

A variable's features are cut off at several *depths*. A view sums C² over the features of x to one
depth and those of y to another, which is HSIC with kernels of those ranks. A single kernel has one
depth and one view.
"""

from typing import NamedTuple

import numpy as np

#: The polynomial degrees at which the multiscale test cuts off a variable's features.
DEGREES = (1, 2, 4, 12)
SCALES = ("monotone", "broad", "fine")
#: So heavy a weight keeps nearly all that Spearman's test finds, and costs other shapes about 0.03
#: of their power.
_TREND_WEIGHT = 0.9


class Views(NamedTuple):
    """Arrays over the views of one test."""

    x_depth: np.ndarray
    y_depth: np.ndarray
    #: The log of the heaviest weight over the view's own.
    penalty: np.ndarray
    #: Its place in `SCALES`.
    scale: np.ndarray
    #: The view whose skewness sorts pairs into null classes.
    classing: int

    @property
    def reach(self) -> np.ndarray:
        """For each depth of x, the deepest of y that a view pairs its last features with."""
        return np.array([self.y_depth[self.x_depth >= d].max() for d in np.unique(self.x_depth)])

    def entries(self, depths: np.ndarray) -> float:
        """The entries of C that the views need, given the features at each depth."""
        return float(np.diff(depths, prepend=0) @ depths[self.reach])


def _multiscale() -> Views:
    degrees = {
        "monotone": [(1, 1)],
        "broad": [(2, 2), (4, 1), (1, 4)],
        "fine": [(4, 4), (12, 1), (1, 12)],
    }
    x, y = np.searchsorted(DEGREES, np.concatenate([degrees[name] for name in SCALES])).T.copy()
    scale = np.repeat(range(len(SCALES)), [len(degrees[name]) for name in SCALES])
    weights = np.where(scale == 0, _TREND_WEIGHT, (1 - _TREND_WEIGHT) / (len(scale) - 1))
    penalty = np.log(_TREND_WEIGHT / weights).astype(np.float32)
    return Views(x, y, penalty, scale.astype(np.int8), classing=1)


MULTISCALE = _multiscale()
SINGLE = Views(np.zeros(1, int), np.zeros(1, int), np.zeros(1, np.float32), np.zeros(1, np.int8), 0)
