"""The features of related samples, as features of exchangeable units."""

import math
import zlib
from typing import Any, NamedTuple

import numpy as np

from hsicscreen.statistic.adjustment import Prepared
from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.expansion import VANISHED, Expansion, depths_of, expand
from hsicscreen.statistic.kinship import Kinship
from hsicscreen.statistic.polynomials import normal_scores
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.regression import dot, subtract
from hsicscreen.statistic.relations import RelatedDesign, Subjects
from hsicscreen.statistic.tally import Tally, tally

#: Series side by side test this many random mixes of a variable's categories, if it has more. The
#: past of a rare category is fitted poorly, and such errors add up over the features.
_MOST_IN_A_PANEL = 12


class OnUnits(NamedTuple):
    """A variable as the test meets it."""

    expansion: Expansion
    #: The fields of `Marginals`.
    marginals: dict[str, Any]
    #: See `Block`.
    projected_share: float
    is_between: bool = False


def on_units(variables: list[Prepared], recipe: Recipe, design: RelatedDesign) -> list[OnUnits]:
    """Whitening takes many variables at once, as its products are then far quicker."""
    subjects, levels = design.subjects, [None] * len(variables)
    if subjects is not None:
        levels = [_subject_values(variable, subjects) for variable in variables]
    varying = [v for v, values in zip(variables, levels, strict=True) if values is None]
    within = iter(_within([_met_by(design.within, v) for v in varying], recipe, design))
    if subjects is None:
        return list(within)
    return [
        _with_means(next(within), variable, recipe, design)
        if values is None
        else _between(variable.among(tally(values), subjects.between), recipe, design)
        for variable, values in zip(variables, levels, strict=True)
    ]


def _met_by(inner: Design, variable: Prepared) -> Prepared:
    """A variable, prepared for a design whose order picks from that of its own."""
    raw, order = variable.raw, inner.order
    if order is None:
        return variable
    is_whole = len(order) == len(raw.rows)
    own = raw._replace(rows=raw.rows.take(order)) if is_whole else tally(raw.values()[order])
    return variable.among(own, inner)


def _within(variables: list[Prepared], recipe: Recipe, design: RelatedDesign) -> list[OnUnits]:
    """Features of the samples of `design.within`, which the variables are prepared for."""
    if not variables:
        return []
    plain = [_unadjusted(variable, recipe, design) for variable in variables]
    edges = np.cumsum([0, *(len(expansion.features) for expansion in plain)])
    observed = np.array([expansion.rows != 0 for expansion in plain])
    stacked = np.empty((edges[-1], observed.shape[1]))
    for k, expansion in enumerate(plain):
        expansion.of_samples(stacked[edges[k] : edges[k + 1]])
    lost, energies = np.zeros(len(variables)), np.vecdot(stacked, stacked)
    if design.whitening is not None:
        for variable, own in zip(variables, np.split(stacked, edges[1:-1]), strict=True):
            if isinstance(design.whitening, Kinship) and _has_polynomials(variable, recipe):
                own[0] = _unbounded_feature(variable.residual)
            if design.adjusts:  # Whitening would spread a covariate's effect out of later reach.
                _regressed(variable, own)
        lost = design.whitening.whiten(stacked, observed, edges, design.within.regressors)

    found = []
    for k, (variable, seen) in enumerate(zip(variables, observed, strict=True)):
        own, share = stacked[edges[k] : edges[k + 1]], lost[k] / max(variable.raw.n, 1)
        features = own if variable.raw.n == len(seen) else own.compress(seen, axis=1)
        if adjustment := variable.adjustment:
            features = adjustment.design.remove(features, adjustment.basis)
            share += adjustment.design.projected_share
        else:
            features = features - features.mean(axis=1, keepdims=True)
        is_mixed = _has_polynomials(variable, recipe) and design.whitening is not None
        _normalise(features, energies[edges[k] : edges[k + 1]], is_mixed)
        found.append(
            OnUnits(_of_units(features, seen, variable, recipe), variable.marginals, share)
        )
    return found


