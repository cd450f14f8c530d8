"""Rows of cells to a table."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.errors import InputError
from hsicscreen.tables.dates import are_dates
from hsicscreen.tables.formats.footers import ends_with_sums, footer_lines
from hsicscreen.tables.formats.layout import GridLayout, find_layout
from hsicscreen.tables.formats.rows import Rows
from hsicscreen.tables.identifiers import candidates, identify, pedigree_columns
from hsicscreen.tables.names import as_names, matching
from hsicscreen.tables.numerals import Numerals, matches
from hsicscreen.tables.spools import Spool
from hsicscreen.tables.table import Column, RawBatch, Request, Table, check_size

#: To skip more lines than this that do not fit would be to lose data, not to tidy it.
_ADVISED_LINES = 10
#: The rows that show which columns may hold dates. Each may have a million cells.
_DATED_ROWS = 3


def read_grid(
    batches: Iterator[Rows], request: Request, separator: str | None, fractions: pa.Array | None
) -> Table:
    """Read batches of rows. `fractions` are the cells that a workbook stores as such."""
    batches = filter(len, (_without_blanks(rows, request) for rows in batches if len(rows)))
    if (head := next(batches, None)) is None:
        raise InputError(f"{request.title} is empty.")
    layout = find_layout(head, request)
    names, notes = as_names(layout.names), list(layout.notes)
    positions = np.setdiff1d(np.arange(len(names)), layout.empty)
    missing = {"missing": (*request.settings.missing, *layout.missing)}
    numerals = Numerals(request.settings.model_copy(update=missing), separator, fractions)
    grid = _Grid(names, positions, numerals, request)

    for rows, is_last in _marking_the_last(chain([head], batches)):
        rows = _without_comments(rows.where(rows.lines >= layout.first_line), len(names))
        if is_last and len(footer := footer_lines(rows, positions)):
            notes.append(f"{request.title}: {request.at(footer[0])} and any below it are not data.")
            rows = rows.where(rows.lines < footer[0])
        if layout.n_trimmed:
            rows = rows.padded(layout.n_trimmed, len(names))
        _check_rows(rows, layout, request)
        check_size(request.title, len(rows) + sum(map(len, grid.lines)), len(names))
        grid.append(rows)

    lines = np.concatenate(grid.lines)
    table = Table(
        request.title,
        names,
        positions,
        len(lines),
        grid,
        has_header=layout.has_header,
        locate=lambda sample: request.at(lines[sample]),
        dates=grid.dates,
        n_leading=layout.n_leading,
        notes=tuple(notes),
    )
    table = identify(table, grid.text, request.settings, None)
    if ends_with_sums(table):
        raise InputError(
            f"{request.title} ends with the sums of its columns, on {request.at(lines[-1])}."
            f" Delete that {request.unit}{request.remedy(request.skipping(lines[-1]))}"
        )
    return table


class _Grid:
    """The cells of a table's body.

    Columns that may hold IDs stay as they were typed: 01005 is not 1005, and their words would
    slow down the reading of all the numbers beside them.
    """

    def __init__(
        self, names: np.ndarray, positions: np.ndarray, numerals: Numerals, request: Request
    ) -> None:
        typed = [*candidates(names, positions, request.settings), *pedigree_columns(names)]
        self._typed: dict[int, list[pa.Array]] = {position: [] for position in typed}
        self._spooled = np.setdiff1d(positions, list(self._typed))
        is_turned = request.variables_in == "rows"
        self._spool = Spool(request.scratch, len(self._spooled), keeps_placeholders=is_turned)
        self._numerals = numerals
        # Labels keep their spelling, whether the header names them or a row's name does.
        asked = [*request.settings.categorical, *request.settings.group_names]
        self._is_label = matching(names, () if is_turned else asked)
        self._asked_of_rows = asked if is_turned else ()
        self._are_label_rows: list[np.ndarray] = []
        self.lines: list[np.ndarray] = []
        self._positions = positions
        self.dates: tuple[int, ...] = ()

    def append(self, rows: Rows) -> None:
        if len(rows) and not any(map(len, self.lines)):
            first = rows.where(np.arange(len(rows)) < _DATED_ROWS).columns(self._positions)
            is_dated = are_dates(first).reshape(-1, len(self._positions)).any(axis=0)
            self.dates = tuple(self._positions[is_dated].tolist())
        is_label_row = np.zeros(len(rows), bool)
        for position, parts in self._typed.items():
            parts.append(rows.column(position))
            if self._asked_of_rows:
                is_label_row |= matching(as_names(parts[-1].to_pylist()), self._asked_of_rows)
        are_labels = is_label_row[:, None] | self._is_label[self._spooled]
        text = rows.columns(self._spooled)
        cells = self._numerals.parse(text, len(self._spooled), are_labels.ravel())
        self._spool.append(cells.numbers.reshape(are_labels.shape), cells.words)
        self._are_label_rows.append(is_label_row)
        self.lines.append(rows.lines)

    def text(self, position: int) -> pa.Array:
        return pa.concat_arrays(self._typed[position])

    def __call__(self, positions: np.ndarray) -> RawBatch:
        is_spooled = ~np.isin(positions, list(self._typed))
        block = self._spool(np.searchsorted(self._spooled, positions[is_spooled]))
        return block.among(is_spooled, lambda row: self._read_typed(positions[row]))

    def _read_typed(self, position: int) -> Column:
        are_labels = np.concatenate(self._are_label_rows) | self._is_label[position]
        return self._numerals.parse(self.text(position), 1, are_labels)


def _without_blanks(rows: Rows, request: Request) -> Rows:
    is_kept = rows.n_filled > 0
    for span in request.settings.skipped_lines:
        is_kept &= (rows.lines < span.start) | (rows.lines >= span.stop)
    return rows.where(is_kept)


def _marking_the_last(batches: Iterator[Rows]) -> Iterator[tuple[Rows, bool]]:
    """The last two batches come as one, so that no footer is split between them."""
    held: list[Rows] = []
    for rows in batches:
        held.append(rows)
        if len(held) > 2:
            yield held.pop(0), False
    yield sum(held[1:], held[0]), True


def _without_comments(rows: Rows, width: int) -> Rows:
    """A full row that starts with #12 or #N/A is data."""
    first = rows.column(0)
    is_hashed = np.asarray(pc.starts_with(first, "#"))
    if not is_hashed.any():
        return rows
    is_partial = (rows.lengths < width) | ((rows.n_filled == 1) & (width > 1))
    return rows.where(~(is_hashed & (is_partial | matches(first, r"^#+(\s|$)"))))


def _check_rows(rows: Rows, layout: GridLayout, request: Request) -> None:
    """Every row must have a cell under each name, and no value anywhere else."""
    width = len(layout.names)
    is_ragged = rows.lengths < width
    if len(rows) and not is_ragged.any() and (layout.empty or (rows.lengths > width).any()):
        columns = np.setdiff1d(np.arange(width), layout.empty)
        is_ragged = rows.is_filled[rows.starts[:, None] + columns].sum(axis=1) < rows.n_filled
    if is_ragged.any():
        row = is_ragged.argmax()
        line, length = rows.lines[row], rows.lengths[row]
        fault = f"{length:,} cells" if length != width else "a value in a column with no name"
        lines = rows.lines[is_ragged]
        remedy = request.remedy(request.skipping(",".join(map(str, lines))))
        advice = f"Correct that {request.unit}{remedy}"
        if len(lines) > 1:
            advice = f"Correct it and the {len(lines) - 1:,} or more others that do not fit"
            advice += remedy if len(lines) <= _ADVISED_LINES else "."
        raise InputError(
            f"{request.title} has {fault} on {request.at(line)}, where the table has {width:,}"
            f" columns. {advice}"
        )
