"""Totals and remarks below a table, which would pass for samples."""

import re

import numpy as np
import pyarrow.compute as pc

from hsicscreen.tables.formats.rows import Rows
from hsicscreen.tables.table import Table

_SUMMARY = re.compile(r"((grand |sub ?)?totals?|sum|mean|average|median):?", re.IGNORECASE)
#: A summary only below another: SD is also South Dakota.
_SPREAD = re.compile(r"(sd|stdev|std\.?( ?dev\.?)?|sem|min|max|count|n):?", re.IGNORECASE)
_START_OF_A_NUMBER = re.compile(r"[-+\d.,eE]+")

#: Columns in which the last row is compared with the sum of the others, as a spreadsheet rounds it.
_COMPARED_COLUMNS = 10
_ROUNDING = 1e-3
#: Sums of fewer non-zero values than this agree with one more value by chance.
_LEAST_TERMS = 5


def footer_lines(rows: Rows, positions: np.ndarray) -> np.ndarray:
    """The lines of the labelled summaries and the remarks that end the last rows of a table."""
    start = len(rows)
    for row in range(len(rows) - 1, 0, -1) if len(positions) > 1 else ():
        cells = rows.row(row)
        label = next(filter(None, cells))
        is_alone = rows.n_filled[row] == 1 and label in cells[: positions[0] + 1]
        is_prose = " " in label or (len(cells) == 1 and not _START_OF_A_NUMBER.fullmatch(label))
        if (is_alone and is_prose) or _is_only(label, _SUMMARY, rows):
            start = row
        elif not _is_only(label, _SPREAD, rows):
            break
    return rows.lines[start:]


def _is_only(label: str, pattern: re.Pattern[str], rows: Rows) -> bool:
    """Average may be a rating, but then other rows have it too."""
    return bool(pattern.fullmatch(label)) and pc.equal(rows.cells.values, label).true_count == 1


def ends_with_sums(table: Table) -> bool:
    """Whether the last row is a total with no label, or with one in another language."""
    if table.n_samples <= _LEAST_TERMS or not len(table.positions):
        return False
    numbers = table.read(table.positions[:_COMPARED_COLUMNS]).numbers
    terms, last = numbers[:, :-1], numbers[:, -1]
    is_telling = (np.abs(last) > 0) & ((np.abs(terms) > 0).sum(axis=1) >= _LEAST_TERMS)
    with np.errstate(invalid="ignore", over="ignore"):
        is_sum = np.isclose(last, np.nansum(terms, axis=1), rtol=_ROUNDING, atol=0)[is_telling]
    # Small whole numbers of both signs can add up to the last one by chance.
    is_extreme = (np.abs(last[:, None]) > np.nan_to_num(np.abs(terms))).all(axis=1)[is_telling]
    return len(is_sum) > 1 and bool(is_sum.all() and is_extreme.any())
