"""How the samples of a screen are related, where they are not independent."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Relations:
    """Arrays over the samples, with no gaps. Kinship goes with neither time nor subjects."""

    #: In any unit and order. No two samples of one `series` have the same.
    time: np.ndarray | None = None
    #: Codes from 0 of the series that run side by side: the subjects, or else the strata.
    series: np.ndarray | None = None
    #: Codes from 0.
    subject: np.ndarray | None = None
    #: A symmetric matrix that the user gave, in any unit.
    kinship: np.ndarray | None = None
    #: Whether kinship is to be computed from the variants, a chromosome left out at a time.
    kinship_from_genotypes: bool = False
    #: For the variants on X: 1 for a male, 0 for a female, and 0.5 where it is not known.
    sex: np.ndarray | None = None
