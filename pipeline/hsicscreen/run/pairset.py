"""The set of pairs to test, cut into tiles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

#: A tile is named by its two blocks.
Tile = tuple[int, int]


@dataclass(frozen=True)
class PairSet:
    """Every pair of variables or, with two sides, each of the first with each of the second.

    Block b holds the variables edges[b] to edges[b + 1].
    """

    edges: tuple[int, ...]
    #: With two sides, how many blocks the first has.
    left_blocks: int | None = None

    @property
    def blocks(self) -> range:
        return range(len(self.edges) - 1)

    @property
    def sides(self) -> tuple[range, range]:
        """The blocks that x comes from, and those that y does."""
        return self.blocks[: self.left_blocks], self.blocks[self.left_blocks :]

    @property
    def shape(self) -> tuple[int, ...]:
        """The variables on either side."""
        return tuple(len(self.span(side[0], side[-1])) for side in self.sides)

    @property
    def widest(self) -> tuple[int, ...]:
        """The variables in the largest block of either side."""
        return tuple(max(len(self.span(block)) for block in side) for side in self.sides)

    @property
    def n_variables(self) -> int:
        return self.edges[-1]

    @property
    def n_pairs(self) -> int:
        return math.prod(self.shape) if self.left_blocks else math.comb(self.n_variables, 2)

    @property
    def fewest_partners(self) -> int:
        return min(self.shape) if self.left_blocks else self.n_variables - 1

    @property
    def n_tiles(self) -> int:
        left, right = map(len, self.sides)
        return left * right if self.left_blocks else math.comb(left + 1, 2)

    def span(self, first: int, last: int | None = None) -> range:
        """The variables of a block, or of a run of them."""
        return range(self.edges[first], self.edges[(first if last is None else last) + 1])

    def block_of(self, variables: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, variables, side="right") - 1

    def tiles(self) -> Iterator[Tile]:
        """Those that hold a pair, row by row."""
        left, right = self.sides
        return ((a, b) for a in left for b in right if a <= b and self.pairs_in((a, b)))

    def pairs_in(self, tile: Tile) -> int:
        a, b = (len(self.span(block)) for block in tile)
        return math.comb(a, 2) if tile[0] == tile[1] else a * b
