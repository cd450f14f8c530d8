"""Where the names and the data lie, among titles, comments and units."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.tables.formats.rows import Rows
from hsicscreen.tables.identifiers import names_ids
from hsicscreen.tables.names import shape_of
from hsicscreen.tables.numerals import MISSING, PLACEHOLDERS, matches
from hsicscreen.tables.table import Request

#: The layout is judged on the first rows: at most this many, and fewer if they are long.
_HEAD_ROWS, _HEAD_CELLS, _LEAST_HEAD_ROWS = 200, 200_000, 8
#: Of those, this corner shows which columns hold numbers.
_CORNER_ROWS, _CORNER_COLUMNS = 20, 100
#: Fewer numbers than this are in order by chance too often.
_ORDERED_NAMES = 8

_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?|[-+]?(?i:inf|infinity)")
_WHOLE = re.compile(r"[-+]?\d+")
_DECIMAL = re.compile(r"\d*\.?\d+")
#: A genetic map ends within this many rows of the header, allowing for a row of units.
_MAP_ROWS = 3
#: Missing genotypes, though elsewhere they are categories among words.
_NO_GENOTYPE = ("-", "--")
_GENOTYPE = re.compile(r"[A-Z]{1,2}")
#: Genotypes fill at least this many columns, with no more codes than there are pairs of bases.
_LEAST_GENOTYPE_COLUMNS, _MOST_GENOTYPES = 5, 16


@dataclass(frozen=True)
class GridLayout:
    #: One for each column; blank where the header has none.
    names: list[str]
    has_header: bool
    #: The data start on this line.
    first_line: int
    #: Columns with no name and no values, which a spreadsheet leaves beside a table.
    empty: list[int]
    notes: tuple[str, ...] = ()
    #: More spellings of a missing value, which the format defines.
    missing: tuple[str, ...] = ()
    #: How many columns come before the samples, if the format says so.
    n_leading: int | None = None
    #: The cells in a row whose last, blank ones were trimmed, if the file has many such rows.
    n_trimmed: int | None = None


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if 0 <= column < len(self.cells) else ""

    @property
    def extent(self) -> int:
        return next((k + 1 for k in reversed(range(len(self.cells))) if self.cells[k]), 0)

    @property
    def n_filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return cell not in MISSING and cell not in PLACEHOLDERS and not _is_number(cell)


class _Body:
    """What the rows well below the top have in common."""

    def __init__(self, head: list[_Row]) -> None:
        lengths = Counter(len(row.cells) for row in head[len(head) // 3 :])
        #: Cells in a row, counting any blank ones at its end.
        self.length = max(lengths, key=lambda length: (lengths[length], length))
        rows = [row for row in head if len(row.cells) == self.length]
        self.extent = max(row.extent for row in rows)
        self.is_used = [any(cells) for cells in zip(*(row.cells for row in rows), strict=True)]
        self.first = self.is_used.index(True)
        self._all_rows = rows
        self.rows = rows[min(2, len(rows) - 1) :][-_CORNER_ROWS:]
        self.numeric, self.text = [], []
        for column in range(min(self.extent, _CORNER_COLUMNS)):
            cells = self.column(column)
            n_numbers, n_words = sum(map(_is_number, cells)), sum(map(_is_word, cells))
            if n_numbers > n_words:
                self.numeric.append(column)
            elif n_words:
                self.text.append(column)

    def column(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def above_numbers(self, row: _Row) -> list[str]:
        return [row[column] for column in self.numeric]

    def is_title(self, row: _Row) -> bool:
        """A remark, a fence, a row of group names or the like, if it has a word."""
        n_used = sum(self.is_used)
        if len(row.cells) < self.extent - 1 or (row[self.first].endswith(":") and n_used > 1):
            return True
        return row.n_filled <= n_used / 2 and (n_used > 2 or bool(row[self.first]))

    def is_data(self, row: _Row) -> bool:
        if not self.numeric:
            return self.recurs(row)
        cells = self.above_numbers(row)
        return any(map(_is_number, cells)) and not any(map(_is_word, cells))

    def recurs(self, row: _Row) -> bool:
        """Whether most of the row's words in categorical columns are among their categories."""
        columns = {k: [each[k] for each in self._all_rows if each is not row] for k in self.text}
        found = [row[k] in cells for k, cells in columns.items() if len(set(cells)) < len(cells)]
        return sum(found) > len(found) / 2

    def has_label_like_others(self, row: _Row) -> bool:
        """Whether the row has an ID such as S1 above the likes of S2."""
        return any(
            shape_of(row[k]) != row[k] and shape_of(row[k]) in map(shape_of, self.column(k))
            for k in self.text[:2]
        ) and not all(map(_is_word, self.above_numbers(row)))

    def has_map_columns(self, row: _Row) -> bool:
        """R/qtl's rotated files have chromosomes and positions, blank beside the phenotypes."""
        return bool(row[0] and row[3] and not (row[1] or row[2]) and {1, 2} & {*self.numeric})

    def missing(self, top: _Row) -> tuple[str, ...]:
        """Dashes are gaps in a table that is mostly of genotypes such as A, H and B."""
        if top[0].startswith("rs") and top[1] == "alleles":  # HapMap
            return (*_NO_GENOTYPE, "N", "NN")
        words = [cell for k in self.text for cell in self.column(k) if _is_word(cell)]
        codes = list(filter(_GENOTYPE.fullmatch, words))
        are_many = len(self.text) >= _LEAST_GENOTYPE_COLUMNS and len(codes) > len(words) / 2
        are_genotypes = are_many and 1 < len(set(codes)) <= _MOST_GENOTYPES
        return _NO_GENOTYPE if are_genotypes or self.has_map_columns(top) else ()

    def is_full(self, row: _Row) -> bool:
        """Whether the row has a cell for every column, or for all but the row names."""
        return row.extent == self.extent == row.n_filled + (not row[0]) > 1

    def is_short(self, row: _Row) -> bool:
        """R leaves no cell above its row names."""
        return len(row.cells) == self.length - 1 and row.extent < self.extent


