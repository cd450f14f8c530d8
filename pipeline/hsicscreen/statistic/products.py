"""The arithmetic of a tile: stack two blocks' features, multiply, and reduce each pair's patch.

With A = FF' and B = GG', tr(AB) = ‖F'G‖². One matrix product gives F'G for every pair of a tile.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hsicscreen.statistic.blocks import Tables
from hsicscreen.statistic.compiled import compiled

#: Features of either side in one product, which keeps the result in cache until it is reduced.
_LEFT_PANEL, _RIGHT_PANEL = 2048, 1024
#: Samples in one product, which bounds memory on tall tables.
_SAMPLES = 2048


@dataclass(frozen=True)
class Side:
    """Features of some variables, to be stacked into one matrix."""

    rows: np.ndarray
    tables: Tables
    #: Extra features after each variable's own: 1 adds its mask of observed samples, and 2 also
    #: adds its squared length, the diagonal of FF'.
    extra: int = 0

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
        sums[across, down] = patch_sums(product, *offsets)
    return sums


def overlap_sums(left: Side, right: Side, *, upper: bool = False) -> np.ndarray:
    """Sums over each pair's shared samples, for sides with extra features: (4, left, right).

    They are Σ K_ij L_ij, Σ_i (K1)_i (L1)_i, Σ K_ij and Σ L_ij, for K = FF' and L = GG'. With two
    extra features, they are those of K and L with their diagonals set to zero.
    """
    sums = np.zeros((4, len(left), len(right)))
    for across, down, product in _products(left, right, upper):
        offsets = left.offsets(across), right.offsets(down)
        _reduce_overlaps(product, *offsets, left.extra, across.start, down.start, sums)
    return sums


def inner_products(left: Side, right: Side) -> np.ndarray:
    """F'G itself, for sides with a feature or two for each variable."""
    return _product(left, slice(None), right, slice(None))


def patch_sums(product: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """The sum of squares in each patch of `product`, cut at the given offsets."""
    sums = np.empty((len(across) - 1, len(down) - 1), product.dtype)
    _reduce_patches(product, across, down, np.empty(product.shape[1], product.dtype), sums)
    return sums


def _products(left: Side, right: Side, upper: bool) -> Iterator[tuple[slice, slice, np.ndarray]]:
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
        if extra > 0:
            line = matrix[lines[end]]
            for i in range(len(taken)):
                line[i] = taken[i] != 0
        if extra > 1:
            for i in range(len(taken)):
                total = 0.0
                for feature in range(top, end):
                    total += matrix[lines[feature], i] ** 2
                matrix[lines[end + 1], i] = total


@compiled
def _reduce_patches(
    product: np.ndarray, across: np.ndarray, down: np.ndarray, line: np.ndarray, sums: np.ndarray
) -> None:
    for x in range(len(sums)):
        for b in range(len(line)):
            line[b] = 0
        for a in range(across[x], across[x + 1]):
            for b in range(len(line)):
                line[b] += product[a, b] * product[a, b]
        for y in range(sums.shape[1]):
            total = 0.0
            for b in range(down[y], down[y + 1]):
                total += line[np.uint64(b)]
            sums[x, y] = total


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
    """A patch holds C = F'G, with u = F'1 and v = G'1 over the shared samples beside it."""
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
                if extra > 1:
                    with_diagonal += v * product[mask_x + 1, b]
            total_x = squares[mask_y]
            if extra > 1:
                diagonals = product[mask_x + 1, mask_y + 1]
                joint -= diagonals
                row_sums += diagonals - mixed[mask_y + 1] - with_diagonal
                total_x -= product[mask_x + 1, mask_y]
                total_y -= product[mask_x, mask_y + 1]
            at_x, at_y = first_x + x, first_y + y
            sums[0, at_x, at_y], sums[1, at_x, at_y] = joint, row_sums
            sums[2, at_x, at_y], sums[3, at_x, at_y] = total_x, total_y
