"""Made-up tables whose variables are independent of each other, but whose samples are not."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

#: Steps that a process takes before it is observed.
_BURN_IN = 200


def autoregressive(rng, n, p, coefficient=0.9):
    """(n, p) with variance 1."""
    noise = rng.normal(size=(n + _BURN_IN, p)) * np.sqrt(1 - coefficient**2)
    return lfilter([1], [1, -coefficient], noise, axis=0)[_BURN_IN:]


def _garch(rng, n, p):
    values, variance = rng.normal(size=(n + _BURN_IN, p)), np.ones(p)
    for row in values:
        row *= np.sqrt(variance)
        variance = 0.02 + 0.13 * row**2 + 0.85 * variance
    return values[_BURN_IN:]


def _wave(rng, n, p, period):
    return np.sin(2 * np.pi * (np.arange(n)[:, None] / period + rng.random(p)))


def _noise(rng, n, p):
    return rng.normal(size=(n, p))


def _ramp(n):
    return np.linspace(0, 1, n)[:, None]


SERIES = {
    "AR 0.9": autoregressive,
    "random walk": lambda rng, n, p: _noise(rng, n, p).cumsum(0),
    "GARCH": _garch,
    "counts": lambda rng, n, p: rng.poisson(np.exp(0.7 * autoregressive(rng, n, p))),
    "two states": lambda rng, n, p: (
        ((rng.random((n, p)) < 0.05).cumsum(0) + rng.integers(2, size=p)) % 2
    ),
    "trend": lambda rng, n, p: _noise(rng, n, p) + 6 * _ramp(n) * rng.normal(size=p),
    "season": lambda rng, n, p: _noise(rng, n, p) + 2 * _wave(rng, n, p, 12),
    "weak season": lambda rng, n, p: _noise(rng, n, p) + 0.6 * _wave(rng, n, p, 30.4),
    "weekly profile": lambda rng, n, p: _noise(rng, n, p) + _noise(rng, 7, p)[np.arange(n) % 7],
    "seasonal counts": lambda rng, n, p: rng.poisson(np.exp(_wave(rng, n, p, 24))),
    "seasonal spread": lambda rng, n, p: _noise(rng, n, p) * np.exp(0.7 * _wave(rng, n, p, 24)),
    "growing spread": lambda rng, n, p: _noise(rng, n, p) * np.exp(3 * _ramp(n)),
    "growing counts": lambda rng, n, p: rng.poisson(np.exp(6 * _ramp(n) - 4), (n, p)),
    "prices": lambda rng, n, p: np.exp((_garch(rng, n, p) + 0.05).cumsum(0) / np.sqrt(n)),
    "smooth": lambda rng, n, p: _noise(rng, n, p).cumsum(0).cumsum(0),
    "walk and noise": lambda rng, n, p: 0.2 * _noise(rng, n, p).cumsum(0) + _noise(rng, n, p),
    "sales": lambda rng, n, p: np.exp(
        _ramp(n) + 0.3 * _wave(rng, n, p, 12) + 0.15 * autoregressive(rng, n, p, 0.5)
    ),
}
#: How a series may be observed.
SAMPLINGS = ("uneven", "gaps", "shared gaps")


def series(rng, kind, n, p, sampling=None):
    """A table with a date index."""
    length = 4 * n if sampling == "uneven" else n
    times = pd.date_range("2000-01-01", periods=length, freq="h")
    table = pd.DataFrame(SERIES[kind](rng, length, p), times, dtype=float).add_prefix("v")
    if sampling == "uneven":
        return table.iloc[np.sort(rng.choice(length, n, replace=False))]
    is_lost = rng.random((n, p)) < 0.2 * (sampling == "gaps")
    is_lost[:, 1:] |= rng.random((n, 1)) < 0.4 * (sampling == "shared gaps")
    return table.mask(is_lost)


def panel(rng, kind, n_subjects, length, p):
    """Each subject has its own level and series, and all share a shock at each time."""
    own = SERIES[kind](rng, length, n_subjects * p).reshape(length, n_subjects, p)
    values = (
        own + rng.normal(size=(n_subjects, p)) + 0.5 * rng.normal(size=(length, 1, p)).cumsum(0)
    )
    times = pd.date_range("2000-01-01", periods=length)
    index = pd.MultiIndex.from_product([times, range(n_subjects)], names=["date", "subject"])
    return pd.DataFrame(values.reshape(-1, p), index).add_prefix("v")


def donors(rng, sizes, p, counts=False, shift=0.0):
    """Cells with their donor's own level and spread, and each cell's donor.

    The donors of odd number are `shift` standard deviations of donors higher.
    """
    donor = np.repeat(range(len(sizes)), sizes)
    levels = 0.5 * (rng.normal(size=(len(sizes), p)) + shift * (np.arange(len(sizes)) % 2)[:, None])
    spreads = np.exp(0.3 * rng.normal(size=(len(sizes), p)))
    values = levels[donor] + spreads[donor] * rng.normal(size=(len(donor), p))
    if counts:
        values = rng.poisson(np.exp(values / 2 + levels[donor] / 2 + rng.normal(-1, 1, p)))
    return pd.DataFrame(values, dtype=float).add_prefix("v"), donor


def siblings(rng, n_families, size, n_chromosomes, n_variants):
    """Dosages of (samples, variants) with each variant's chromosome, and each sample's family."""
    chromosome = np.arange(n_variants) * n_chromosomes // n_variants
    parents = rng.random((n_families, 2, 2, n_variants)) < rng.uniform(0.2, 0.5, n_variants)
    family = np.arange(n_families).repeat(size)
    # A chromosome is handed down in ten pieces.
    piece = np.arange(n_variants) * 10 * n_chromosomes // n_variants
    picks = rng.integers(2, size=(len(family), 2, 1, 10 * n_chromosomes))[..., piece]
    return np.take_along_axis(parents[family], picks, 2).sum(axis=(1, 2)), chromosome + 1, family
