"""What ingest hands to the rest of a screen."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd

from hsicscreen.settings.sampling import Sampling
from hsicscreen.tables.pieces import StoredValues
from hsicscreen.tables.sets.stored import StoredSets

if TYPE_CHECKING:
    from hsicscreen.statistic.relations import Relations


class Readable(Protocol):
    def read(self, start: int, stop: int) -> np.ndarray:
        """Variables start to stop: float64, (variables, samples), C order, NaN where missing.

        A categorical variable holds the codes 0, 1, 2, ...
        """


@dataclass(frozen=True)
class Study:
    """Aligned samples and the variables to test.

    Kept variables are numbered in input order. With two sides, the first `n_left` are each tested
    against each of the rest; with `n_left` None, all are tested against each other.
    """

    #: A row per input variable: name, source, position, kind, n, left_out. Kept ones come in
    #: the order of `values`, and their `left_out` is null.
    #:
    #: These columns are there if any table knows them, and are null where one does not:
    #: - chromosome: text, as `chromosomes.common_names` gives it: 1, 2, ..., X, Y, XY, MT.
    #: - base, end: Int64, the first and last base, from 1. They are equal for a variant. The
    #:   window of QTLtools and tensorQTL is base - distance to end + distance, on either strand.
    #: - effect_allele, other_allele: the values count the first.
    #: - frequency: of the effect allele, among the study's samples.
    #: - is_variant: whether it comes from a file of genotypes. It is never null.
    #: - n_members: of a set.
    #: - label: text to show beside the name, such as a gene's symbol.
    variables: pd.DataFrame
    #: After the kept variables come the members of sets, first those that `variables` lists.
    values: StoredValues
    #: Over the kept variables, if any is a set.
    sets: StoredSets | None
    n_samples: int
    n_left: int | None
    #: Each sample's stratum, from 0; every stratum has at least two samples.
    strata: np.ndarray | None
    #: (samples, covariates) float64 with no gaps; categorical ones hold codes.
    covariates: np.ndarray | None
    covariate_is_categorical: tuple[bool, ...]
    covariate_names: tuple[str, ...]
    relations: "Relations"
    sampling: Sampling
    #: The variable, the target and the r² of each leak through gaps, strongest first.
    leaks: tuple[tuple[str, str, float], ...]
    #: For each table, what was taken for IDs, samples and annotations.
    read_as: tuple[str, ...]
    #: Sentences for the summary, such as samples dropped or matched by position. They hold no
    #: sample IDs, since the report repeats them.
    notes: tuple[str, ...]
    #: Messages for the terminal alone, which may show sample IDs.
    warnings: tuple[str, ...]
