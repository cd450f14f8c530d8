"""A set's features for the test: its principal components, and products of its members.

They follow from the set's own values alone, so the test is valid whatever they are.
"""

import math
from functools import cache, reduce

import numpy as np

from hsicscreen.statistic.adjustment import Joint, Prepared
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.expansion import VANISHED, expand
from hsicscreen.statistic.members import MOST_MEMBERS, principal
from hsicscreen.statistic.polynomials import bounded_scores, largest_entry
from hsicscreen.statistic.recipe import MOST_TESTED_RANK, Recipe
from hsicscreen.statistic.relations import RelatedDesign, Subjects
from hsicscreen.statistic.sets.cloud import Cloud, tallied
from hsicscreen.statistic.sets.roots import root_of
from hsicscreen.statistic.tally import tally

#: A set has no more than one feature for this many samples. A view that held them all would be
#: the same under every shuffle.
_SAMPLES_PER_FEATURE, _LEAST_FEATURES = 3, 4
#: The first depth has the components with this share of the first one's energy, up to this many:
#: where none stands out, the first is an arbitrary direction.
_LEADING_SHARE, _MOST_LEADING = 2 / 3, 4
#: The components within the second and the third depth, and the products of two in the third.
_BROAD, _FINE, _FINE_PRODUCTS = 3, 8, 6
#: Components take at least this share of the features, if the members give as many.
_LINEAR_SHARE = 0.5
#: A set with no more directions than this has products of four as well.
_PLANAR = 2
#: An embedding's member weighs by its spread, within this factor of the typical one.
_MOST_WEIGHT = 4.0


