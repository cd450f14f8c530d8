"""With variables in rows: which columns are samples, and which only describe the variables.

The samples stand together. An annotation, such as a length, a position, a p-value or a total,
stands to one side of them, and is unlike them in a way that depth or scale cannot explain.
"""

import re
import warnings
from itertools import filterfalse

import numpy as np

from hsicscreen.tables.likeness import FEW, Likeness
from hsicscreen.tables.names import shape_of
from hsicscreen.tables.table import Table

#: These settle a doubt that a column's values or place have raised, and nothing else.
USUAL_NAMES = re.compile(
    r"#?(chr|chrom|chromosome|start|end|stop|pos|position|\(c\)m|length|width|total|sum"
    r"|mean|average|(gene|entrez)[ _.]?(gene)?[ _.]?(id|length))",
    re.IGNORECASE,
)


def judge(table: Table, columns: np.ndarray, *, are_picked: bool) -> tuple[np.ndarray, list[str]]:
    """The samples among some columns, and the names in doubt. Of picked ones, only text goes."""
    if table.n_leading is not None:
        return columns[columns >= table.n_leading], []
    is_one_series = table.has_header and len(set(map(shape_of, table.names[columns]))) == 1
    if is_one_series or len(columns) < FEW or not table.n_samples:
        return columns, []
    # Columns and rows with no values give NaN, for which no comparison holds.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        likeness = Likeness(table, columns)
        if are_picked:
            return columns[~likeness.is_foreign], []
        is_inside, is_doubtful = _arrange(likeness, table.identifiers.ids is not None)
    # Where nothing else names the variables, a first column that is named apart may do so.
    if likeness.is_apart[0] and not likeness.follows_profile[0] and likeness.is_whole[0]:
        is_doubtful[0] |= table.names[columns[0]] in table.identifiers.spare
    doubtful = filterfalse(USUAL_NAMES.fullmatch, table.names[columns[is_doubtful]])
    return columns[is_inside & ~is_doubtful], list(doubtful)


def _arrange(likeness: Likeness, has_names: bool) -> tuple[np.ndarray, np.ndarray]:
    """The longest run of columns that is free of annotations, and the columns in doubt."""
    is_annotation, is_odd = likeness.signs()
    is_apart, is_in_series = likeness.is_apart, likeness.is_in_series
    is_unvouched = is_apart & ~likeness.follows_profile
    runs = np.cumsum(is_annotation)
    longest = np.bincount(runs, ~is_annotation * (1.0 + likeness.is_typical)).argmax()
    is_inside = ~is_annotation & (runs == longest)

    # Beyond an annotation, what passes for a sample may belong to a second block of them.
    is_explained = is_annotation | (~is_in_series & (is_odd | is_unvouched | likeness.is_constant))
    is_doubtful = np.where(is_inside, is_odd & (is_apart | is_in_series), ~is_explained)

    # At either end, an annotation casts doubt on neighbours that are not named like the samples.
    first = 0 if has_names else 1
    inside = np.flatnonzero(is_inside)
    for inward, step in ((inside, -1), (inside[::-1], 1)):
        margin = inward[: np.argmin(np.r_[(is_odd | is_apart)[inward], False])]
        is_doubtful[margin] |= is_odd[margin]
        if len(margin) and first <= (beside := margin[0] + step) < len(is_inside):
            is_doubtful[margin] |= is_unvouched[margin] | ~likeness.is_foreign[beside]
        elif is_odd[margin[margin >= first]].any():
            is_doubtful[margin] |= is_unvouched[margin]
    return is_inside, is_doubtful
