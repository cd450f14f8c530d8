"""Blocks and screens for tests, in one call each."""

import numpy as np
import pandas as pd

import hsicscreen
from hsicscreen.nulls.overlap import Pair
from hsicscreen.statistic.design import make_design
from hsicscreen.statistic.factors import make_factors
from hsicscreen.statistic.features import make_block
from hsicscreen.statistic.kernels import Kernel
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.views import MULTISCALE, SINGLE


def recipe_of(values, kernel, **recipe):
    observed = (~np.isnan(values)).mean(axis=1).min()
    estimates = Kernel.of_estimates(kernel, None, False)
    return Recipe(estimates, kernel == "multiscale", least_observed=observed, **recipe)


def _made(make, columns, kernel, design, categorical, recipe):
    values = np.array(columns, float)
    kinds = [variable in categorical for variable in range(len(values))]
    design = design or make_design(values.shape[1])
    return make(values, kinds, recipe_of(values, kernel, **recipe), design)


def block_of(columns, kernel="multiscale", design=None, categorical=(), **recipe):
    """Features for the test. `categorical` holds the numbers of the columns that are."""
    return _made(make_block, columns, kernel, design, categorical, recipe)


def factored(columns, kernel="gaussian", design=None, categorical=(), **recipe):
    """Factors for the estimates."""
    return _made(make_factors, columns, kernel, design, categorical, recipe)


def pair_of(columns, kernel="multiscale", design=None, **recipe):
    """Two columns on the samples that they share."""
    design = design or make_design(len(columns[0]))
    features = block_of(columns, kernel, design, **recipe).features
    views = MULTISCALE if kernel == "multiscale" else SINGLE
    return Pair.of(features, 0, features, 1, design.strata, views)


def screened(table, **options):
    return hsicscreen.screen(table, progress=False, **options)


def rows(table, **options):
    """A screen's rows, indexed by x and y."""
    return screened(table, **options).pairs().set_index(["x", "y"]).sort_index()


def awkward(n, seed=0):
    """Columns of many marginals, several of them strongly dependent."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return pd.DataFrame(
        {
            "normal": x,
            "square": x**2 + 0.3 * rng.normal(size=n),
            "wave": np.sin(6 * x),
            "skewed": np.exp(2 * x),
            "cauchy": rng.standard_cauchy(n),
            "uniform": rng.random(n),
            "sparse": rng.poisson(0.2, n).astype(float),
            "extreme": (x > np.sort(x)[-6]).astype(float),
        }
    )
