"""Values in a unit that is a power of two: it costs them no digits, and no sum overflows."""

import numpy as np


def scaled(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row with all its values within ±1, and the exponent of its unit. NaN stays.

    Examples
    --------
    >>> scaled(np.array([3.0, np.nan, -6.0]))[0]
    array([ 0.375,    nan, -0.75 ])
    """
    power = np.frexp(np.fmax.reduce(np.abs(values), axis=-1, keepdims=True, initial=0))[1]
    return np.ldexp(values, -power), power


def unscaled(values: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Back in their own unit. A residual may lie beyond the largest float, and stops there."""
    with np.errstate(over="ignore"):
        return np.ldexp(values, power).clip(np.finfo(float).min, np.finfo(float).max)
