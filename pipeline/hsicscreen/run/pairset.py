"""The set of pairs to test, cut into tiles."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hsicscreen.nulls.pool import Counts
from hsicscreen.statistic.blocks import Tables, take
from hsicscreen.statistic.members import share_members
from hsicscreen.statistic.windows import envelopes, meet, partners_of

#: A tile is named by its two blocks.
Tile = tuple[int, int]
#: Tiles are ordered in *lanes* of this many blocks of x, so that any run of them shares its blocks.
LANE_BLOCKS = 8


@dataclass(frozen=True)
class PairSet:
    """Every pair of variables or, with two sides, each of the first with each of the second.

    Block b holds the variables edges[b] to edges[b + 1].
    """

    edges: tuple[int, ...]
    #: With two sides, how many blocks the first has.
    left_blocks: int | None = None
    #: Each block's design, if any has one of its own. A tile takes that of its variants, so a
    #: block of traits has a *copy* for each design that it meets.
    designs: tuple[int, ...] = ()
    #: How many pairs each tile has, if any, by `code`: under --cis, or where sets share members.
    near: Counts | None = None

    def within(self, windows: np.ndarray) -> "PairSet":
        """Only the pairs whose windows meet. Variables go in order along each side."""
        around, counts = envelopes(windows, np.array(self.edges[:-1])), {}
        own = np.split(windows, self.edges[1:-1])
        for a in self.sides[0]:
            partners = np.array(self.partners(a))
            for b in partners[meet(around[[a]], around[partners])[0]]:
                count = partners_of(own[b], own[a]).sum()
                counts[a, b] = (count - len(own[a])) // 2 if a == b else count
        near = {tile: count for tile, count in counts.items() if count}
        return replace(self, near=Counts(self.code(np.array([*near])), np.array([*near.values()])))

    def without_sharing(self, members: Tables) -> "PairSet":
        """Without the pairs of sets that share a member."""
        tiles = self.tiles()
        tiles = tiles[self.code(tiles).argsort()]
        counts, starts = self.pairs_in(tiles), np.array(self.edges)
        for k in np.flatnonzero(members.height[starts[tiles]].all(axis=1)):
            shared = share_members(*(take(members, slice(*starts[b : b + 2])) for b in tiles[k]))
            counts[k] -= np.count_nonzero(np.triu(shared, 1) if np.ptp(tiles[k]) == 0 else shared)
        if counts.sum() == self.n_pairs:
            return self
        return replace(self, near=Counts(self.code(tiles[counts > 0]), counts[counts > 0]))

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
        if self.near:
            return self.near.total
        return math.prod(self.shape) if self.left_blocks else math.comb(self.n_variables, 2)

    @property
    def fewest_partners(self) -> int:
        return min(self.shape) if self.left_blocks else self.n_variables - 1

    @property
    def n_tiles(self) -> int:
        if self.near:
            return len(self.near.keys)
        left, right = map(len, self.sides)
        return left * right if self.left_blocks else math.comb(left + 1, 2)

    def span(self, first: int, last: int | None = None) -> range:
        """The variables of a block, or of a run of them."""
        return range(self.edges[first], self.edges[(first if last is None else last) + 1])

    def block_of(self, variables: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, variables, side="right") - 1

    def partners(self, block: int) -> range:
        """The blocks of y that a block of x has tiles with."""
        return self.sides[1] if self.left_blocks else self.blocks[block:]

    def tiles(self) -> np.ndarray:
        """(tiles, 2): those that hold a pair, lane by lane, and in a lane by their block of y."""
        if self.near:
            a, b = np.divmod(self.near.keys, len(self.blocks))
        else:
            partners = [self.partners(block) for block in self.sides[0]]
            a = np.repeat(self.sides[0], [len(some) for some in partners])
            b = np.concatenate([np.arange(some.start, some.stop) for some in partners])
        tiles = np.column_stack([a, b])[np.lexsort((b, a // LANE_BLOCKS))]
        return tiles[self.pairs_in(tiles) > 0]

    def tiles_of_blocks(self) -> np.ndarray:
        """How many tiles each block is in, or on the diagonal may be."""
        if self.near:
            a, b = self.tiles().T
            return np.bincount(np.append(a, b[a != b]), minlength=len(self.blocks))
        left, right = map(len, self.sides)
        return np.where(np.array(self.blocks) < left, right, left)

    def sizes(self, tiles: np.ndarray | Tile) -> np.ndarray:
        """The variables in either block of a tile, or of each of (tiles, 2)."""
        return np.diff(self.edges)[np.asarray(tiles)]

    def pairs_in(self, tiles: np.ndarray | Tile) -> np.ndarray:
        """The pairs of a tile, or of each of (tiles, 2)."""
        if self.near:
            return self.near.counts[self.near.keys.searchsorted(self.code(np.asarray(tiles)))]
        (a, b), (height, width) = np.asarray(tiles).T, self.sizes(tiles).T
        return np.where(a == b, height * (height - 1) // 2, height * width)

    @property
    def all_designs(self) -> list[int]:
        return np.unique(self.copies()[:, 1]).tolist()

    def design_of(self, tile: Tile) -> int:
        return max(self.designs[block] for block in tile) if self.designs else 0

    def copies(self) -> np.ndarray:
        """(copies, 2): each block, with each design that it is tested under."""
        copies = np.column_stack([self.blocks, self.designs or np.zeros(len(self.blocks), int)])
        if not self.designs:
            return copies
        tiles = self.tiles()
        design = copies[tiles, 1].max(axis=1)
        met = np.unique(np.column_stack([tiles.ravel(), design.repeat(2)]), axis=0)
        return np.vstack([met, copies[~np.isin(copies[:, 0], met[:, 0])]])

    def code(self, tiles: np.ndarray) -> np.ndarray:
        """One number for each tile."""
        return tiles @ np.array([len(self.blocks), 1])
