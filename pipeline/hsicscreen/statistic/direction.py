"""r2: the share of one variable's variance that a function of another explains, less chance.

A fit with the hat matrix P has the *gain* Σ P_ij ⟨y_i, y_j⟩/(1 - P_ii) over i ≠ j, of the centred
response. That is HSIC with the kernel P on the predictor, and without the diagonal no sample
predicts itself. Scaled, its mean under shuffles is 0, and it is 1 for a perfect fit. Each fit's
share is shrunk by what chance can reach, and the best one counts.
"""

import math
from typing import NamedTuple

import numpy as np

from hsicscreen.statistic.blocks import Block
from hsicscreen.statistic.compiled import compiled, inner
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.design_effects import design_effects
from hsicscreen.statistic.fits import PLAIN, SQUARED, Fits, centre, fits_of, in_order
from hsicscreen.statistic.relations import RelatedDesign
from hsicscreen.statistic.responses import Responses, by_residuals, responses_of
from hsicscreen.statistic.sets.fitting import basis_of, fitted_shares

#: Chance reaches this many standard deviations, and this many more for each e-fold of a fit's
#: degrees of freedom: where a rich fit is lucky, the error is large.
_DEVIATIONS, _DEVIATIONS_PER_FOLD = 2.0, 0.5
#: A step is the best of many, so its standard deviation counts this many times.
_STEP_SEARCH = 8.0


class _Gains(NamedTuple):
    """What the fits gain on one response."""

    #: Of each rung and then the line, and of each step.
    fits: np.ndarray
    steps: np.ndarray
    #: Σ‖y‖², and Σ‖y‖⁴ over its square, which is 1/m for a class of m rare samples.
    energy: float
    lumpiness: float
    #: See `Responses`.
    concentration: float
    #: The mean of ‖y‖² where the line and the best step have their leverage, over its mean.
    at_line: float
    at_step: float


def r2_of(
    left: Block, right: Block, x: np.ndarray, y: np.ndarray, design: Design, exact: bool
) -> dict[str, np.ndarray]:
    """`r2_y` and `r2_x` of some pairs. They are NaN where the response has no variance left."""
    if left.holds_sets or right.holds_sets:
        found = {
            "r2_y": _by_sets(left, right, x, y, design),
            "r2_x": _by_sets(right, left, y, x, design),
        }
        return {name: r2.astype(float if exact else np.float32) for name, r2 in found.items()}
    (xs, x), (ys, y) = (np.unique(side, return_inverse=True) for side in (x, y))
    a, b = responses_of(left, xs, design), responses_of(right, ys, design)
    inflation = design_effects(a, b, x, y, design)
    bounds = design.strata.bounds if design.adjusts else np.empty(0, np.int64)
    basis = np.empty((0, design.n)) if design.basis is None else design.basis
    bounds, basis = bounds.copy(), np.array(basis, order="C")  # Mapped arrays would compile anew.
    crowding = design.n / max(design.freedom - len(basis), 1)

    def explained(
        predictors: Responses,
        residuals: Responses,
        responses: Responses,
        x: np.ndarray,
        y: np.ndarray,
    ) -> np.ndarray:
        """A function of the predictor may do best, or one of what the design leaves of it."""
        pairs, shares = x.astype(np.uint16).argsort(kind="stable"), np.zeros(len(x))
        again = pairs[predictors.is_shifted[x[pairs]]]
        for each, some in (predictors, pairs), (residuals, again):
            _raise_shares(each, responses, x, y, some, inflation, crowding, bounds, basis, shares)
        return shares if exact else shares.astype(np.float32)

    return {
        "r2_y": explained(a, by_residuals(a, left, xs, design), b, x, y),
        "r2_x": explained(b, by_residuals(b, right, ys, design), a, y, x),
    }


