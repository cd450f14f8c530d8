"""Rows of cells to a table."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.errors import InputError
from hsicscreen.tables.formats.footers import ends_with_sums, footer_lines
from hsicscreen.tables.formats.layout import GridLayout, find_layout
from hsicscreen.tables.formats.rows import Rows
from hsicscreen.tables.identifiers import candidates, identify, pedigree_columns
from hsicscreen.tables.names import as_names, matching
from hsicscreen.tables.numerals import Numerals, matches
from hsicscreen.tables.spools import Spool
from hsicscreen.tables.table import RawBatch, Request, Table, Words, check_size

#: To skip more lines than this that do not fit would be to lose data, not to tidy it.
_ADVISED_LINES = 10


def read_grid(
    batches: Iterator[Rows],
    request: Request,
    *,
    separator: str | None,
    unit: str,
    fractions: pa.Array | None = None,
) -> Table:
    """Read batches of rows, each row known to the user as a `unit` with a number."""
    batches = _without_blanks(batches, request)
    head = next(batches, None)
    if head is None:
        raise InputError(f"{request.title} is empty.")
    layout = find_layout(head, request, unit)
    names, notes = as_names(layout.names), list(layout.notes)
    positions = np.setdiff1d(np.arange(len(names)), layout.empty)
    missing = {"missing": (*request.settings.missing, *layout.missing)}
    numerals = Numerals(request.settings.model_copy(update=missing), separator, fractions)
    grid = _Grid(names, positions, numerals, request)

    for rows, is_last in _marking_the_last(chain([head], batches)):
        rows = _without_comments(rows.where(rows.lines >= layout.first_line), len(names))
        if is_last and len(footer := footer_lines(rows, positions)):
            notes.append(f"{request.title}: {unit} {footer[0]:,} and any below it are not data.")
            rows = rows.where(rows.lines < footer[0])
        if layout.n_trimmed:
            rows = rows.padded(layout.n_trimmed, len(names))
        _check_rows(rows, layout, request, unit)
        check_size(request.title, grid.n_rows + len(rows), len(names))
        grid.append(rows)

    lines = np.concatenate(grid.lines)
    table = Table(
        request.title,
        names,
        positions,
        grid.n_rows,
        grid,
        has_header=layout.has_header,
        locate=lambda sample: f"{unit} {lines[sample]:,}",
        n_leading=layout.n_leading,
        notes=tuple(notes),
    )
    table = identify(table, grid.text, request.settings)
    if ends_with_sums(table):
        raise InputError(
            f"{request.title} ends with the sums of its columns, on {unit} {lines[-1]:,}."
            f" Delete that {unit}{request.remedy(request.skipping(lines[-1]))}"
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
        self._spool = Spool(
            request.scratch, len(self._spooled), keeps_placeholders=request.variables_in == "rows"
        )
        self._numerals = numerals
        # Labels keep their spelling, whether the header names them or a row's name does.
        asked = [*request.settings.categorical, *filter(None, [request.settings.strata])]
        is_turned = request.variables_in == "rows"
        self._is_label = matching(names, () if is_turned else asked)
        self._asked_of_rows = asked if is_turned else ()
        self.lines: list[np.ndarray] = []
        self.n_rows = 0

    def append(self, rows: Rows) -> None:
        are_labels = self._are_labels(self._spooled, map(rows.column, self._typed), len(rows))
        cells = self._numerals.parse(rows.columns(self._spooled), len(self._spooled), are_labels)
        self._spool.append(cells.numbers.reshape(len(rows), len(self._spooled)), cells.words)
        for position, parts in self._typed.items():
            parts.append(rows.column(position))
        self.lines.append(rows.lines)
        self.n_rows += len(rows)

    def text(self, position: int) -> pa.Array:
        return pa.concat_arrays(self._typed[position])

    def __call__(self, positions: np.ndarray) -> RawBatch:
        is_spooled = ~np.isin(positions, list(self._typed))
        block = self._spool(np.searchsorted(self._spooled, positions[is_spooled]))
        return block.among(is_spooled, lambda row: self._read_typed(positions[row]))

    def _are_labels(self, columns: np.ndarray, row_names: Iterator[pa.Array], n: int) -> np.ndarray:
        is_label = np.zeros(n, bool)
        for names in row_names if self._asked_of_rows else ():
            is_label |= matching(as_names(names.to_pylist()), self._asked_of_rows)
        return (is_label[:, None] | self._is_label[columns]).ravel()

    def _read_typed(self, position: int) -> tuple[np.ndarray, Words | None]:
        are_labels = self._are_labels(
            np.array([position]), map(self.text, self._typed), self.n_rows
        )
        cells = self._numerals.parse(self.text(position), 1, are_labels)
        return cells.numbers, None if cells.words is None else Words(cells.words)


def _without_blanks(batches: Iterator[Rows], request: Request) -> Iterator[Rows]:
    for rows in filter(len, batches):
        is_kept = rows.n_filled > 0
        for span in request.settings.skipped_lines:
            is_kept &= (rows.lines < span.start) | (rows.lines >= span.stop)
        if len(kept := rows.where(is_kept)):
            yield kept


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
    if not len(rows):
        return rows
    first = rows.column(0)
    is_partial = (rows.lengths < width) | ((rows.n_filled == 1) & (width > 1))
    is_hashed = np.asarray(pc.starts_with(first, "#"))
    if not is_hashed.any():
        return rows
    return rows.where(~(is_hashed & (is_partial | matches(first, r"^#+(\s|$)"))))


def _check_rows(rows: Rows, layout: GridLayout, request: Request, unit: str) -> None:
    """Every row must have a cell under each name, and no value anywhere else."""
    if not len(rows):
        return
    width = len(layout.names)
    is_ragged = rows.lengths < width
    if not is_ragged.any() and (layout.empty or (rows.lengths > width).any()):
        columns = np.setdiff1d(np.arange(width), layout.empty)
        is_ragged = rows.is_filled[rows.starts[:, None] + columns].sum(axis=1) < rows.n_filled
    if is_ragged.any():
        row = is_ragged.argmax()
        line, length = rows.lines[row], rows.lengths[row]
        fault = f"{length:,} cells" if length != width else "a value in a column with no name"
        lines = rows.lines[is_ragged]
        remedy = request.remedy(request.skipping(",".join(map(str, lines))))
        advice = f"Correct that {unit}{remedy}"
        if len(lines) > 1:
            advice = f"Correct it and the {len(lines) - 1:,} or more others that do not fit"
            advice += remedy if len(lines) <= _ADVISED_LINES else "."
        raise InputError(
            f"{request.title} has {fault} on {unit} {line:,}, where the table has {width:,}"
            f" columns. {advice}"
        )