def find_layout(rows: Rows, request: Request) -> GridLayout:
    """Judge the first rows of a table, none of them blank."""
    if (told := request.settings.header) != "no" and (layout := _gct(rows)):
        return layout
    comments, head = _head(rows)
    body = _Body(head)
    if told == "no":
        return _headerless(head[0], body)

    n_titles = _count_titles(head, body)
    header, title = head[n_titles], head[n_titles - 1] if n_titles else None
    commented = None if title else _commented_header(comments, body)
    if told == "auto" and _is_rotated_cross(header, body):
        return _headerless(header, body)
    if commented and _outranks(commented, header, body):
        header = commented
    elif body.is_data(header):
        if title and _names_the_numbers(title, body):
            header, title = title, None
        elif commented:
            header = commented
        elif told == "auto" and not _are_names(header, body):
            return _without_names(header, title, body, request)

    if not (below := [row for row in head if row.line > header.line]):
        raise InputError(f"{request.title} has no rows below its header.")
    note = f"{request.title}: the header is on {request.at(header.line)}."
    return _with_names(header, below, body, request, *[note] if title else [])


def _gct(rows: Rows) -> GridLayout | None:
    """GCT's second line counts the rows, the samples and, in 1.3, the annotations of each."""
    if len(rows) < 3 or rows.row(0)[0] not in ("#1.2", "#1.3"):
        return None
    counts, header = " ".join(rows.row(1)).split(), _Row(rows.lines[2], rows.row(2))
    if len(counts) not in (2, 4) or not all(map(str.isdecimal, counts)):
        return None
    n_columns, n_rows = map(int, counts[2:] or (1, 0))
    n_read = min(n_rows, len(rows) - 3)
    first_line = rows.lines[2 + n_read] + 1 + n_rows - n_read
    layout = GridLayout(header.cells[: header.extent], True, first_line, [])
    is_as_stated = header.extent == 1 + n_columns + int(counts[1])
    return replace(layout, n_leading=1 + n_columns) if is_as_stated else layout


def _head(rows: Rows) -> tuple[list[_Row], list[_Row]]:
    """The last few of the comments that open a file, and the first rows after them."""
    is_comment = matches(rows.column(0), "^#")
    start = 0 if is_comment.all() else int(is_comment.argmin())
    n_long = np.searchsorted(np.cumsum(rows.lengths[start:]), _HEAD_CELLS)
    stop = min(len(rows), start + int(np.clip(n_long, _LEAST_HEAD_ROWS, _HEAD_ROWS)))
    n_comments = min(start, _LEAST_HEAD_ROWS)
    head = [_Row(rows.lines[k], rows.row(k)) for k in range(start - n_comments, stop)]
    return head[:n_comments], head[n_comments:]


