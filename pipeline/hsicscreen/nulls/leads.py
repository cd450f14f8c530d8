"""The p-value of a trait's best pair, having paid for all the pairs of its window.

Shuffled traits, the *decoys*, are tested against the window as the trait itself is, and the best
pair of each is a draw. Pairs' own p-values already allow for ties and rare values, so what the
draws measure, how many chances a window gives, is nearly the same for all traits of one *profile*.
They share one set of decoys.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import exprel

from hsicscreen.nulls.adjust import log_pvalue_of, step_of
from hsicscreen.nulls.calibration import UNCALIBRATED, Calibration
from hsicscreen.nulls.scores import surprise_of
from hsicscreen.nulls.shuffles import shuffled_rows
from hsicscreen.nulls.tile import Scores
from hsicscreen.statistic.blocks import Block
from hsicscreen.statistic.compiled import bare
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.features import make_block
from hsicscreen.statistic.moments import lumpiness
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.tally import Tallies

#: The decoys of each profile, and the most traits that they are made from.
DECOYS, MOST_ORIGINALS = 320, 40
#: Beyond this many draws from the top, a smooth tail takes over from the count of draws.
_TAIL_DRAWS = 64
#: Traits of a profile have kurtoses within a factor of 2, or under this, and as many features up to
#: this number. The samples that they are observed on lie within the last factor.
_PLAIN_KURTOSIS, _AMPLE_FEATURES, _OBSERVED_FACTOR = 3.0, 4, 1.5
#: Each of those takes a digit in a profile's number.
_DIGITS = (64, 64, 64, 64)
#: Far out, rare variants' own p-values can be a few times too small, and so can Bonferroni's bound.
_MARGIN = 10
#: A trait is sparse from this doubling of the plain kurtosis on.
_SPARSE_DOUBLINGS = 2


def profiles_of(block: Block) -> np.ndarray:
    """A number for each variable."""
    marginals, (shallow, deep) = block.marginals, block.features.depths.T[[0, -1]]
    n = marginals.ties.shape[1]
    kurtosis = 1 + lumpiness(block.summary[:, 0], n)
    digits = (
        np.ceil(np.log2(kurtosis / _PLAIN_KURTOSIS)).clip(0),
        np.ceil(np.log(n / marginals.observed) / np.log(_OBSERVED_FACTOR)),
        np.minimum(shallow, _AMPLE_FEATURES),
        np.minimum(deep, _AMPLE_FEATURES),
    )
    return np.ravel_multi_index(np.array(digits, int), _DIGITS, mode="clip")


def flattening_of(profile: int, design: Design) -> float:
    """Pairs' own p-values take a sparse trait as less sparse than it is, by what was projected off.

    The draws make up for that only as far as they reach.
    """
    is_sparse = np.unravel_index(profile, _DIGITS)[0] >= _SPARSE_DOUBLINGS
    return design.projected_share if is_sparse else 0.0


def decoys_of(
    originals: Sequence[Block], seeds: np.ndarray, recipe: Recipe, design: Design
) -> Block:
    """A decoy for each seed, of single variables in turn.

    Values are shuffled, and then adjusted. Adjusted features would not do: they spread a sparse
    trait's few values over all samples, and their shuffles have lighter tails than it has.
    """
    chosen = np.arange(len(seeds)) % len(originals)
    own = Tallies.of(np.array([one.values(0) for one in originals]))
    decoys = Tallies.again(
        own.levels[chosen], shuffled_rows(own.rows[chosen], seeds, design.strata)
    )
    categorical = [bool(originals[k].raw.categorical[0]) for k in chosen.tolist()]
    return make_block(decoys, categorical, recipe, design)


def bare_steps(scores: Scores, calibration: Calibration) -> np.ndarray:
    """The steps by which traits and decoys are compared, without any pair's own floor or tail.

    A class that the pool never met goes by its score.
    """
    steps, _ = calibration.look_up(scores.winner.score, scores.null_class)
    if steps.min() == UNCALIBRATED:
        rare = steps == UNCALIBRATED
        steps[rare] = step_of(-surprise_of(scores.winner.score[rare]))
    return steps


def without_twins(variants: Block, inside: np.ndarray) -> np.ndarray:
    """Of variants with the same values, the first stands in all the windows that any is inside."""
    firsts: dict[bytes, int] = {}
    levels, found = variants.levels.padded(np.arange(len(variants))), np.zeros_like(inside)
    for x, ties in enumerate(variants.raw.ties):
        found[firsts.setdefault(ties.tobytes() + levels[x].tobytes(), x)] |= inside[x]
    return found


def window_draws(steps: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """(traits, decoys): the best of `steps`, of (variants, decoys), in each trait's window."""
    draws = np.zeros((inside.shape[1], steps.shape[1]), np.int32)
    _raise_draws(steps, np.ascontiguousarray(inside), draws)
    return draws


