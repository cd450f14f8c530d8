"""The slope of a trait on a variant, as a linear model with the strata and covariates has it."""

import math

import numpy as np

from hsicscreen.statistic.design import Design
from hsicscreen.statistic.strata import Strata

#: Keeps the regression solvable where gaps leave a covariate constant.
_RIDGE = 1e-10


def slope_of(x: np.ndarray, y: np.ndarray, design: Design) -> tuple[float, float]:
    """The least-squares slope and its standard error, of values in the design's order."""
    given = design.given or Strata.of_sizes([design.n])
    shared = np.flatnonzero(~np.isnan(x + y)[: given.n])
    strata, unit = given.among(shared), np.abs(y[shared]).max() or 1.0
    pair, freedom = strata.centred(np.array([x[shared], y[shared] / unit])), strata.freedom - 1
    if design.regressors is not None:
        linear = strata.centred(design.regressors[: design.n_linear, shared])
        gram = linear @ linear.T + _RIDGE * np.eye(len(linear))
        pair -= np.linalg.solve(gram, linear @ pair.T).T @ linear
        freedom -= len(linear)
    (xx, xy), (_, yy) = pair @ pair.T
    if freedom < 1 or not xx > 0:
        return math.nan, math.nan
    return unit * xy / xx, unit * math.sqrt(max(yy - xy * xy / xx, 0) / freedom / xx)