def _with_names(
    header: _Row, below: list[_Row], body: _Body, request: Request, *notes: str
) -> GridLayout:
    names, last = _names(header, body, request), header
    if request.variables_in == "columns" and (line := _end_of_map(below, body)):
        note = f"{request.title}: the markers' map, down to {request.at(line)}, is not data."
        return GridLayout(names, True, line + 1, [], (*notes, note), _NO_GENOTYPE)
    # With variables in rows, a labelled row of words is a categorical variable.
    is_variable = request.variables_in == "rows" and len(set(names)) == len(names)
    if _is_more_header(below[0], body) and not (is_variable and _is_word(below[0][body.first])):
        names, last = _join_headers(names, header, below[0], body, request), below[0]
        notes += (f"{request.title}: {request.at(last.line)} is part of the header.",)
    empty = [k for k, name in enumerate(names) if not (name or any(row[k] for row in below))]
    is_trimmed = any(body.length < row.extent <= len(names) for row in below)
    layout = GridLayout(names, True, last.line + 1, empty, notes, body.missing(header))
    return replace(layout, n_trimmed=body.length) if is_trimmed else layout


def _end_of_map(below: list[_Row], body: _Body) -> int | None:
    """R/qtl has rows of chromosomes and positions, which are blank under the phenotypes."""
    if len(below) <= _MAP_ROWS:
        return None

    def is_above_words(row: _Row) -> bool:
        numbers = [row[k] for k in body.text if _is_number(row[k])]
        return len(numbers) > max(2, len(body.text) / 2) and len(set(numbers)) > 1

    mapped = [k for k, row in enumerate(below[:_CORNER_ROWS]) if is_above_words(row)]
    if mapped and mapped[-1] < _MAP_ROWS and not all(below[mapped[-1]].cells):
        return below[mapped[-1]].line
    # Genotypes may be numbers too, but they do not climb along each chromosome.
    chromosomes, places = below[:2]
    markers = list(filter(any, ((chromosomes[k], places[k]) for k in range(body.extent))))
    if chromosomes[0] or not all(name and _DECIMAL.fullmatch(place) for name, place in markers):
        return None
    climbs = [float(a[1]) < float(b[1]) for a, b in pairwise(markers) if a[0] == b[0]]
    is_map = len(climbs) > max(3, len(markers) / 2) and np.mean(climbs) > 3 / 4
    return places.line if is_map else None


def _is_rotated_cross(row: _Row, body: _Body) -> bool:
    """Whether a rotated file of R/qtl starts with a phenotype, and not with IDs."""
    cells = row.cells[3 : row.extent]
    is_unlike_ids = len(set(cells)) < len(cells) or any("." in cell for cell in cells)
    return body.has_map_columns(row) and is_unlike_ids and not names_ids(row[0])


def _count_titles(head: list[_Row], body: _Body) -> int:
    """Titles without a word, such as batch numbers, count only above a row of names."""
    first_full = next((row for row in head if not body.is_title(row)), head[0])
    has_names = _names_the_numbers(first_full, body)
    for count, (row, following) in enumerate(zip(head, [*head[1:], head[-1]], strict=True)):
        is_set_apart = following.line > row.line + 1 and _names_the_numbers(following, body)
        is_wordy = any(map(_is_word, row.cells[:_CORNER_COLUMNS]))
        if not (is_set_apart or (body.is_title(row) and (is_wordy or has_names))):
            return count
    return 0


def _commented_header(comments: list[_Row], body: _Body) -> _Row | None:
    """Names behind a comment sign, as NumPy and many genomics tools write them."""
    for comment in reversed(comments):
        first = comment[0].lstrip("# ")
        is_lone_sign = not first and len(comment.cells) == body.length + 1
        row = _Row(comment.line, comment.cells[1:] if is_lone_sign else [first, *comment.cells[1:]])
        # QIIME has remarks below its header. Further up, only IDs tell names from prose.
        is_placed = comment is comments[-1] or names_ids(first or "#")
        if is_placed and body.is_full(row) and not _is_number(row[0]):
            return row
    return None


def _outranks(commented: _Row, row: _Row, body: _Body) -> bool:
    """Whether names behind a comment sign are the header, even if the next row has odd words."""
    if body.numeric:
        return any(map(_is_number, body.above_numbers(row))) and not names_ids(row[0] or "#")
    return names_ids(commented[0]) and not names_ids(row[0])


def _names_the_numbers(row: _Row, body: _Body) -> bool:
    shift = body.is_short(row)
    n_named = sum(_is_word(row[column - shift]) for column in body.numeric)
    return (shift or body.is_full(row)) and n_named > len(body.numeric) / 2