def _by_sets(
    sets: Block, others: Block, x: np.ndarray, y: np.ndarray, design: Design
) -> np.ndarray:
    """NaN where the response is a set, or where a set's features are not those of the samples."""
    found = np.full(len(x), np.nan)
    if others.holds_sets or isinstance(design, RelatedDesign):
        return found
    ys, y = np.unique(y, return_inverse=True)
    responses, last = responses_of(others, ys, design), None
    crowding = design.n / max(design.freedom * (1 - design.projected_share), 1)
    for pair in np.lexsort((responses.observed[y], x)).tolist():
        shared = (sets.raw.ties[x[pair]] != 0) & (responses.ties[y[pair]] != 0)
        if (n := np.count_nonzero(shared)) < 2:
            continue
        if last != (key := (x[pair], shared.tobytes())):
            last, fit = key, basis_of(sets.features, x[pair], shared)
        for share, freedom, lumps in fitted_shares(*fit, responses, y[pair], shared, crowding):
            deviations = _DEVIATIONS + _DEVIATIONS_PER_FOLD * math.log(freedom)
            chance = crowding * (
                deviations * math.sqrt(2 * freedom) / n + deviations**2 / 3 * lumps
            )
            found[pair] = np.fmax(found[pair], _shrunk.py_func(min(share, 1.0), chance))  # type: ignore[attr-defined]
    return found


@compiled
def _raise_shares(
    predictors: Responses,
    responses: Responses,
    x: np.ndarray,
    y: np.ndarray,
    pairs: np.ndarray,
    inflation: np.ndarray,
    crowding: float,
    bounds: np.ndarray,
    basis: np.ndarray,
    shares: np.ndarray,
) -> None:
    """`pairs` go by predictor, whose fits serve all its responses that have no gaps."""
    n, start = predictors.ties.shape[1], 0
    sums, nothing = np.zeros((4, n + 1)), np.empty(0, np.float32)
    while start < len(pairs):
        a = x[pairs[start]]
        ties, order = predictors.ties[a], in_order(predictors.ties[a], predictors.n_distinct[a])
        values = nothing if predictors.unordered[a] else predictors.columns[predictors.first[a]]
        fits, is_whole = fits_of(order[:0], ties, values, ties), False
        while start < len(pairs) and x[pairs[start]] == a:
            pair, b, start = pairs[start], y[pairs[start]], start + 1
            if not is_whole or responses.observed[b] < n:
                fits = fits_of(order, ties, values, responses.ties[b])
                is_whole = responses.observed[b] == n
            columns = responses.columns[responses.first[b] : responses.first[b + 1]]
            if len(columns):
                gains = _column_gains(fits, columns, responses.concentration[b], sums)
            else:
                gains = _class_gains(fits, responses.ties[b], responses.n_distinct[b], sums)
            by_line, share, chance, edges = _best(fits, gains, inflation[pair], crowding)
            if share > 0 and len(bounds):
                kept = _kept_by_design(
                    fits.samples, edges, columns, responses.ties[b], bounds, basis
                )
                share /= max(kept, share)
            best = max(shares[pair], by_line, _shrunk(share, chance))
            shares[pair] = best if gains.energy > 0 else np.nan


