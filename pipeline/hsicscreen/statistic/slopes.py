"""The slope of a trait on a variant, as a linear model with the strata and covariates has it."""

import numpy as np

from hsicscreen.statistic.design import Design
from hsicscreen.statistic.strata import Strata

#: Keeps the regression solvable where gaps leave a covariate constant.
_RIDGE = 1e-10


def slopes_of(x: np.ndarray, y: np.ndarray, design: Design) -> np.ndarray:
    """(2, pairs): least-squares slopes and their standard errors.

    x and y are (pairs, samples) in the design's order, with NaN where missing.
    """
    given = design.given or Strata.of_sizes([design.n])
    shared, found = ~np.isnan(x + y)[:, : given.n], np.empty((2, len(x)))
    alike: dict[bytes, list[int]] = {}
    for pair, samples in enumerate(shared):
        alike.setdefault(samples.tobytes(), []).append(pair)
    for pairs in alike.values():
        samples = np.flatnonzero(shared[pairs[0]])
        strata, both = given.among(samples), np.array([x[pairs], y[pairs]])[..., samples]
        unit = np.abs(both).max(axis=2)
        both, freedom = strata.centred(both / unit[..., None]), strata.freedom - 1
        if design.regressors is not None:
            linear = strata.centred(design.regressors[: design.n_linear, samples])
            gram = linear @ linear.T + _RIDGE * np.eye(len(linear))
            both -= np.linalg.solve(gram, linear @ both.mT).mT @ linear
            freedom -= len(linear)
        (xx, yy), xy = np.vecdot(both, both), np.vecdot(*both)
        with np.errstate(divide="ignore", invalid="ignore"):
            error = np.sqrt(np.maximum(yy - xy * xy / xx, 0) / max(freedom, 0) / xx)
            found[:, pairs] = np.array([xy / xx, error]) * (unit[1] / unit[0])
    return found