def _are_names(row: _Row, body: _Body) -> bool:
    """Whether numbers in the top row are names, such as years, wavelengths or sample IDs."""
    corner = row[body.first]
    if body.is_short(row) or (names_ids(corner) and all(body.column(body.first))):
        return True
    cells = body.above_numbers(row)
    if not cells or len(set(cells)) < len(cells) or not all(map(_is_number, cells)):
        return False
    if body.recurs(row) or body.has_label_like_others(row):
        return False
    below = [cell for column in body.numeric for cell in body.column(column) if _is_number(cell)]
    if all(map(_WHOLE.fullmatch, cells)):
        numbers = list(map(int, cells))
        steps = set(np.diff(numbers).tolist())
        is_counting = numbers == list(range(len(numbers))) or (steps == {1} and len(numbers) > 3)
        if is_counting or (len(cells) > 2 and not _are_whole(below)):
            return True
    is_ordered = len(cells) >= _ORDERED_NAMES and _in_order(cells)
    return is_ordered and not _in_order(body.above_numbers(body.rows[0]))


def _are_whole(cells: list[str]) -> bool:
    return sum(bool(_WHOLE.fullmatch(cell)) for cell in cells) > len(cells) / 10


def _in_order(cells: list[str]) -> bool:
    steps = np.diff(pd.to_numeric([cell.replace(",", ".") for cell in cells], "coerce") * 1.0)
    return bool((steps > 0).all() or (steps < 0).all())


def _without_names(row: _Row, title: _Row | None, body: _Body, request: Request) -> GridLayout:
    """Take the top row for data, if it could not well be names."""
    if title:
        raise InputError(
            f"{request.title} has {body.extent:,} columns from {request.at(row.line)} on, but"
            f" {title.n_filled:,} names on {request.at(title.line)}. Give each column one name"
            + request.remedy(request.skipping(f"1-{title.line}") + " if the table has no header")
        )
    cells = body.above_numbers(row)
    is_unlike_names = len(set(cells)) < len(cells) or not all(map(_WHOLE.fullmatch, cells))
    is_data = body.recurs(row) or body.has_label_like_others(row) if body.text else is_unlike_names
    if not is_data:
        raise InputError(
            f"{request.title} starts with numbers on {request.at(row.line)}, which could be names"
            f" or data. Add a header of words{request.remedy('--header yes', '--header no')}"
        )
    note = f"{request.title} has no header, so its columns are numbered from 0."
    return _headerless(row, body, note)


def _headerless(row: _Row, body: _Body, *notes: str) -> GridLayout:
    names = list(map(str, range(body.extent)))
    return GridLayout(names, False, row.line, list(range(body.first)), notes, body.missing(row))


def _names(header: _Row, body: _Body, request: Request) -> list[str]:
    names = header.cells[: header.extent]
    if body.is_short(header):
        labels = body.column(0)
        if 0 in body.numeric:
            are_row_names = _are_whole(labels) and len(set(labels)) == len(labels)
        else:
            are_row_names = len(set(labels)) > len(labels) / 2
        if not are_row_names:
            raise InputError(
                f"{request.title} has one name too few on {request.at(header.line)}, and its first"
                " column does not look like row names. Give each column a name."
            )
        names = ["", *names]
    return names + [""] * (body.extent - len(names))


def _is_more_header(row: _Row, body: _Body) -> bool:
    cells = body.above_numbers(row)
    if cells and body.text and set(row.cells) - {""} == {"-"}:
        return True
    if len(cells) < 2 or any(map(_is_number, cells)):
        return False
    has_no_labels = not any(_is_word(row[column]) for column in body.text)
    return sum(map(_is_word, cells)) > len(cells) / 2 or (has_no_labels and "-" in cells)


def _join_headers(
    names: list[str], first: _Row, second: _Row, body: _Body, request: Request
) -> list[str]:
    """Two header rows: groups above names, or names above units."""
    lower = ["", *second.cells] if body.is_short(second) else second.cells
    filled = [name for name in names if name]
    if len(set(filled)) < len(filled) or len(filled) < len(names) - 1:
        pairs = list(zip_longest(names, lower, fillvalue=""))[: max(len(names), second.extent)]
        joined = ["_".join(filter(None, pair)) for pair in pairs]
        if len(set(joined)) == len(joined):
            return joined
    elif not any(_is_word(second[column]) for column in body.text or body.numeric):
        return names
    raise InputError(
        f"{request.title} seems to have two header rows: {request.at(second.line)} holds words"
        " above columns of numbers. Delete the one that does not name the columns"
        + request.remedy(request.skipping(second.line), request.skipping(first.line))
    )
