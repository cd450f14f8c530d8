"""The indicators of --missingness: variables that are true where another has a gap."""

from dataclasses import replace
from functools import partial

import numpy as np

from hsicscreen.tables.annotation_columns import ALLELES
from hsicscreen.tables.names import distinct
from hsicscreen.tables.pieces import to_dense
from hsicscreen.tables.table import RawBatch
from hsicscreen.tables.variables import View

SUFFIX = ":missing"


def indicator_names(names: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """A column that has such a name already keeps it.

    Examples
    --------
    >>> indicator_names(np.array(["x", "y"], object), np.array(["y:missing"], object)).tolist()
    ['x:missing', 'y:missing#2']
    """
    return distinct(np.r_[taken, names + SUFFIX])[len(taken) :] if len(names) else names


def indicated(names: np.ndarray) -> list[str]:
    """The variables whose gaps some indicators show."""
    return [name.rpartition(SUFFIX)[0] for name in names]


def indicators_of(view: View) -> View:
    """An indicator in the place of each column, with its place on the genome and its label."""
    table, n = view.table, len(view.rows)
    if (annotations := table.annotations) is not None:
        annotations = annotations.drop(columns=ALLELES, errors="ignore")
        if "label" in annotations:
            annotations["label"] = annotations["label"].astype("string") + SUFFIX
    table = replace(
        table,
        names=table.names + SUFFIX,
        n_samples=n,
        source=partial(_gaps, view),
        density=1.0,
        holds_genotypes=False,
        annotations=annotations,
    )
    settings = view.settings.model_copy(update={"missing": ()})  # Their 0 and 1 are no gaps.
    return View(table, np.arange(n), settings, np.full(len(table.names), None))


def _gaps(view: View, positions: np.ndarray) -> RawBatch:
    return RawBatch(np.isnan(to_dense(view.read(positions).values)))
