"""A paragraph for a paper, saying what this screen did."""

import pandas as pd

from hsicscreen.results.text import printable
from hsicscreen.statistic.kernels import FAMILIES
from hsicscreen.store.manifest import Manifest

_MULTISCALE = "the best of several kernel scales, with the choice included in the null"
_NULLS = {
    "pooled": (
        "a permutation null pooled over pairs with similar marginal distributions, whose tail was"
        " estimated by multilevel splitting"
    ),
    "permutation": "up to {resamples:,} permutations of each pair",
    "bootstrap": "up to {resamples:,} independent bootstrap resamples of each pair's two variables",
}
_ADJUSTMENTS = {"bh": "Benjamini and Hochberg (1995)", "by": "Benjamini and Yekutieli (2001)"}


def methods_paragraph(manifest: Manifest, kept: pd.DataFrame) -> str:
    settings = manifest.settings
    family = FAMILIES.get(settings["kernel"])
    kernel = family.phrase if family else _MULTISCALE
    if settings["bandwidth"]:
        kernel += f" of bandwidth {settings['bandwidth']:g}"
    elif family and family.has_bandwidth:
        kernel += ", with each variable's bandwidth set by its median non-zero pairwise distance"
    covariates = ", ".join(map(printable, manifest.covariates or settings["covariates"]))
    categorical, gaps = (
        (kept["kind"] == "categorical").any(),
        (kept["n"] < manifest.n_samples).any(),
    )
    sentences = [
        f"We tested {manifest.n_tests:,} pairs among {manifest.n_variables:,} variables in"
        f" {manifest.n_samples:,} samples for dependence with the Hilbert–Schmidt independence"
        " criterion (HSIC; Gretton et al. 2005), using hsicscreen"
        f" {manifest.versions['hsicscreen']}.",
        f"Numeric variables were {'ranked and ' if settings['ranks'] else ''}given {kernel}.",
        categorical and "Categorical variables were given the delta kernel.",
        gaps and "Each pair used the samples observed in both variables; nothing was imputed.",
        settings["strata"] and f"Samples were compared only within levels of {settings['strata']}.",
        covariates and f"Kernel features were approximately adjusted for {covariates}.",
        f"Effect sizes are normalised HSIC from the {manifest.estimator} estimator, computed"
        f" {'at full rank' if settings['exact'] else 'from low-rank kernel factors'}.",
        f"P-values test the biased statistic against {_NULLS[settings['null']].format(**settings)}"
        f" (seed {manifest.seed}).",
        f"They were adjusted over all tests by the method of {_ADJUSTMENTS[settings['adjust']]},"
        f" and {manifest.n_discoveries:,} pairs had q ≤ {settings['alpha']:g}.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)