@bare
def _raise_draws(steps: np.ndarray, inside: np.ndarray, draws: np.ndarray) -> None:
    for x in range(len(steps)):
        for y in range(len(draws)):
            if inside[x, y]:
                for decoy in range(steps.shape[1]):
                    draws[y, decoy] = max(draws[y, decoy], steps[x, decoy])


def window_log_pvalues(
    best: np.ndarray, draws: np.ndarray, bonferroni: np.ndarray, flattening: float = 0.0
) -> np.ndarray:
    """log p for the traits of one profile, from their best pairs' steps and their draws.

    Far out, the hazard -log(1 - p) falls as a power of the best pair's p-value. Each trait's own
    draws say where that line lies, and those of all the traits how steep it is. Past the reach
    of all the draws, it is less steep by the share `flattening`. Without that, it stays within
    a margin of `bonferroni`, a log p.
    """
    count = draws.shape[1]
    anchor = np.partition(draws, -_TAIL_DRAWS, axis=1)[:, -_TAIL_DRAWS]
    exceedances, at_anchor = ((draws >= step[:, None]).sum(axis=1) for step in (best, anchor))
    anchor_hazard = -np.log1p(-np.minimum(at_anchor, count / 2) / (count + 1))
    beyond = log_pvalue_of(best - anchor)
    log_hazard = np.log(anchor_hazard) + _steepness(draws, anchor) * np.minimum(beyond, 0)
    log_hazard -= flattening * np.minimum(log_hazard + np.log(count), 0)
    if not flattening:
        bound = np.maximum(bonferroni, np.log(anchor_hazard) + beyond)
        log_hazard = np.minimum(log_hazard, bound + np.log(_MARGIN))
    smooth = log_hazard + np.log(exprel(-np.exp(log_hazard)))
    # Few arrangements pile draws up at single values, which a smooth tail would pass under.
    surely = np.maximum(exceedances - 2 * np.sqrt(exceedances), 1e-300) / (count + 1)
    counted = np.log((1 + exceedances) / (1 + count))
    return np.where(best > anchor, np.maximum(smooth, np.log(surely)), counted)


def _steepness(draws: np.ndarray, anchor: np.ndarray) -> float:
    """Hill's (1975) estimate of the power, less its standard error, and at most 1.

    Neighbours' windows overlap, so a decoy's best pair counts once towards that error.
    """
    trait, decoy = np.nonzero(draws > anchor[:, None])
    if len(decoy) < _TAIL_DRAWS / 2:
        return 1.0
    steps = draws[trait, decoy]
    distinct = len(np.unique(steps.astype(np.int64) * draws.shape[1] + decoy))
    curvature = 1 + _TAIL_DRAWS / draws.shape[1] / 4  # From p to the hazard.
    power = curvature / np.mean(-log_pvalue_of(steps - anchor[trait]))
    return min(float(power) * (1 - distinct**-0.5), 1.0)