def joint_features(cloud: Cloud, recipe: Recipe, design: Design) -> Joint | None:
    """None for a one-hot group, which is tested as the category that it encodes."""
    if _is_one_hot(cloud.columns):
        return None
    most = min(MOST_TESTED_RANK, max(cloud.variable.raw.n // _SAMPLES_PER_FEATURE, _LEAST_FEATURES))
    if len(cloud.columns) == 1:
        column = tally(cloud.columns[0])
        alone = expand(Prepared(column, column, False, None), recipe)
        return Joint(cloud.at_levels(alone.of_samples()), alone.depths)
    if recipe.multiscale:
        features, depths = _polynomials(_scores(cloud), most, cloud, design)
        return Joint(cloud.at_levels(features), depths)
    root, rows = root_of(cloud, recipe).features.astype(float), cloud.variable.raw.rows
    energies, directions = principal(_as_tested(root[:, rows[rows != 0] - 1], cloud, design), most)
    rank = recipe.tested_rank(energies, most)
    return Joint(directions[:rank] @ root, np.array([rank]))


def _is_one_hot(columns: np.ndarray) -> bool:
    """One indicator may have been dropped, and they may have been scaled."""
    if len(np.unique(columns[0])) > 2:
        return False
    is_on = columns > columns.min(axis=1, keepdims=True)
    is_highest = columns == columns.max(axis=1, keepdims=True)
    return bool(is_on.sum(axis=0).max() <= 1 and is_highest[is_on].all())


def _scores(cloud: Cloud) -> np.ndarray:
    """Each member's bounded normal scores, centred. A rare indicator has small ones."""
    columns, scores = cloud.columns, np.empty(cloud.columns.shape)
    for some, tallies in tallied(columns):
        tie_free = tallies.commonest.max() == 1
        points = bounded_scores(tallies.counts[: 1 if tie_free else None])
        scores[some] = np.take_along_axis(points, tallies.rows - np.intp(1), axis=1)
    scores -= scores.mean(axis=1, keepdims=True)
    if cloud.is_embedding:
        spreads = np.array([np.abs(column - column.mean()).mean() for column in columns])
        typical = np.median(spreads[spreads > 0])
        scores *= (spreads / typical).clip(1 / _MOST_WEIGHT, _MOST_WEIGHT)[:, None]
    return scores


def _polynomials(
    scores: np.ndarray, most: int, cloud: Cloud, design: Design
) -> tuple[np.ndarray, np.ndarray]:
    """Features of the samples, orthonormal but for a cap, and how many lie within each depth.

    A product of random mixes of the members holds a part of every interaction of its degree. As
    many of them as there are interactions hold all, and fewer hold a share of each.
    """
    energies, directions = principal(_as_tested(scores, cloud, design), most)
    rank = len(energies)
    linear = directions[: max(int(_LINEAR_SHARE * most), _BROAD)] @ scores
    counts = [math.comb(rank + degree - 1, degree) for degree in (2, 3, 4)]
    spare = max(most - len(linear), 0)
    counts[0] = min(counts[0], max(spare // 2 + spare % 2, spare - counts[1], _FINE_PRODUCTS))
    counts[1], counts[2] = min(counts[1], spare), counts[2] * (rank <= _PLANAR)
    twos, threes, fours = (
        reduce(np.multiply, (mixes[:count, : len(scores)] @ scores for mixes in _mixes(degree)))
        for degree, count in enumerate(counts, 2)
    )
    leading = min(np.count_nonzero(energies >= _LEADING_SHARE * energies[:1].sum()), _MOST_LEADING)
    broad = max(leading, _BROAD)
    bands = [
        [linear[:leading]],
        [linear[leading:broad], linear[:1] ** 2],
        [linear[broad:_FINE], twos[: _FINE_PRODUCTS - 1]],
        [linear[_FINE:], twos[_FINE_PRODUCTS - 1 : counts[0] - 1], threes, fours],
    ]
    features, depths = _orthonormal(list(map(np.vstack, bands)), most)
    cap = largest_entry(scores.shape[1])
    np.clip(features[1:], -cap, cap, out=features[1:])
    return features, depths


@cache
def _mixes(degree: int) -> np.ndarray:
    """(degree, products, members): the weights of the mixes that are multiplied."""
    return np.random.default_rng(degree).normal(size=(degree, MOST_TESTED_RANK, MOST_MEMBERS))


def _orthonormal(bands: list[np.ndarray], most: int) -> tuple[np.ndarray, np.ndarray]:
    """Gram-Schmidt without the features that add nothing, and how many are left by each band."""
    found, count, depths = np.empty((most, bands[0].shape[1])), 0, []
    for band in bands:
        floors = VANISHED**2 * np.vecdot(band, band)
        band -= band.mean(axis=1, keepdims=True)
        for feature, floor in zip(band, floors.tolist(), strict=True):
            feature -= (found[:count] @ feature) @ found[:count]
            if count < most and (energy := feature @ feature) > floor:
                found[count], count = feature / math.sqrt(energy), count + 1
        depths.append(count)
    return found[:count], np.array(depths)


def _as_tested(columns: np.ndarray, cloud: Cloud, design: Design) -> np.ndarray:
    """Centred columns of the set's samples, as the test would meet them: (columns, units).

    Directions are chosen on these. Among the samples themselves, every wide set's leading
    components would be the same few batches, families or slow waves.
    """
    if not isinstance(design, RelatedDesign):
        adjustment = cloud.variable.adjustment
        return adjustment.design.remove(columns, adjustment.basis) if adjustment else columns
    observed, whole = cloud.variable.raw.rows != 0, np.zeros((len(columns), design.n))
    whole[:, observed] = columns
    order = np.arange(design.n) if design.within.order is None else design.within.order
    inner = whole[:, :0]
    if (seen := observed[order]).any():
        own, inner = design.within.among(seen), whole.take(order, axis=1)
        if design.whitening is not None:
            inner[:, seen] = own.regressed(inner[:, seen])
            masks, edges = np.tile(seen, (len(inner), 1)), np.arange(len(inner) + 1)
            design.whitening.whiten(inner, masks, edges, design.within.regressors)
        inner = own.remove(inner[:, seen], own.basis)
        is_left = (energy := np.vdot(inner, inner)) > VANISHED**2 * np.vdot(columns, columns)
        inner *= math.sqrt(own.freedom / energy) if is_left else 0.0
    if design.subjects is None:
        return inner
    return np.hstack([inner, _subject_means(whole, observed, design.subjects)])


def _subject_means(columns: np.ndarray, observed: np.ndarray, subjects: Subjects) -> np.ndarray:
    """Each of energy 1 on average, or components would follow the noisier, small subjects."""
    counts = np.bincount(subjects.subject, observed)
    sums = np.array([np.bincount(subjects.subject, column) for column in columns])
    own, sums, counts = subjects.between.among(counts > 0), sums[:, counts > 0], counts[counts > 0]
    inside = np.vdot(columns, columns) - np.vdot(sums, sums / counts)
    noise = max(inside, 0) / max(counts.sum() - len(counts), 1) / counts
    means = own.remove(sums / counts, own.basis)
    spread = max(np.vdot(means, means) / max(own.freedom, 1) - noise.mean(), 0)
    return own.remove(means / np.sqrt(spread + noise + 1e-300), own.basis)
