"""What the pedigree of a table of genotypes shows: relatives, and sex."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hsicscreen.tables.descriptors import Descriptor, named_like
from hsicscreen.tables.variables import View

#: What pedigrees write for a family or a parent that is not known.
_UNKNOWN = ("0", "-9", "-1", ".", "-", "NA")
_MALENESS = {"m": 1.0, "male": 1.0, "1": 1.0, "f": 0.0, "female": 0.0, "2": 0.0}


def shows_relatives(genotypes: View) -> bool:
    """Whether two individuals share a family or a parent, or one is another's parent."""
    table = genotypes.table
    if table.own_sheet is None or table.identifiers.pedigree is None:
        return False
    sheet = View(table.own_sheet, np.unique(genotypes.rows), genotypes.settings)
    individuals = table.identifiers.pedigree[1].take(sheet.rows).to_pandas()
    for column in named_like("family|father|mother", [sheet]):
        labels = pd.Series(column.text.to_pandas())
        labels = labels[labels.notna() & ~labels.isin(_UNKNOWN)]
        is_catch_all = labels.nunique() == 1 and len(labels) > len(individuals) / 2
        if labels.duplicated().any() and not is_catch_all:
            return True
        if column.name != "family" and labels.isin(individuals).any():
            return True
    return False


def has_x(genotypes: View) -> bool:
    known = genotypes.table.annotations
    return known is not None and "chromosome" in known and (known["chromosome"] == "X").any()


def sex_columns(views: Sequence[View]) -> list[Descriptor]:
    return list(named_like("(?i)sex|gender", views))


def maleness(column: Descriptor) -> np.ndarray | None:
    """1 for a male, 0 for a female and 0.5 for the rest; None unless both sexes are there."""
    labels = [label.lower() for label in column.coded.labels[0]]
    # Which of 0 and 1 is male makes no difference to the adjustment.
    known = _MALENESS | ({"0": 0.0} if {*labels} == {"0", "1"} else {})
    by_code = np.array([*(known.get(label, 0.5) for label in labels), 0.5])
    values = by_code[np.nan_to_num(column.coded.values[0], nan=-1).astype(int)]
    return values if {0, 1} <= {*np.unique(values)} else None
