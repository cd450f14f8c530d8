"""How far sampling moves a pair's estimates, and how far apart those of two screens are.

docs/comparing.md gives the reasoning, and benchmarks/comparing.py checks the constants.
"""

import numpy as np
from scipy import special

from hsicscreen.results.comparison.estimates import Estimates
from hsicscreen.results.nonlinear import ACCURACY

#: The correlation, nhsic and the evidence may each have risen or fallen.
_TESTS = 6
#: √nhsic may follow this power of either bandwidth, which jumps where a variable has few levels.
_BANDWIDTH_POWER = 0.5
#: Adjustments are fitted to each table, so the same dependence may keep only this share.
_ADJUSTED_SHARE = 0.85
#: p-values beyond the measured tail are extrapolated, so only this share of their root counts.
_EVIDENCE_SHARE = 0.9
#: Features of a high degree have longer tails than ranks do.
_EVIDENCE_SPREAD = 1.25
#: The largest product of two standardised ranks without ties.
_RANKS_PRODUCT = 3
#: Correlations of opposite signs are a reversal if each is this many standard errors from zero.
_CLEAR_Z = 3


def critical_z(alpha: float, n_pairs: int) -> float:
    """Bonferroni's, which holds however the pairs depend on each other."""
    return float(-special.ndtri(alpha / (_TESTS * max(1, n_pairs))))


def difference(old: Estimates, new: Estimates) -> tuple[np.ndarray, np.ndarray]:
    """How many standard errors apart each pair's estimates are, at least, and in which way."""
    sides = old, new
    squares = [np.fmax(each.nhsic * each.is_stored, each.spearman**2) for each in sides]
    strength = np.sqrt(np.fmax(squares, 0)).mean(axis=0)
    spreads = [_spread(each, strength) for each in sides]
    error = np.sqrt(spreads[0] / old.worth + spreads[1] / new.worth)
    share = _ADJUSTED_SHARE if old.screen.stored.adjusts else 1
    falls, rises = (_fall(a, b, strength, error, share) for a, b in (sides, sides[::-1]))

    before, after = (np.arcsin(each.spearman.clip(-1, 1)) for each in sides)
    drift = (1 - share) * np.maximum(np.abs(before), np.abs(after))
    turned = (np.abs(after - before) - drift) / error
    z = np.nan_to_num(np.fmax(turned, np.fmax(falls, rises)))
    is_weaker = np.where(z == turned, np.abs(after) < np.abs(before), z == falls)
    clear = [np.abs(r) > _CLEAR_Z / np.sqrt(e.worth) for r, e in ((before, old), (after, new))]
    is_reversed = (before * after < 0) & clear[0] & clear[1]
    return z, np.array(["stronger", "weaker", "reversed"], object)[
        np.where(is_reversed, 2, is_weaker)
    ]


def _spread(side: Estimates, strength: np.ndarray) -> np.ndarray:
    """n times the variance of an estimate's arcsine.

    It is 1 for independent variables, and a shared spread raises it, of which nhsic tells.
    Rare events that coincide are a Poisson count (Bishop, Fienberg and Holland's variance of φ has
    the term φ/p). Within strata they can meet in the same few samples with no dependence at all.
    """
    meeting = 1 if side.screen.stored.adjusts else strength / (1 + strength)
    return 1 + strength / 2 + side.rarity * meeting


def _fall(
    strong: Estimates, weak: Estimates, strength: np.ndarray, error: np.ndarray, share: float
) -> np.ndarray:
    """How far the dependence of any shape in `weak` is below that in `strong`."""
    stretch = np.exp(-_BANDWIDTH_POWER * np.abs(strong.log_bandwidths - weak.log_bandwidths).sum(0))
    unequal_bias = np.fmax(strong.bias, weak.bias) * (1 / strong.worth - 1 / weak.n).clip(0)
    least = share * stretch * np.sqrt(strong.nhsic.clip(0, 1))
    most = np.sqrt((weak.nhsic.clip(0) + unequal_bias + ACCURACY).clip(0, 1))
    by_nhsic = (np.arcsin(least) - np.arcsin(most)) / error
    by_trend = (share * np.arcsin(np.abs(strong.spearman).clip(0, 1)) - _most_trend(weak)) / error
    by_evidence = np.fmax(by_trend, _fall_in_evidence(strong, weak, strength, share))
    fall, settings = np.fmax(by_nhsic, by_evidence), weak.screen.stored.manifest.settings
    if settings["top_k"] and settings["max_q"]:  # Either cut may have dropped it.
        fall = np.where(weak.is_stored, fall, np.minimum(by_nhsic, by_evidence))
    return np.where(strong.is_stored, fall, np.nan)


def _most_trend(side: Estimates) -> np.ndarray:
    """The largest arcsin |ρ| of a pair that the default test cut, by Bernstein's inequality."""
    screen = side.screen
    is_bounded = ~side.is_stored & (side.log_p > screen.least_log_p)
    surprise = np.where(is_bounded & screen.stored.manifest.has_views, -side.log_p, np.nan)
    surprise, at_null = surprise / side.worth, _spread(side, np.zeros(1))
    most = np.sqrt(2 * surprise * at_null) + 2 / 3 * (side.rarity + _RANKS_PRODUCT) * surprise
    return np.arcsin(most.clip(0, 1))


def _fall_in_evidence(
    strong: Estimates, weak: Estimates, strength: np.ndarray, share: float
) -> np.ndarray:
    """The same by p-values, each taken for a χ² whose excess over its mean grows as n does.

    A rare event adds at most log n to -log p, which bounds the variance of its root.
    """
    asked = (weak.log_p > weak.screen.least_log_p) & ~(strong.log_p > weak.log_p)
    excesses = np.full((2, len(asked)), np.nan)
    for excess, side in zip(excesses, (strong, weak), strict=True):
        entries, tail = strong.entries[asked], np.exp(side.log_p + strong.log_weight)[asked]
        excess[asked] = special.chdtri(entries, tail) - entries
    # z does not run out as p does, but it overstates rare events.
    by_z = np.sqrt(2) * strong.z / (1 + 2 * strength * strong.rarity)
    base = strong.entries / np.minimum(strong.worth, weak.worth)
    least = np.sqrt((base + np.maximum(excesses[0], by_z) / strong.n).clip(0))
    most = np.sqrt((base + excesses[1] / weak.worth).clip(0))
    variance = sum(
        np.minimum(_spread(side, strength), 1 + np.log(side.n.clip(1)) / 2) / side.worth
        for side in (strong, weak)
    )
    return (_EVIDENCE_SHARE * share * least - most) / np.sqrt(_EVIDENCE_SPREAD * variance)
