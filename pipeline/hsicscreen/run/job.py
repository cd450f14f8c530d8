"""A screen as its driver sees it, and the values that its stages hand on through scratch."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from hsicscreen.nulls.calibration import Calibration
from hsicscreen.nulls.pool import Counts
from hsicscreen.nulls.tile import Scoring
from hsicscreen.run.budget import Budget
from hsicscreen.run.genome import Genome
from hsicscreen.run.pairset import PairSet, Tile
from hsicscreen.settings import Settings
from hsicscreen.statistic.blocks import Block, Factors
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.footprint import Footprint
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.relations import Relations
from hsicscreen.store.scratch import Key, Scratch
from hsicscreen.tables.sets.stored import StoredSets
from hsicscreen.tables.study import Readable

T = TypeVar("T")

#: Values that are read at a time.
VALUES_READ = 2**21
#: A test between subjects needs this many. --min-samples counts their samples.
_LEAST_SUBJECTS = 4
#: A block's factors are found anew in each of up to this many tiles.
_FEW_TILES = 2


@dataclass(frozen=True)
class Described:
    """What the driver needs to know of the blocks."""

    #: (variables, depths): the features that the test uses.
    depths: np.ndarray
    bandwidth: np.ndarray
    n_uncommon: np.ndarray
    #: See `nulls.leads`.
    profile: np.ndarray
    #: Of the largest block.
    block_bytes: int


#: One column, of the screened variables' names.
NAMES = Key[pa.Table]("names")
#: Designs go by their numbers, and blocks and their factors by block and design.
DESIGN, SCORING = Key[Design]("design"), Key[Scoring]("scoring")
BLOCK, DESCRIBED = Key[Block]("block"), Key[Described]("described")
#: A block's factors and their bytes, if they are worth finding for all its variables ahead.
FACTORS, FACTOR_BYTES = Key[Factors]("factors"), Key[int]("factored")
#: The pilot's scores, by null class and bin.
PILOT = Key[Counts]("pilot")
CALIBRATION = Key[Calibration]("calibration")


@dataclass(frozen=True)
class Job:
    """What there is to do. Stages read it, and give each task only the parts that it needs."""

    scratch: Scratch
    settings: Settings
    pairs: PairSet
    recipe: Recipe
    values: Readable
    categorical: np.ndarray
    sets: StoredSets | None
    #: See `Block.windows`.
    windows: np.ndarray
    n_samples: int
    footprint: Footprint
    #: The pairs that the null must serve. A trial screens fewer.
    n_tests: int
    #: The design that all chromosomes start from.
    design: Design
    relations: Relations
    #: Under --missingness, a number that each indicator shares with its variable. They are no pair.
    origins: np.ndarray | None
    genome: Genome

    @property
    def relates(self) -> bool:
        """Whether a stage makes its designs."""
        return self.relations.has_kinship or bool(self.pairs.designs)

    @property
    def is_pooled(self) -> bool:
        return self.settings.null == "pooled"

    @property
    def has_leads(self) -> bool:
        return self.settings.cis is not None and self.pairs.left_blocks is not None

    @property
    def blocks_worth_factoring(self) -> list[int]:
        """Under --cis most blocks are in a tile or two, and their factors are not worth keeping."""
        if self.sets or not self.pairs.near:
            return list(self.pairs.blocks)
        return np.flatnonzero(self.pairs.tiles_of_blocks() > _FEW_TILES).tolist()

    @property
    def n_pairs(self) -> int:
        """Those of `pairs`, less each variable with its own indicator."""
        if self.origins is None:
            return self.pairs.n_pairs
        if not self.pairs.left_blocks:
            return self.pairs.n_pairs - (len(self.origins) - len(np.unique(self.origins)))
        left, right = np.split(self.origins, self.pairs.shape[:1])
        return self.pairs.n_pairs - len(np.intersect1d(left, right))

    def sets_of(self, block: int) -> StoredSets | None:
        """A block's sets, if it is one of sets."""
        span = self.pairs.span(block)
        if self.sets and self.sets.widths[span.start]:
            return self.sets.of(slice(span.start, span.stop))
        return None

    def budget(self) -> Budget:
        """Once the variables have their features."""
        depths = self.scratch.load(DESCRIBED).depths
        return Budget(self.settings, self.n_samples, self.n_tests, self.recipe, depths)

    def prepare(self, names: list[str]) -> None:
        """Save what the first stages start from."""
        if not self.relates:
            self.scratch.save(DESIGN.at(0), self.design)
        least = _LEAST_SUBJECTS if self.recipe.has_subjects else self.settings.min_samples
        self.scratch.save(SCORING, Scoring(self.design.units, self.recipe.views, least))
        self.scratch.save(NAMES, pa.table({"name": pa.array(names, pa.string())}))


def load_sides(scratch: Scratch, key: Key[T], tile: Tile, design: int) -> list[T]:
    """What is kept of a tile's two blocks, which on the diagonal is one object."""
    blocks = {block: scratch.load(key.at(block, design), mapped=True) for block in set(tile)}
    return [blocks[block] for block in tile]
