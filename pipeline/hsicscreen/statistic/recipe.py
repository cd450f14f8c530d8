"""How a screen's variables become features for the test, and factors for the estimates."""

from dataclasses import dataclass

import numpy as np

from hsicscreen.statistic.kernels import POLYNOMIAL, Family, Kernel
from hsicscreen.statistic.views import MULTISCALE, SINGLE, Views

#: Dropped features of this norm, relative to ‖A‖, move nhsic by no more than that, whatever the
#: other variable is (Cauchy-Schwarz).
TOLERANCE = 9e-4
#: Where variables miss many samples, a pair may meet on a corner of one's range, with a far
#: smaller ‖A‖.
_MANY_MISSING, _SMALL_OVERLAP_TOLERANCE = 0.8, 2e-5
EXACT_TOLERANCE = 1e-11

#: A single kernel's test leaves out features below this share of the strongest. It is valid at
#: any rank.
_TESTED_SHARE, _EXACT_TESTED_SHARE = 0.025, 1e-4
#: Caps on the test's rank. Categories and narrow bandwidths ask for detail on purpose.
_TESTED_RANK, _FIXED_BANDWIDTH_TESTED_RANK, MOST_TESTED_RANK = 8, 32, 64


@dataclass(frozen=True)
class Recipe:
    """The choices that all variables of a screen share."""

    #: The kernel of the estimates, and of the test unless that is multiscale.
    kernel: Kernel = Kernel()  # noqa: RUF009 - it is frozen.
    multiscale: bool = False
    exact: bool = False
    #: Whether a single kernel's test runs at (nearly) full rank.
    exact_test: bool = False
    #: The smallest share of the samples at which any variable of the screen is observed.
    least_observed: float = 1.0
    #: Whether the design gives features a value for each sample, and whether it has subjects.
    adjusts: bool = False
    has_subjects: bool = False

    @property
    def has_gaps(self) -> bool:
        """Whether the test may meet gaps. A variable of the subjects has none within them."""
        return self.least_observed < 1 or self.has_subjects

    @property
    def views(self) -> Views:
        return MULTISCALE if self.multiscale else SINGLE

    @property
    def dtype(self) -> type:
        """Of the factors. Under a polynomial, one outlier may swamp the rest of a variable."""
        kernel = self.kernel
        steep = kernel.family.code == POLYNOMIAL or not (kernel.family.is_radial or kernel.ranks)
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

    @property
    def most_tested(self) -> int:
        """The most features that a single kernel's test gives a numeric variable."""
        if self.exact_test:
            return MOST_TESTED_RANK
        return _TESTED_RANK if self.kernel.bandwidth is None else _FIXED_BANDWIDTH_TESTED_RANK

    def tested_rank(self, energies: np.ndarray, most: int) -> int:
        """How many features it takes, given their falling eigenvalues."""
        share = _EXACT_TESTED_SHARE if self.exact_test else _TESTED_SHARE
        return int(np.count_nonzero(energies[:most] > share * energies[:1].sum()))