@inner
def _column_gains(
    fits: Fits, columns: np.ndarray, concentration: float, sums: np.ndarray
) -> _Gains:
    n, edges, line = len(fits.samples), fits.edges, fits.line
    gains, steps = np.zeros(len(fits.rungs)), np.zeros(len(fits.steps))
    centred, running, squares, lengths = sums[0][:n], sums[1], sums[2], sums[3][:n]
    lengths[:] = running[0] = squares[0] = energy = fourth = 0.0
    for column in columns:
        own, total, square = centre(column, fits.samples, centred), 0.0, 0.0
        for i in range(n):
            total, square = total + centred[i], square + centred[i] ** 2
            running[i + 1], squares[i + 1] = total, square
        for i in range(n):
            lengths[i] += centred[i] ** 2
        for rung in range(len(gains) - 1):
            gain = 0.0
            for k in range(np.uint64(fits.rungs[rung]), np.uint64(fits.rungs[rung + 1] - 1)):
                a, b = edges[k], edges[k + np.uint64(1)]
                gain += fits.weights[k] * ((running[b] - running[a]) ** 2 - squares[b] + squares[a])
            gains[rung] += gain
        below, above = fits.step_weights[0], fits.step_weights[1]
        for k in range(len(steps)):
            both, square = running[fits.steps[k]] ** 2, squares[fits.steps[k]]
            steps[k] += below[k] * (both - square) + above[k] * (both - own + square)
        slope = left = 0.0
        for i in range(len(line)):
            slope += line[i] * centred[i]
        for i in range(len(line)):
            left += centred[i] * (centred[i] - slope * line[i]) * fits.line_weights[i]
        gains[-1] += (own - left) * (len(line) > 0)
        energy += own
    for i in range(n):
        fourth += lengths[i] ** 2
    at_line = at_step = 0.0
    for i in range(len(line)):
        at_line += line[i] ** 2 * lengths[i] * n / energy
    if len(steps):
        cut = np.int64(fits.steps[np.argmax(steps)])
        low = lengths[:cut].sum() / energy
        at_step = low * (n - cut) / cut + (1 - low) * cut / (n - cut)
    return _Gains(gains, steps, energy, fourth / energy**2, concentration, at_line, at_step)


@inner
def _class_gains(fits: Fits, ties: np.ndarray, n_classes: int, sums: np.ndarray) -> _Gains:
    """Those of the classes' indicators, from the pairs of samples that match in each bin."""
    n, edges = len(fits.samples), fits.edges
    classes, counts = np.empty(n, np.uint32), np.zeros(n_classes + 1, np.int64)
    # Running sums: the matches before a sample and from it on, and the shares of the classes.
    before, after, shares = sums[0], sums[1], sums[2]
    before[0] = after[0] = shares[0] = cubes = 0.0
    for i in range(n):
        classes[i] = ties[fits.samples[i]]
        before[i + 1] = before[i] + 2 * counts[classes[i]]
        counts[classes[i]] += 1
    squares, after[0] = (before[n] + n) / n**2, before[n]
    for i in range(n):
        shares[i + 1] = shares[i] + counts[classes[i]] / n - squares / 2
        cubes += (counts[classes[i]] / n) ** 2 / n
    for i in range(n):
        counts[classes[i]] -= 1
        after[i + 1] = after[i] - 2 * counts[classes[i]]

    gains, steps = np.zeros(len(fits.rungs)), np.empty(len(fits.steps))
    for rung in range(len(gains) - 1):
        for k in range(fits.rungs[rung], fits.rungs[rung + 1] - 1):
            a, b, matches = edges[k], edges[k + 1], 0
            for i in range(a, b):
                matches += 2 * counts[classes[i]]
                counts[classes[i]] += 1
            for i in range(a, b):
                counts[classes[i]] = 0
            gains[rung] += fits.weights[k] * matches - 2 * (shares[b] - shares[a]) * (b - a > 1)
    for k, step in enumerate(fits.steps):
        matched = fits.step_weights[0, k] * before[step] + fits.step_weights[1, k] * after[step]
        steps[k] = matched - 2 * shares[n]
    variance = 1 - squares
    lumpiness = (variance**2 + 4 * (cubes - squares**2)) / (n * variance**2)
    concentration = (squares - 2 * cubes + squares**2) / variance**2
    return _Gains(gains, steps, n * variance, lumpiness, concentration, 1.0, 1.0)


