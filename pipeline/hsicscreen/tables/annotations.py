"""What is known about variables besides their values: places, alleles and labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hsicscreen.tables.chromosomes import common_names
from hsicscreen.tables.table import Table


def with_common_chromosomes(tables: Sequence[Table]) -> list[Table]:
    spellings = [_chromosomes(table) for table in tables]
    names = common_names([each.dropna().unique() for each in spellings])
    return [
        table
        if table.annotations is None or "chromosome" not in table.annotations
        else replace(table, annotations=table.annotations.assign(chromosome=each.map(names)))
        for table, each in zip(tables, spellings, strict=True)
    ]


def _chromosomes(table: Table) -> pd.Series:
    nothing = pd.Series(dtype=object)
    return nothing if table.annotations is None else table.annotations.get("chromosome", nothing)


def annotated(listing: pd.DataFrame, table: Table, means: np.ndarray) -> pd.DataFrame:
    """Add its annotations to a listing of some of a table's variables."""
    if table.annotations is not None:
        listing = listing.join(table.annotations.take(listing["position"]).reset_index(drop=True))
    if table.holds_genotypes:
        listing = listing.assign(frequency=means / 2, is_variant=True)
    return listing


def joined(listings: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The listings of all sides, with gaps where only another side has a column."""
    variables = pd.concat(listings, ignore_index=True)
    if "is_variant" in variables:
        variables["is_variant"] = variables["is_variant"].notna()
    return variables
