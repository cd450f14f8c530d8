"""How far subjects and series make chance fits better than they are on independent samples."""

import numpy as np

from hsicscreen.statistic.design import Design
from hsicscreen.statistic.relations import RelatedDesign
from hsicscreen.statistic.responses import Responses


def design_effects(
    left: Responses, right: Responses, x: np.ndarray, y: np.ndarray, design: Design
) -> np.ndarray:
    """For each pair, the samples that are worth one independent sample.

    That is Kish's 1 + (m - 1)ρ for subjects of m samples, and Bartlett's (1 + ρ)/(1 - ρ) for a
    series. Here ρ is the product of the two variables' correlations between neighbours.
    """
    effects = np.ones(len(x))
    if not isinstance(design, RelatedDesign):
        return effects

    def shared(samples: np.ndarray, others: np.ndarray) -> np.ndarray:
        return _likeness(left, samples, others)[x] * _likeness(right, samples, others)[y]

    if design.subjects is not None:
        subject = design.subjects.subject
        order, sizes = subject.argsort(kind="stable"), np.bincount(subject)
        is_same = subject[order[1:]] == subject[order[:-1]]
        effects += (sizes @ sizes / design.n - 1) * shared(order[1:][is_same], order[:-1][is_same])
    if design.series is not None:
        place = np.arange(design.n) if design.order is None else design.order.argsort()
        follows = design.series.previous != np.arange(design.n)
        likeness = shared(place[follows], place[design.series.previous[follows]])
        effects += 2 * likeness / np.maximum(1 - likeness, 1 / design.n)
    return effects


def _likeness(variables: Responses, samples: np.ndarray, others: np.ndarray) -> np.ndarray:
    """1 less each variable's mean squared difference between neighbours, over that of any two."""
    found = np.zeros(len(variables.ties))
    for k, ties in enumerate(variables.ties):
        is_seen = (ties[samples] != 0) & (ties[others] != 0)
        a, b = samples[is_seen], others[is_seen]
        if variables.unordered[k]:
            shares = np.bincount(ties)[1:] / variables.observed[k]
            near, far = np.count_nonzero(ties[a] != ties[b]), 1 - shares @ shares
        else:
            values = variables.columns[variables.first[k]]
            near, far = np.square(values[a] - values[b]).sum(), 2 * values[ties != 0].var()
        found[k] = max(1 - near / (len(a) * far), 0) if len(a) * far else 0
    return found
