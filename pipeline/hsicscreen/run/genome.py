"""Which variants show kinship, and which design each is tested under."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.statistic.relations import Relations
from hsicscreen.tables.kinds import SET

#: These are inherited unlike the rest.
_NOT_AUTOSOMES = ("X", "Y", "XY", "MT")
#: Kinship is computed from at most this many variants, evenly spaced.
_MOST_MARKERS = 100_000
#: With fewer, a kinship's standard error is over a quarter of first cousins' kinship.
_FEW_MARKERS = 1000
#: More chromosomes than this, as the contigs of a draft are, are left out in this many groups.
_MOST_GROUPS = 40
#: A chromosome with over this share of the markers stays in, since the rest would show too little.
_MOST_LEFT_OUT = 0.8


@dataclass(frozen=True)
class Genome:
    """Designs are numbered. 0 is that of traits, and of any variant that needs no other."""

    #: For each variable.
    design: np.ndarray
    #: The variables that kinship is computed from.
    markers: np.ndarray
    design_of_x: int | None = None

    @classmethod
    def of(
        cls,
        variables: pd.DataFrame,
        n_left: int | None,
        relations: Relations,
        members: pd.DataFrame | None = None,
    ) -> "Genome":
        """Of the kept rows of `Study.variables`, and after them the `members` of sets.

        Only a scan against traits has other designs.
        """
        n_kept = len(variables)
        variables = variables if members is None else pd.concat([variables, members])
        design, markers = np.zeros(len(variables), np.int16), np.empty(0, np.intp)
        if relations.sex is None and not relations.kinship_from_genotypes:
            return cls(design, markers)
        is_variant, is_made = _variants(variables)
        chromosome = variables["chromosome"].fillna("").to_numpy(object)
        is_scan = (
            n_left is not None and is_variant[:n_left].any() != is_variant[n_left:n_kept].any()
        )
        if relations.kinship_from_genotypes:
            markers = np.flatnonzero(is_variant & ~is_made & ~np.isin(chromosome, _NOT_AUTOSOMES))
            if not len(markers):
                raise InputError(
                    "Kinship needs variants on the autosomes, and none is kept. Pass"
                    " --kinship FILE, or --independent-samples."
                )
            if is_scan:
                design[markers] = _groups(chromosome[markers])
                if (made := np.flatnonzero(is_made & is_variant)).size:
                    known = dict(zip(chromosome[markers], design[markers], strict=True))
                    design[made] = [known.get(name, 0) for name in chromosome[made]]
            markers = markers[:: math.ceil(len(markers) / _MOST_MARKERS)]
        if not is_scan or relations.sex is None:
            return cls(design, markers)
        design[is_variant & (chromosome == "X")] = _MOST_GROUPS + 1
        return cls(design, markers, _MOST_GROUPS + 1)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the summary should say of the kinship."""
        count = len(self.markers)
        if count and not self.design[self.markers].any():
            doubt = "holds the chromosomes that it tests, which costs power"
        elif 0 < count < _FEW_MARKERS:
            doubt = f"rests on only {count:,} variants, and may miss some resemblance"
        else:
            return ()
        return (
            f"Kinship {doubt}. A matrix from the rest of the genome can be given in --kinship.",
        )

    def left_out(self, design: int) -> np.ndarray:
        """The markers that a design's kinship does without."""
        return self.markers[(self.design[self.markers] == design) & (design > 0)]

    def of_variables(self, variables: np.ndarray) -> "Genome":
        """Some variables under one design, for a trial."""
        return Genome(0 * variables, np.flatnonzero(np.isin(variables, self.markers)))


def _variants(variables: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Which are variants or are made of them, and which are made: sets and indicators."""
    is_variant, source = variables["is_variant"].to_numpy(bool), variables["source"]
    is_indicator = np.asarray(pd.notna(variables.get("gaps_of")))
    if is_indicator.any():
        is_variant = is_variant | is_indicator & source.isin(source[is_variant].unique()).to_numpy()
    return is_variant, is_indicator | (variables["kind"] == SET).to_numpy()


def _groups(chromosomes: np.ndarray) -> np.ndarray:
    """Each marker's design. Neighbouring chromosomes share one where there are very many."""
    codes, names = pd.factorize(chromosomes)
    counts = np.bincount(codes)
    group = np.arange(len(counts))
    if len(counts) > _MOST_GROUPS:
        group = (counts.cumsum() - counts) * _MOST_GROUPS // len(codes)
    stays = (names == "") | (counts > _MOST_LEFT_OUT * len(codes))
    return np.where(stays, 0, group + 1)[codes]
