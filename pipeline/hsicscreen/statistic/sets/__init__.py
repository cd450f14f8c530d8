"""Sets: variables of several columns, which are their *members*.

A set's levels are the distinct rows of its members. They have no order, so ties, floors and
shuffles treat them as they do categories. Only its features and its factor are made another way.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hsicscreen.statistic.blocks import Block, Factors, stack, table_of
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.features import block_fields
from hsicscreen.statistic.kernels import FROM_FACTOR
from hsicscreen.statistic.members import Members
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.sets.cloud import Cloud
from hsicscreen.statistic.sets.components import joint_features
from hsicscreen.statistic.sets.roots import bandwidth_of, root_of

#: A set that keeps less of ‖A‖ than this is determined by the strata and covariates.
_VANISHED = 1e-6
#: Features that are adjusted at a time, in double precision.
_ADJUSTED_AT_ONCE = 128


def block_of_sets(sets: Iterable[Members], recipe: Recipe, design: Design) -> Block:
    """The sets are taken one at a time, since each may be as large as a table."""
    fields = []
    for members in sets:
        cloud = Cloud.of(members, recipe, design)
        variable = cloud.variable._replace(joint=joint_features(cloud, recipe, design))
        own = {"bandwidth": bandwidth_of(cloud, recipe.kernel), "members": members.numbers[:, None]}
        fields.append(block_fields([variable], recipe, design)[0] | own)
    return stack(Block, fields)


def factors_of_sets(sets: Iterable[Members], recipe: Recipe, design: Design) -> Factors:
    return stack(Factors, [_fields(Cloud.of(each, recipe, design), recipe) for each in sets])


def _fields(cloud: Cloud, recipe: Recipe) -> dict[str, Any]:
    """The fields of `Factors`. What the root leaves of the diagonal counts towards ‖A‖."""
    variable, (features, dropped, amplitude) = cloud.variable, root_of(cloud, recipe)
    weights, rows = variable.raw.counts, variable.raw.rows
    before = norm = _norm(features, dropped, weights)
    if adjustment := variable.adjustment:
        design = adjustment.design
        adjusted = np.empty((len(features), variable.raw.n), features.dtype)
        for first in range(0, len(features), _ADJUSTED_AT_ONCE):
            some = slice(first, first + _ADJUSTED_AT_ONCE)
            adjusted[some] = adjustment.apply(rows, features[some].astype(float))
        left = design.freedom * (1 - design.projected_share) / design.n
        features, dropped = adjusted, left * dropped[rows[adjustment.samples] - 1]
        weights, rows = np.ones(variable.raw.n), adjustment.rows
        norm = _norm(features, dropped, weights)
    scale = norm**-0.5 if norm > _VANISHED * before else 0.0
    features *= scale
    kept = np.einsum("ai,ai->i", features, features)
    return {
        # Even a set of two levels has no correlations.
        "marginals": variable.marginals | {"n_distinct": max(len(variable.raw.levels), 3)},
        "rows": rows,
        "factor": table_of(features, recipe.dtype),
        "n_local": 0,
        "diagonal": table_of(np.array([kept, kept + dropped * scale**2]), recipe.dtype),
        "norm": norm * amplitude,
        "factored": True,
        "adjusted": adjustment is not None,
        "kernel": FROM_FACTOR,
        "points": np.empty((1, 0)),
        "amplitude": amplitude,
        "linear_rows": np.minimum(rows, 1),
        "linear": np.zeros((2, 2), recipe.dtype),
    }


def _norm(features: np.ndarray, dropped: np.ndarray, weights: np.ndarray) -> float:
    """Of F'F, with `dropped` added to its diagonal."""
    if weights.max() > 1:
        products = (features * weights.astype(features.dtype)) @ features.T
    else:
        products = features @ features.T
    kept = np.einsum("ai,ai->i", features, features)
    return (
        float(np.sum(products.astype(float) ** 2) + weights @ (dropped * (2 * kept + dropped)))
        ** 0.5
    )