def _unadjusted(variable: Prepared, recipe: Recipe, design: RelatedDesign) -> Expansion:
    plain = expand(variable._replace(adjustment=None), recipe)
    is_panel = design.series is not None and len(design.series.wave) > 0
    is_many = variable.categorical and len(plain.features) > _MOST_IN_A_PANEL
    if not (is_panel and is_many) or variable.joint:
        return plain
    rng = np.random.default_rng(zlib.crc32(variable.raw.rows.tobytes()))  # Each has its own.
    mixes = np.linalg.qr(rng.normal(size=(len(plain.features), _MOST_IN_A_PANEL)))[0].T
    depths = depths_of(variable, recipe, len(mixes))
    return plain._replace(features=mixes @ plain.features, depths=depths)


def _has_polynomials(variable: Prepared, recipe: Recipe) -> bool:
    return recipe.multiscale and not variable.categorical and len(variable.residual.levels) > 1


def _unbounded_feature(values: Tally) -> np.ndarray:
    """A first feature for relatives. It is all but a mixed model's, of a dosage and of a trait.

    Whitening takes off most of what is linear, so the usual one's slight bend would cost a tenth.
    """
    scores = normal_scores(values.counts)
    scores -= scores @ values.counts / values.n
    return np.append(0, scores / math.sqrt(scores**2 @ values.counts)).take(values.rows)


def _regressed(variable: Prepared, features: np.ndarray) -> np.ndarray:
    """Features of all samples, less in place what the given strata and the regressors explain."""
    if adjustment := variable.adjustment:
        features[:, adjustment.samples] = adjustment.design.regressed(
            features[:, adjustment.samples]
        )
    return features


def _subject_values(variable: Prepared, subjects: Subjects) -> Any:
    """Each subject's value, or None if the variable varies within a subject."""
    raw, rows = variable.raw, np.zeros(subjects.between.n, np.uint32)
    np.maximum.at(rows, subjects.subject, raw.rows)
    is_constant = ((rows.take(subjects.subject) == raw.rows) | (raw.rows == 0)).all()
    return raw._replace(rows=rows).values() if is_constant else None


def _between(variable: Prepared, recipe: Recipe, design: RelatedDesign) -> OnUnits:
    """A variable of the subjects, which is missing at the units within them."""
    before = np.zeros(design.within.n, np.uint32)
    expansion, adjustment = expand(variable, recipe), variable.adjustment
    seen = variable.raw.rows != 0
    features = expansion.of_samples().compress(seen, axis=1)
    features -= features.mean(axis=1, keepdims=True)
    return OnUnits(
        _of_units(features, np.append(before != 0, seen), variable, recipe),
        variable.marginals | {"ties": np.append(before, variable.raw.rows)},
        adjustment.design.projected_share if adjustment else 0.0,
        is_between=True,
    )