@inner
def _best(
    fits: Fits, gains: _Gains, inflation: float, crowding: float
) -> tuple[float, float, float, np.ndarray]:
    """The line's r2; and the best bins' share, what chance reaches there, and their edges."""
    n, rungs, best = len(fits.samples), fits.rungs, (0.0, 1.0, fits.edges[:0])

    def judged(
        gain: float, plain: float, squared: float, search: float, local: float
    ) -> tuple[float, float]:
        """A fit's share, and the reach of chance from the first three moments under shuffles.

        Chance reaches further where the response has a larger `local` variance.
        """
        freedom, share = plain - n / (n - 1), (gain / gains.energy * (n - 1) + 1) / n
        related = freedom * (inflation - 1) / n
        if not (freedom > 0 and related < 1 and share > related):
            return 0.0, 1.0
        deviations = _DEVIATIONS + _DEVIATIONS_PER_FOLD * math.log(max(freedom, 1.0))
        spread = search * deviations * math.sqrt(2 * freedom * gains.concentration) / n
        spread *= 1 + max(local - 1, 0.0) * max(1 - share, 0.0)
        lumps = deviations**2 / 3 * gains.lumpiness * squared / freedom
        chance = inflation * crowding * (spread + lumps)
        return min((share - related) / (1 - related), 1.0), chance / (1 - related)

    for k in range(len(rungs) - 1):
        plain, squared = fits.leverage[k, PLAIN], fits.leverage[k, SQUARED]
        share, chance = judged(gains.fits[k], plain, squared, 1.0, 1.0)
        if _shrunk(share, chance) > _shrunk(best[0], best[1]):
            best = share, chance, fits.edges[rungs[k] : rungs[k + 1]]
    if len(gains.steps):
        k = int(np.argmax(gains.steps))
        below, above = fits.step_weights[0, k], fits.step_weights[1, k]
        squared = below * (1 + below) + above * (1 + above)
        share, chance = judged(
            gains.steps[k], 2 + below + above, squared, _STEP_SEARCH, gains.at_step
        )
        if _shrunk(share, chance) > _shrunk(best[0], best[1]):
            edges = np.zeros(3, np.uint32)
            edges[1], edges[2] = fits.steps[k], n
            best = share, chance, edges
    line = judged(
        gains.fits[-1], fits.leverage[-1, PLAIN], fits.leverage[-1, SQUARED], 1.0, gains.at_line
    )
    return _shrunk(line[0], line[1]), best[0], best[1], best[2]


@inner
def _shrunk(share: float, chance: float) -> float:
    """0 within the reach of chance, and hardly less than the share far beyond it. 1 stays 1."""
    return (share - chance**3 / share**2) / (1 - chance**3) if share > chance else 0.0


@inner
def _kept_by_design(
    samples: np.ndarray,
    edges: np.ndarray,
    columns: np.ndarray,
    seen: np.ndarray,
    bounds: np.ndarray,
    basis: np.ndarray,
) -> float:
    """The share of the bins' fit that the design would leave.

    The response has lost what the design explains, and the fit has not. Taking that off the fit
    too keeps their product, so the share explained grows by 1 over this (Frisch and Waugh, 1933).
    """
    centred, whole, kept = np.empty(len(samples)), 0.0, 0.0
    for column in columns:
        centre(column, samples, centred)
        fit = np.zeros(len(seen))
        for k in range(len(edges) - 1):
            mean = centred[edges[k] : edges[k + 1]].mean()
            whole += mean**2 * (edges[k + 1] - edges[k])
            for sample in samples[edges[k] : edges[k + 1]]:
                fit[sample] = mean
        for k in range(len(bounds) - 1):
            total, count = 0.0, 0
            for i in range(bounds[k], bounds[k + 1]):
                total, count = total + fit[i], count + (seen[i] != 0)
            for i in range(bounds[k], bounds[k + 1]):
                fit[i] -= total / count if seen[i] else 0.0
                kept += fit[i] ** 2
        for function in basis:
            loading = 0.0
            for i in range(len(fit)):
                loading += function[i] * fit[i]
            kept -= loading**2
    return kept / whole
