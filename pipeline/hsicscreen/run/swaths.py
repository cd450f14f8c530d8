"""The workers' side of testing: a swath of neighbouring tiles, and the bundles of its rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hsicscreen.nulls.pool import Counts
from hsicscreen.run.budget import Checking
from hsicscreen.run.pairset import PairSet, Tile
from hsicscreen.run.rows import (
    KEEP_ALL,
    Columns,
    Screened,
    TileTest,
    first_few,
    joined,
    screen_tile,
)
from hsicscreen.store.scratch import Key, Scratch

#: A tile's entry in a screen's *ledger*: its number in `PairSet.tiles` and its blocks, the step
#: from which it keeps rows and the highest below that, how many it keeps, and the numbers of the
#: first and the last tile of the bundle that holds them.
ENTRY = np.dtype(
    [(name, np.int32) for name in ("number", "a", "b", "cut", "dropped", "rows", "first", "last")]
)
#: Tiles with few rows share a bundle, up to this many rows.
BUNDLE_ROWS = 50_000


@dataclass(frozen=True)
class Bundle:
    """The rows of some tiles, one tile after the other."""

    ledger: np.ndarray
    columns: Columns


#: By cut, first tile and last tile.
ROWS = Key[Bundle]("rows")


@dataclass(frozen=True)
class Tested:
    """All that is known of some tiles, short of their rows."""

    steps: Counts
    ledger: np.ndarray
    #: The x, y and n of the first few pairs that could not be tested.
    untested: np.ndarray

    @classmethod
    def sum(cls, parts: list["Tested"]) -> "Tested":
        ledger = np.concatenate([np.empty(0, ENTRY), *(part.ledger for part in parts)])
        untested = first_few([part.untested for part in parts])
        return cls(Counts.sum(part.steps for part in parts), ledger, untested)


@dataclass(frozen=True)
class SwathTest:
    """All that the task of any swath needs. Its methods take the swath's part of a ledger."""

    scratch: Scratch
    pairs: PairSet
    checking: Checking
    #: `TileTest`, given what all tiles share.
    tile_test: Callable[..., TileTest]
    #: Under --top-k, what a pair must reach for each variable.
    bars: Key[np.ndarray] | None
    #: See `Job.origins`.
    origins: np.ndarray | None

    def test(self, swath: np.ndarray) -> Tested:
        ledger, counts, untested = swath.copy(), [], []
        waiting: dict[int, Columns] = {}
        for place, entry in enumerate(ledger):
            steps, rows, some = self._screen(entry)
            untested.append(some + np.array([*(self.pairs.edges[entry[k]] for k in "ab"), 0]))
            counts.append(steps)
            if entry["rows"] >= BUNDLE_ROWS:  # It is not copied to join others.
                self._bundle(ledger, waiting)
            if rows:
                waiting[place] = rows
            if ledger["rows"][[*waiting]].sum() >= BUNDLE_ROWS:
                self._bundle(ledger, waiting)
            del rows  # The next tile needs the room.
        self._bundle(ledger, waiting)
        return Tested(Counts.sum(counts), ledger, first_few(untested))

    def restore(self, swath: np.ndarray) -> Bundle:
        """The bundle of these tiles, which was lost."""
        ledger = swath.copy()
        found = [rows for _, rows, _ in map(self._screen, ledger) if rows]
        return Bundle(ledger, joined(found) if found else {})

    def of_tile(self, tile: Tile, cut: int) -> TileTest:
        return self.tile_test(
            tile=tile,
            design=self.pairs.design_of(tile),
            cut=cut,
            own_tails=self.checking.own_tails(tile, int(self.pairs.pairs_in(tile))),
            bars=[self._bars[block] for block in tile] if self.bars else None,
            origins=None
            if self.origins is None
            else [self.origins[self.pairs.span(k)] for k in tile],
        )

    @cached_property
    def _bars(self) -> list[np.ndarray]:
        """By block."""
        if self.bars is None:
            return []
        return np.split(self.scratch.load(self.bars, mapped=True), self.pairs.edges[1:-1])

    def _screen(self, entry: np.void) -> Screened:
        """It fills in what the entry says of the tile."""
        tile, cut = (int(entry["a"]), int(entry["b"])), int(entry["cut"])
        steps, rows, untested = screen_tile(self.of_tile(tile, cut))
        entry["dropped"] = steps.keys[steps.keys < cut].max(initial=KEEP_ALL - 1)
        entry["rows"] = len(rows.get("x", ()))
        return Screened(steps, rows if entry["rows"] else {}, untested)

    def _bundle(self, ledger: np.ndarray, waiting: dict[int, Columns]) -> None:
        """Save the rows that wait, which are given by their tiles' places in the ledger."""
        if not (places := list(waiting)):
            return
        ledger["first"][places], ledger["last"][places] = ledger["number"][[places[0], places[-1]]]
        [key] = bundles_of(ledger[places])
        self.scratch.save(key, Bundle(ledger[places], joined(list(waiting.values()))))
        waiting.clear()


def new_ledger(tiles: np.ndarray, cut: int) -> np.ndarray:
    ledger = np.zeros(len(tiles), ENTRY)
    ledger["number"], ledger["cut"] = np.arange(len(tiles)), cut
    ledger["a"], ledger["b"] = tiles.T
    return ledger


def tiles_of(ledger: np.ndarray) -> np.ndarray:
    return np.column_stack([ledger["a"], ledger["b"]])


def bundles_of(ledger: np.ndarray) -> dict[Key[Bundle], np.ndarray]:
    """The bundles that hold rows of these tiles, each with its entries."""
    ledger = ledger[ledger["rows"] > 0]
    ledger = ledger[np.lexsort((ledger["number"], ledger["first"], ledger["cut"]))]
    starts = np.flatnonzero(
        np.diff(ledger["first"], prepend=-1) | np.diff(ledger["cut"], prepend=0)
    )
    names = ledger[["cut", "first", "last"]][starts].tolist()
    entries = np.split(ledger, starts)[1:]
    return {ROWS.at(*name): some for name, some in zip(names, entries, strict=True)}


def numbered_rows(
    scratch: Scratch, pairs: PairSet, key: Key[Bundle]
) -> Iterator[tuple[Tile, Columns]]:
    """The rows of each tile of a bundle, with x and y as the screen numbers them."""
    bundle, end = scratch.load(key, mapped=True), 0
    for a, b, count in bundle.ledger[["a", "b", "rows"]][bundle.ledger["rows"] > 0].tolist():
        rows = {name: column[end : end + count] for name, column in bundle.columns.items()}
        for side, block in ("x", a), ("y", b):
            rows[side] = rows[side] + np.int32(pairs.edges[block])
        end += count
        yield (a, b), rows
