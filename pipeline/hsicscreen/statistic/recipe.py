"""How accurately variables are factored, for the estimates and for the test."""

from dataclasses import dataclass

import numpy as np

from hsicscreen.statistic.kernels import POLYNOMIAL, Family, Kernel

#: Dropped features of this norm, relative to ‖A‖, move nhsic by no more than that, whatever the
#: other variable is (Cauchy-Schwarz).
TOLERANCE = 9e-4
#: Where variables miss many samples, a pair may meet on a corner of one's range, with a far
#: smaller ‖A‖.
_MANY_MISSING, _SMALL_OVERLAP_TOLERANCE = 0.8, 2e-5
EXACT_TOLERANCE = 1e-11

#: The test leaves out features below this share of the strongest. It is valid at any rank.
_HEAD_SHARE, _EXACT_HEAD_SHARE = 0.025, 1e-4
#: Caps on the test's rank. Categories and narrow bandwidths ask for detail on purpose.
_HEAD_CAP, _FINE_HEAD_CAP, _FIXED_BANDWIDTH_HEAD_CAP, CATEGORY_HEAD_CAP = 8, 12, 32, 64


@dataclass(frozen=True)
class Recipe:
    """How every variable of a screen is factored."""

    kernels: tuple[Kernel, ...] = (Kernel(),)
    exact: bool = False
    #: Whether the test itself runs at (nearly) full rank.
    exact_test: bool = False
    #: The smallest share of the samples at which any variable of the screen is observed.
    least_observed: float = 1.0

    @property
    def dtype(self) -> type:
        """Under a polynomial, one outlier may be nearly all of a variable, and swamp the rest."""
        name = self.kernels[0].name
        steep = name == "polynomial" or (name == "linear" and not self.kernels[0].ranks)
        return np.float64 if self.exact or steep else np.float32

    @property
    def restores_diagonal(self) -> bool:
        """Whether estimates put back the diagonal of the features that were dropped."""
        return self.least_observed == 1 and not self.exact

    def tolerance(self, family: Family, needs_factors: bool) -> float:
        if self.exact or family.code == POLYNOMIAL:
            return EXACT_TOLERANCE
        if self.least_observed < _MANY_MISSING and not (needs_factors and family.is_rough):
            return _SMALL_OVERLAP_TOLERANCE
        return TOLERANCE

    def head_rank(self, kernel: Kernel, energies: np.ndarray) -> int:
        """How many features the test uses, given their falling eigenvalues."""
        if not len(energies):
            return 0
        share = _EXACT_HEAD_SHARE if self.exact_test or kernel.name == "delta" else _HEAD_SHARE
        cap = _FINE_HEAD_CAP if kernel.width < 1 else _HEAD_CAP
        if kernel.name == "delta" or self.exact_test:
            cap = CATEGORY_HEAD_CAP
        elif kernel.bandwidth is not None:
            cap = _FIXED_BANDWIDTH_HEAD_CAP
        return int(np.count_nonzero(energies[:cap] > share * energies[0]))
