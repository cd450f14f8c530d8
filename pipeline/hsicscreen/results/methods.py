"""A paragraph for a paper, saying what this screen did."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hsicscreen.results.text import printable
from hsicscreen.settings.reading import GENOTYPES, ROWS
from hsicscreen.settings.sampling import Sampling
from hsicscreen.statistic.kernels import Kernel
from hsicscreen.statistic.views import DEGREES, MULTISCALE
from hsicscreen.store.manifest import Manifest

_THREE_KERNELS = "the best of three kernels, with the choice included in the null"
_VIEWS = (
    "Each numeric variable was expanded in orthonormal polynomials of its bounded normal scores,"
    " which depend on its ranks alone; those beyond the first were clipped at extreme values."
    " A pair's statistic was the most significant of seven HSIC"
    " statistics, whose kernels keep those polynomials up to degrees {degrees}. The first, which"
    " tests for a monotone trend, had weight {weight:.2g} and the others shared the rest; the"
    " choice among them was included in the null."
)
_SETS = (
    "A set of columns was one variable, observed where all its members were.{} Sets with a member"
    " in common were not tested against each other."
)
_SET_VIEWS = (
    " Its polynomials were the principal components of its members' scores, and random mixes of"
    " their products."
)
_NULLS = {
    "pooled": (
        "a permutation null pooled over pairs with similar marginal distributions, whose tail was"
        " estimated by multilevel splitting"
    ),
    "permutation": "up to {resamples:,} permutations of each pair",
    "bootstrap": "up to {resamples:,} independent bootstrap resamples of each pair's two variables",
}
_R2 = (
    "The share of a variable's variance that another explains (r²) was estimated without any"
    " sample predicting itself, from the best of a line, a step and bins of doubling size, or from"
    " the levels of a category, and was shrunk to zero within the reach of chance. Values were"
    " first winsorised at five standard deviations."
)
_FROM_GENOTYPES = "kinship from the genotypes, leaving out the tested chromosome"
_ADJUSTMENTS = {"bh": "Benjamini and Hochberg (1995)", "by": "Benjamini and Yekutieli (2001)"}


def methods_paragraph(manifest: Manifest, kept: pd.DataFrame) -> str:
    settings = manifest.settings
    kernel = f"{'ranked and ' if settings['ranks'] else ''}given {_kernel(manifest)}"
    covariates = ", ".join(map(printable, manifest.covariates or settings["covariates"]))
    strata = " by ".join(map(printable, settings["strata"]))
    categorical, gaps = (
        (kept["kind"] == "categorical").any(),
        (kept["n"] < manifest.n_samples).any(),
    )
    sentences = [
        f"We tested {manifest.n_tests:,} pairs among {manifest.n_variables:,} variables in"
        f" {manifest.n_samples:,} samples for dependence with the Hilbert–Schmidt independence"
        " criterion (HSIC; Gretton et al. 2005), using hsicscreen"
        f" {manifest.versions['hsicscreen']}.",
        settings.get("cis") is not None
        and f"Pairs were on one chromosome and at most {settings['cis']:,} bases apart.",
        _views() if manifest.has_views else f"Numeric variables were {kernel}.",
        categorical and "Categorical variables were given the delta kernel.",
        (kept["kind"] == "set").any() and _SETS.format(_SET_VIEWS * manifest.has_views),
        gaps and "Each pair used the samples observed in both variables; nothing was imputed.",
        strata and f"Samples were compared only within levels of {strata}.",
        covariates and f"Kernel features were approximately adjusted for {covariates}.",
        *_sampling(manifest.sampling),
        f"Effect sizes are normalised HSIC from the {manifest.estimator} estimator, computed"
        f" {'at full rank' if settings['exact'] else 'from low-rank kernel factors'}.",
        manifest.has_views and f"For these, numeric variables were {kernel}.",
        manifest.has_r2 and _R2,
        f"P-values compare the {'test' if manifest.has_views else 'biased'} statistic with"
        f" {_NULLS[settings['null']].format(**settings)} (seed {manifest.seed}).",
        f"They were adjusted over all tests by the method of {_ADJUSTMENTS[settings['adjust']]},"
        f" and {manifest.n_discoveries:,} pairs had q ≤ {settings['alpha']:g}.",
        manifest.n_leads is not None
        and "For each trait, the smallest pooled p-value in its window was compared with those of"
        " permuted traits of a similar distribution, with a power-law tail beyond them. These"
        " p-values were adjusted over the traits in the same way, and"
        f" {manifest.n_lead_discoveries:,} of {manifest.n_leads:,} had q ≤ {settings['alpha']:g}.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def _sampling(sampling: Sampling) -> Iterator[str]:
    if sampling.subject:
        yield (
            f"The samples came from {sampling.n_subjects:,} subjects"
            f" ({printable(sampling.subject)})."
            " Dependence within subjects and between their means was tested together, by permuting"
            " samples within subjects and subjects as wholes; a variable that was constant within"
            " subjects was tested between them only."
        )
    if sampling.time:
        order = "row order" if sampling.time == ROWS else f"order of {printable(sampling.time)}"
        count = "a" if sampling.n_series == 1 else f"{sampling.n_series:,}"
        yield (
            f"The samples formed {count} time series, in {order}. Evident trends and seasons were"
            " removed, and variables that wandered were replaced by their changes. For the test,"
            " each feature was then replaced by its residual on its own lags, and samples were"
            " permuted within stretches of time."
        )
    if sampling.kinship:
        source = _FROM_GENOTYPES if sampling.kinship == GENOTYPES else "a given kinship matrix"
        yield f"For the test, each feature was whitened by its fitted heritability and {source}."
    if sampling.sex:
        yield "Variants on the X chromosome were adjusted for sex."


def _kernel(manifest: Manifest) -> str:
    """That of the estimates."""
    if manifest.has_three_kernels:
        return _THREE_KERNELS
    settings = manifest.settings
    kernel = Kernel.of_estimates(settings["kernel"], settings["bandwidth"], settings["ranks"])
    if kernel.bandwidth:
        return f"{kernel.family.phrase} of bandwidth {kernel.bandwidth:g}"
    rule = ", with each variable's bandwidth set by its median non-zero pairwise distance"
    return kernel.family.phrase + rule * kernel.family.has_bandwidth


def _views() -> str:
    depths = zip(MULTISCALE.x_depth, MULTISCALE.y_depth, strict=True)
    *others, last = (f"{DEGREES[x]} × {DEGREES[y]}" for x, y in depths)
    weight = 1 / np.exp(-MULTISCALE.penalty).sum()
    return _VIEWS.format(degrees=f"{', '.join(others)} and {last}", weight=weight)
