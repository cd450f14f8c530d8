"""The arithmetic of a tile: stack two blocks' features, multiply, and reduce each pair's part.

With A = FF' and B = GG', tr(AB) = ‖F'G‖². One matrix product gives F'G for every pair of a tile.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hsicscreen.statistic.blocks import Tables, take
from hsicscreen.statistic.compiled import compiled

#: Features of either side in one product, which keeps the result in cache until it is reduced.
_LEFT_PANEL, _RIGHT_PANEL, _SPARSE_PANEL = 2048, 1024, 512
#: Samples in one product, which bounds memory on tall tables.
_SAMPLES = 2048
#: Costs in multiply-adds of a matrix product: to stack a feature of a sample and, for sums by table
#: row, to start a pair, to visit a sample, and to add a feature of it.
_STACKING, _PAIR, _VISIT, _ADDITION = 40, 3e6, 150, 10
#: An entry of a contingency table costs as much as this many of those additions.
_COUNT = 32

#: What follows a variable's own features, by how many they are: nothing, its mask of observed
#: samples, or that and its squared length, the diagonal of FF'.
NO_EXTRA, MASK, MASK_AND_LENGTH = range(3)


@dataclass(frozen=True)
class Side:
    """Features of some variables, to be stacked into one matrix."""

    rows: np.ndarray
    tables: Tables
    extra: int = NO_EXTRA

    def __len__(self) -> int:
        return len(self.rows)

    def offsets(self, variables: slice = slice(None)) -> np.ndarray:
        widths = self.tables.width[variables]
        offsets = np.zeros(len(widths) + 1, np.int64)
        np.add.accumulate(widths + self.extra, out=offsets[1:])
        return offsets

    def stacked(
        self,
        variables: slice = slice(None),
        samples: slice = slice(None),
        lines: np.ndarray | None = None,
        multiple: int = 1,
    ) -> np.ndarray:
        """The matrix of (features, samples).

        `lines` gives each feature another place in it, and zeros fill it up to a `multiple` of
        samples.
        """
        tables, offsets = self.tables, self.offsets(variables)
        first, last, _ = samples.indices(self.rows.shape[1])
        size = last - first
        matrix = np.empty((offsets[-1], size + -size % multiple), tables.values.dtype)
        matrix[:, size:] = 0
        lines = np.arange(len(matrix)) if lines is None else lines
        layout = tables.start[variables], tables.stride[variables], offsets, lines
        _expand(self.rows[variables], tables.values, *layout, self.extra, first, last, matrix)
        return matrix

    def table(self, variable: int) -> np.ndarray:
        """One variable's matrix of (features, table rows)."""
        rows = np.arange(self.tables.height[variable], dtype=np.uint32)[None]
        return replace(self, rows=rows, tables=take(self.tables, np.array([variable]))).stacked()

    def panels(self, size: int) -> list[slice]:
        """Runs of variables with about equally many features, near `size`."""
        offsets = self.offsets()
        targets = np.linspace(0, offsets[-1], -(-offsets[-1] // size) + 1)[1:-1]
        cuts = np.unique([0, *offsets.searchsorted(targets), len(self)])
        return [slice(int(a), int(b)) for a, b in itertools.pairwise(cuts)]


def squared_norms(left: Side, right: Side, *, upper: bool = False) -> np.ndarray:
    """‖F'G‖² for every pair. With `upper`, pairs below the diagonal may be left at zero."""
    sums = np.zeros((len(left), len(right)), left.tables.values.dtype)
    for across, down, product in _products(left, right, upper):
        offsets = left.offsets(across), right.offsets(down)
        _reduce_squares(product, *offsets, across.start, down.start, sums)
    return sums


def local_squared_norms(left: Side, right: Side) -> np.ndarray:
    """‖F'G‖² where G is centred and F is local, so that its middle row can be taken off."""
    sums = np.zeros((len(left), len(right)), left.tables.values.dtype)
    if not left.tables.width.any():
        return sums
    middle = replace(left, rows=((left.tables.height[:, None] + 1) // 2).astype(np.uint32))
    found = []
    for across in left.panels(_SPARSE_PANEL):
        features = left.stacked(across) - middle.stacked(across)
        kept = features != 0
        found.append((kept.sum(axis=1), np.flatnonzero(kept) % kept.shape[1], features[kept]))
    counts, samples, values = map(np.concatenate, zip(*found, strict=True))
    sparse = left.offsets(), np.append(0, counts.cumsum()), samples, values
    for down in right.panels(_SPARSE_PANEL):
        owners = np.eye(down.stop - down.start, dtype=sums.dtype).repeat(
            right.tables.width[down], 0
        )
        sums[:, down] = _sparse_squares(*sparse, right.stacked(down).T.copy()) @ owners
    return sums


def overlap_sums(left: Side, right: Side, *, upper: bool = False) -> np.ndarray:
    """Sums over each pair's shared samples, for sides with extra features: (4, left, right).

    They are Σ K_ij L_ij, Σ_i (K1)_i (L1)_i, Σ K_ij and Σ L_ij, for K = FF' and L = GG'. With
    `MASK_AND_LENGTH`, they are those of K and L with their diagonals set to zero.
    """
    sums = np.zeros((4, len(left), len(right)))
    for across, down, product in _products(left, right, upper):
        offsets = left.offsets(across), right.offsets(down)
        _reduce_overlaps(product, *offsets, left.extra, across.start, down.start, sums)
    return sums


def inner_products(left: Side, right: Side) -> np.ndarray:
    """F'G itself, for sides with a feature or two for each variable."""
    return _product(left, slice(None), right, slice(None))


@compiled
def sums_by_row(rows: np.ndarray, height: int, table: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """For each of `height` rows, the sum of what its samples have `taken` from another table."""
    sums = np.zeros((height, table.shape[1]))
    for i in range(len(rows)):
        for a in range(table.shape[1]):
            sums[rows[i], a] += table[taken[i], a]
    return sums


def _prefers_rows(left: Side, right: Side) -> bool:
    x, y = left.tables.width[:, None] + left.extra, right.tables.width + right.extra
    n, height = left.rows.shape[1], max(left.tables.height.max(), right.tables.height.max())
    if n < 4 * height:
        return False
    by_row = _PAIR + n * (_VISIT + _ADDITION * np.minimum(x, y)) + 2 * height * x * y
    return by_row.sum() < n * (x.sum() * y.sum() + _STACKING * (x.sum() + y.sum()))


def _products_by_row(
    left: Side, right: Side, upper: bool
) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """A pair at a time: from its contingency table, or else by the rows of the higher rank."""
    tables = [right.table(y).T.copy() for y in range(len(right))]
    for x in range(len(left)):
        f = left.table(x).T.copy()
        for y in range(x if upper else 0, len(right)):
            g = tables[y]
            if _COUNT * len(f) * len(g) < left.rows.shape[1] * min(f.shape[1], g.shape[1]):
                places = left.rows[x] * np.int64(len(g)) + right.rows[y]
                counts = np.bincount(places, minlength=len(f) * len(g)).reshape(len(f), len(g))
                product = np.linalg.multi_dot([f.T, counts.astype(float), g])
            elif f.shape[1] < g.shape[1]:
                product = sums_by_row(right.rows[y], len(g), f, left.rows[x]).T @ g
            else:
                product = f.T @ sums_by_row(left.rows[x], len(f), g, right.rows[y])
            yield slice(x, x + 1), slice(y, y + 1), product.astype(f.dtype)


def _products(left: Side, right: Side, upper: bool) -> Iterator[tuple[slice, slice, np.ndarray]]:
    if _prefers_rows(left, right):
        yield from _products_by_row(left, right, upper)
        return
    short = left.rows.shape[1] <= _SAMPLES
    for across in left.panels(_LEFT_PANEL // 2 if upper else _LEFT_PANEL):
        stacked = left.stacked(across) if short else None
        for down in right.panels(_RIGHT_PANEL):
            if upper:
                down = slice(max(down.start, across.start), down.stop)
            if down.start < down.stop:
                yield across, down, _product(left, across, right, down, stacked)


def _product(
    left: Side, across: slice, right: Side, down: slice, stacked: np.ndarray | None = None
) -> np.ndarray:
    product = None
    for first in range(0, left.rows.shape[1], _SAMPLES):
        samples = slice(first, first + _SAMPLES)
        features = left.stacked(across, samples) if stacked is None else stacked
        part = features @ right.stacked(down, samples).T
        product = part if product is None else np.add(product, part, out=product)
    assert product is not None
    return product


@compiled
def _expand(
    rows: np.ndarray,
    values: np.ndarray,
    start: np.ndarray,
    stride: np.ndarray,
    offsets: np.ndarray,
    lines: np.ndarray,
    extra: int,
    first: int,
    last: int,
    matrix: np.ndarray,
) -> None:
    places = np.empty(last - first, np.uint64)  # Unsigned indices skip the test for negative ones.
    for variable in range(len(rows)):
        taken = rows[variable][first:last]
        for i in range(len(taken)):
            places[i] = taken[i] * np.uint64(stride[variable])
        top, end = offsets[variable], offsets[variable + 1] - extra
        for feature in range(top, end):
            line, column = matrix[lines[feature]], values[start[variable] + feature - top :]
            for i in range(len(taken)):
                line[i] = column[places[i]]
        if extra >= MASK:
            line = matrix[lines[end]]
            for i in range(len(taken)):
                line[i] = taken[i] != 0
        if extra == MASK_AND_LENGTH:
            for i in range(len(taken)):
                total = 0.0
                for feature in range(top, end):
                    total += matrix[lines[feature], i] ** 2
                matrix[lines[end + 1], i] = total


@compiled
def _sparse_squares(
    offsets: np.ndarray, starts: np.ndarray, samples: np.ndarray, values: np.ndarray, g: np.ndarray
) -> np.ndarray:
    """For each variable and each column of `g`, the sum of its features' squared products."""
    squares, line = np.zeros((len(offsets) - 1, g.shape[1]), g.dtype), np.zeros_like(g[0])
    for x in range(len(squares)):
        for feature in range(offsets[x], offsets[x + 1]):
            for entry in range(starts[feature], starts[feature + 1]):
                value, row = values[entry], g[samples[entry]]
                for b in range(len(line)):
                    line[b] += value * row[b]
            for b in range(len(line)):
                squares[x, b] += line[b] * line[b]
                line[b] = 0
    return squares


@compiled
def _reduce_squares(
    product: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
    first_x: int,
    first_y: int,
    sums: np.ndarray,
) -> None:
    line = np.empty(product.shape[1], product.dtype)
    for x in range(len(across) - 1):
        for b in range(len(line)):
            line[b] = 0
        for a in range(across[x], across[x + 1]):
            for b in range(len(line)):
                line[b] += product[a, b] * product[a, b]
        for y in range(len(down) - 1):
            total = 0.0
            for b in range(down[y], down[y + 1]):
                total += line[np.uint64(b)]
            sums[first_x + x, first_y + y] = total


@compiled
def _reduce_overlaps(
    product: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
    extra: int,
    first_x: int,
    first_y: int,
    sums: np.ndarray,
) -> None:
    """A pair's part holds C = F'G, with u = F'1 and v = G'1 over the shared samples beside it."""
    width = product.shape[1]
    squares, mixed = np.empty(width), np.empty(width)
    # The column that holds the mask of each column's variable.
    mask_of = np.empty(width, np.uint64)
    for y in range(len(down) - 1):
        for b in range(down[y], down[y + 1]):
            mask_of[b] = down[y + 1] - extra
    for x in range(len(across) - 1):
        mask_x = across[x + 1] - extra
        for b in range(width):
            squares[b] = mixed[b] = 0.0
        for a in range(across[x], mask_x):
            for b in range(width):
                entry = np.float64(product[a, b])
                squares[b] += entry * entry
                mixed[b] += entry * product[a, mask_of[b]]  # u'C
        for y in range(len(down) - 1):
            mask_y = down[y + 1] - extra
            joint = row_sums = total_y = with_diagonal = 0.0
            for b in range(down[y], mask_y):
                v = np.float64(product[mask_x, np.uint64(b)])
                joint += squares[np.uint64(b)]
                row_sums += mixed[np.uint64(b)] * v
                total_y += v * v
                if extra == MASK_AND_LENGTH:
                    with_diagonal += v * product[mask_x + 1, b]
            total_x = squares[mask_y]
            if extra == MASK_AND_LENGTH:
                diagonals = product[mask_x + 1, mask_y + 1]
                joint -= diagonals
                row_sums += diagonals - mixed[mask_y + 1] - with_diagonal
                total_x -= product[mask_x + 1, mask_y]
                total_y -= product[mask_x, mask_y + 1]
            at_x, at_y = first_x + x, first_y + y
            sums[0, at_x, at_y], sums[1, at_x, at_y] = joint, row_sums
            sums[2, at_x, at_y], sums[3, at_x, at_y] = total_x, total_y
