"""Settings of the statistic, its null distribution and the rows that are kept."""

from typing import Literal

from pydantic import Field

from hsicscreen.settings.base import Group


class Testing(Group):
    """Statistics"""

    kernel: Literal["multiscale", "gaussian", "laplace", "linear", "polynomial", "distance"] = (
        Field("multiscale", description="The test: seven views of ranks, or one kernel's HSIC.")
    )
    bandwidth: float | None = Field(
        None,
        gt=0,
        description="A fixed sigma, in place of the median rule. Alone, it means gaussian.",
    )
    ranks: bool = Field(False, description="Rank each variable first.")
    estimator: Literal["biased", "unbiased"] = Field(
        "biased", description="What hsic and nhsic hold."
    )
    exact: bool = Field(False, description="float64 at full rank; else nhsic is within 1e-3.")
    null: Literal["pooled", "permutation", "bootstrap"] = Field(
        "pooled", description="The last two resample each pair on its own."
    )
    resamples: int = Field(9999, ge=1, le=10**9, description="The most draws that a pair gets.")
    early_stop: bool = Field(True, description="Stop resampling a pair that plainly shows nothing.")
    adjust: Literal["bh", "by"] = Field(
        "bh", description="Benjamini-Hochberg or Benjamini-Yekutieli."
    )
    alpha: float = Field(0.05, gt=0, lt=1, description="The false discovery rate.")
    max_q: float | None = Field(None, gt=0, le=1, description="Keep only rows with q <= this.")
    top_k: int | None = Field(
        None, ge=1, description="Keep a pair that is among either variable's K largest nhsic."
    )
    seed: int = Field(0, ge=0, description="The same seed gives the same rows.")