def _with_means(
    within: OnUnits, variable: Prepared, recipe: Recipe, design: RelatedDesign
) -> OnUnits:
    """A variable's features within subjects, followed by its features' means in each.

    Every subject counts as one sample does, and a sample by the share of the variance that lies
    within subjects, but together never less than the subjects do. So neither part drowns the other
    where a variable barely changes in a subject.
    """
    subjects = design.subjects
    assert subjects is not None
    before = subjects.before
    own = _met_by(before, variable)
    plain = _unadjusted(own, recipe, design)
    features = _regressed(own, plain.of_samples())
    means, counts, inside = _means(features, plain.rows != 0, subjects.subject[before.order])
    ties, between = np.zeros(len(counts), np.uint32), subjects.between
    if not (present := counts > 0).all():
        means, counts, between = means.compress(present, 1), counts[present], between.among(present)
    is_tie_free = variable.raw.commonest == 1
    ties[present] = np.arange(1, len(counts) + 1) if is_tie_free else tally(means[:1].sum(0)).rows

    freedom = variable.raw.n - len(counts)
    means = between.remove(means, between.basis) * (not between.is_exhausted)
    _even_out(means, counts, inside / max(freedom, 1), between.freedom)
    means = between.remove(means, between.basis)

    inner, shallow = within.expansion, plain.depths[0]
    energy = np.vdot(inner.features[:shallow], inner.features[:shallow])
    joined = np.zeros((max(len(inner.features), len(means)), len(inner.weights) + len(counts)))
    joined[: len(means), len(inner.weights) :] = means
    if energy > 0:
        least = (
            min(freedom, math.sqrt(freedom * len(counts))) * np.mean(means[:shallow] ** 2) * shallow
        )
        scale = math.sqrt(max(inside[:shallow].sum(), least) / energy)
        joined[: len(inner.features), : len(inner.weights)] = scale * inner.features
    all_ties = np.append(within.marginals["ties"], ties)
    marginals = variable.marginals | {
        "ties": all_ties,
        "observed": joined.shape[1],
        "n_distinct": max(within.marginals["n_distinct"], int(ties.max())),
    }
    lost = within.projected_share * freedom + between.projected_share * len(counts)
    expansion = _of_units(joined, all_ties != 0, variable, recipe)
    return OnUnits(expansion, marginals, lost / variable.raw.n)


def _of_units(
    features: np.ndarray, seen: np.ndarray, variable: Prepared, recipe: Recipe
) -> Expansion:
    """Features of the units that are `seen`, which take a point each."""
    if not (is_left := features.any(axis=1)).all():
        features = features[is_left]
    rows, depths = seen.cumsum(dtype=np.uint32) * seen, depths_of(variable, recipe, len(features))
    return Expansion(features, np.ones(features.shape[1]), rows, depths)


@compiled
def _means(
    features: np.ndarray, seen: np.ndarray, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's mean features, its samples, and each feature's energy around those means."""
    counts = np.zeros(group.max() + 1)
    means, inside = np.zeros((len(features), len(counts))), np.zeros(len(features))
    for i in range(len(group)):
        counts[group[i]] += seen[i]
    for a in range(len(features)):
        feature, mean = features[a], means[a]
        for i in range(len(group)):
            mean[np.uint64(group[i])] += feature[i]
        for g in range(len(counts)):
            mean[g] /= max(counts[g], 1.0)
        energy = 0.0
        for i in range(len(group)):
            energy += seen[i] * (feature[i] - mean[np.uint64(group[i])]) ** 2
        inside[a] = energy
    return means, counts, inside


@compiled
def _even_out(means: np.ndarray, counts: np.ndarray, variances: np.ndarray, freedom: int) -> None:
    """Give centred means of so many samples, of these variances, the spread of a single sample."""
    inverse = 1 / counts
    for a in range(len(means)):
        mean, noise = means[a], variances[a]
        spread = max(dot(mean, mean) / max(freedom, 1) - noise * inverse.mean(), 0.0)
        if spread + noise > 0:
            weights = (spread + noise) / (spread + noise * inverse)
            centre = dot(mean, weights) / weights.sum()
            for s in range(len(mean)):
                mean[s] = (mean[s] - centre) * math.sqrt(weights[s])


@compiled
def _normalise(features: np.ndarray, energies: np.ndarray, orthogonal: bool) -> None:
    """Give each feature back its energy, or 0 if it has vanished. Gram-Schmidt keeps the views."""
    for a in range(len(features)):
        new = features[a]
        for b in range(a if orthogonal else 0):
            subtract(new, dot(new, features[b]) / energies[b], features[b])
        energy = dot(new, new)
        scale = math.sqrt(energies[a] / energy) if energy > VANISHED**2 * energies[a] else 0.0
        for i in range(len(new)):
            new[i] *= scale
