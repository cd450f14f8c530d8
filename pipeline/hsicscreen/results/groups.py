"""Groups of redundant variables."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.results.matrices import positions

if TYPE_CHECKING:
    from hsicscreen.results.tested import TestedValues

#: The numbers of some variables, those of the variables that they can stand for, and how well.
Arcs = tuple[np.ndarray, np.ndarray, np.ndarray]


def stored_arcs(
    batches: Iterable[pa.RecordBatch], names: list[str], forth: str, back: str
) -> Iterator[Arcs]:
    """Those of some pairs, whose column `forth` is for x standing for y, and `back` the reverse."""
    for batch in batches:
        x, y = positions(batch["x"], names), positions(batch["y"], names)
        yield x, y, np.asarray(batch[forth])
        yield y, x, np.asarray(batch[back])


def fresh_arcs(tested: "TestedValues", names: list[str]) -> Iterator[Arcs]:
    """Those of r2 among variables that a screen did not pair."""
    x, y = np.triu_indices(len(names), 1)
    if len(x):
        found = tested.r2(names, x, y)
        yield from ((x, y, found["r2_y"]), (y, x, found["r2_x"]))


def clump(
    found: Iterable[Arcs], names: list[str], column: str, least: float, is_ranked: bool = False
) -> pd.DataFrame:
    """Group variables around representatives: the best linked first, unless `names` are ranked.

    Every member is linked to its representative. Connected components would also join variables
    that share nothing but a chain of neighbours, as markers along a chromosome do.
    """
    from scipy.sparse import csr_array

    arcs = csr_array((len(names), len(names)), dtype=np.float32)
    for x, y, strengths in found:
        strong = strengths >= np.float64(least)
        arcs += csr_array((strengths[strong], (x[strong], y[strong])), shape=arcs.shape)
    free, members = np.ones(len(names), bool), []
    centres = np.flatnonzero(np.diff(arcs.indptr))
    if not is_ranked:
        centres = centres[np.argsort(-arcs.sum(axis=1)[centres], kind="stable")]
    for centre in centres:
        span = slice(arcs.indptr[centre], arcs.indptr[centre + 1])
        joining = free[arcs.indices[span]]
        if free[centre] and joining.any():
            group = [centre, *arcs.indices[span][joining]]
            shares = [1.0, *arcs.data[span][joining]]
            free[group] = False
            members += [(names[i], names[centre], s) for i, s in zip(group, shares, strict=True)]
    groups = pd.DataFrame(members, columns=["name", "representative", column])
    groups.insert(0, "group", pd.factorize(groups["representative"])[0] + 1)
    return groups.astype({column: "float32"})
