"""A sheet of a workbook to rows of cells."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hsicscreen.errors import InputError, require
from hsicscreen.tables.formats.grid import read_grid
from hsicscreen.tables.formats.rows import Rows
from hsicscreen.tables.names import listed
from hsicscreen.tables.numerals import matches, spelled
from hsicscreen.tables.table import Request, Table


def read_workbook(path: Path, request: Request) -> Table:
    calamine = require("python_calamine", "excel")
    try:
        with path.open("rb") as file:
            workbook = calamine.CalamineWorkbook.from_filelike(file)
        values = _choose_sheet(workbook, request).to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise InputError(f"Cannot read {request.title} as a workbook: {error}") from error
    cells = pa.array([list(map(spelled, row)) for row in values], pa.list_(pa.string()))
    rows = Rows.trimmed(cells, 1 + np.arange(len(cells)))
    is_float = np.array([isinstance(value, float) for row in values for value in row], bool)
    fractions = cells.values.filter(is_float & matches(cells.values, r"\."))
    return read_grid(iter([rows]), replace(request, unit="row"), None, fractions)


def _choose_sheet(workbook: Any, request: Request) -> Any:
    """The sheet that was asked for, or the only one with room for a table."""
    names, asked = workbook.sheet_names, request.settings.sheet
    read = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if asked in names:
        return read(asked)
    if request.is_told("sheet"):
        raise InputError(f"{request.title} has no sheet {asked!r}, only {listed(names)}.")
    sheets = list(map(read, names))
    least = request.settings.min_samples
    tables = [s for s in sheets if max(s.height, s.width) >= least and s.width > 1]
    if len(tables) > 1:
        raise InputError(
            f"{request.title} has tables on the sheets {listed([s.name for s in tables])}."
            f" Save the right one on its own{request.remedy('--sheet NAME')}"
        )
    return max(tables or sheets, key=lambda sheet: sheet.height * sheet.width)
