"""Settings of the statistic, its null distribution and the rows that are kept."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from hsicscreen.settings.base import Group

_DISTANCE = re.compile(r"(?i)\s*(\d+(?:\.\d*)?(?:e\+?\d\d?)?)\s*(?:([km])b?|bp?)?\s*")


def _as_bases(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number of bases, such as 1000000")
    if not (isinstance(value, str) and (match := _DISTANCE.fullmatch(value.replace(",", "")))):
        return value
    return Decimal(match[1]) * {"": 1, "k": 10**3, "m": 10**6}[(match[2] or "").lower()]


#: A number of bases, which may be written as 1e6, 500kb or 1Mb.
Distance = Annotated[int, BeforeValidator(_as_bases), Field(ge=0)]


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
    r2: bool | None = Field(
        None, description="Add r2_y and r2_x: how far each determines the other. On with --target."
    )
    null: Literal["pooled", "permutation", "bootstrap"] = Field(
        "pooled", description="The last two resample each pair on its own."
    )
    resamples: int = Field(9999, ge=1, le=10**9, description="The most draws that a pair gets.")
    early_stop: bool = Field(True, description="Stop resampling a pair that plainly shows nothing.")
    adjust: Literal["bh", "by"] = Field(
        "bh", description="Benjamini-Hochberg or Benjamini-Yekutieli."
    )
    alpha: float = Field(0.05, gt=0, lt=1, description="The false discovery rate.")
    cis: Distance | None = Field(
        None, description="Only pairs on one chromosome and at most this many bases apart."
    )
    max_q: float | None = Field(None, gt=0, le=1, description="Keep only rows with q <= this.")
    top_k: int | None = Field(
        None,
        ge=1,
        description="Keep a pair that is among either variable's K largest nhsic, or r2_y with"
        " --target.",
    )
    seed: int = Field(0, ge=0, description="The same seed gives the same rows.")
