"""What all files of genotypes share, so that each gives the same variables."""

import numpy as np
import pandas as pd

from hsicscreen.tables.annotation_columns import ALLELES
from hsicscreen.tables.chromosomes import plain_name
from hsicscreen.tables.table import Identifiers, Request, Source, Table

#: What is known of a variant, or of one alternate allele of a site with several.
VARIANT_FIELDS = ("name", "chromosome", "base", *ALLELES)
#: How PLINK and VCF spell an allele that was never seen.
_NO_ALLELE = (".", "0")


def genotype_table(
    variants: pd.DataFrame,
    source: Source,
    identifiers: Identifiers,
    n_samples: int,
    request: Request,
) -> Table:
    """`variants` has the `VARIANT_FIELDS`, and `source` counts their effect alleles from 0 to 2."""
    names, bases = variants["name"].to_numpy(object, copy=True), variants["base"]
    if (is_unnamed := names == ".").any():
        chromosomes = variants["chromosome"][is_unnamed]
        plain = chromosomes.map({each: plain_name(each) for each in chromosomes.unique()})
        names[is_unnamed] = plain + ":" + bases[is_unnamed].astype(str)
    known = bases.where(bases > 0).astype("Int64")
    alleles = variants[ALLELES]
    places = pd.DataFrame({"chromosome": variants["chromosome"], "base": known, "end": known})
    return Table(
        request.title,
        names,
        # A negative position is PLINK's way to delete a variant.
        np.flatnonzero(bases >= 0),
        n_samples,
        source,
        identifiers,
        holds_genotypes=True,
        annotations=places.join(alleles.mask(alleles.isin(_NO_ALLELE))),
    )
