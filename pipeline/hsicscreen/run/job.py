"""A screen as its driver sees it, and the values that its stages hand on through scratch."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from hsicscreen.nulls.calibration import Calibration
from hsicscreen.nulls.pool import Counts
from hsicscreen.nulls.tile import Scoring
from hsicscreen.run.budget import Budget
from hsicscreen.run.pairset import PairSet, Tile
from hsicscreen.settings import Settings
from hsicscreen.statistic.blocks import Block, Factors
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.footprint import Footprint
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.store.scratch import Key, Scratch
from hsicscreen.tables.study import Readable

T = TypeVar("T")


@dataclass(frozen=True)
class Described:
    """What the driver needs to know of the blocks."""

    #: (variables, depths): the features that the test uses.
    depths: np.ndarray
    bandwidth: np.ndarray
    n_uncommon: np.ndarray
    #: Of the largest block.
    block_bytes: int


#: One column, of the screened variables' names.
NAMES = Key[pa.Table]("names")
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
    n_samples: int
    footprint: Footprint
    #: The pairs that the null must serve. A trial screens fewer.
    n_tests: int

    @property
    def is_pooled(self) -> bool:
        return self.settings.null == "pooled"

    def budget(self) -> Budget:
        """Once the variables have their features."""
        depths = self.scratch.load(DESCRIBED).depths
        return Budget(self.settings, self.n_samples, self.n_tests, self.recipe, depths)

    def prepare(self, design: Design, names: list[str]) -> None:
        """Save what the first stages start from."""
        self.scratch.save(DESIGN, design)
        self.scratch.save(
            SCORING, Scoring(design.strata, self.recipe.views, self.settings.min_samples)
        )
        self.scratch.save(NAMES, pa.table({"name": pa.array(names, pa.string())}))


def load_sides(scratch: Scratch, key: Key[T], tile: Tile) -> list[T]:
    """What is kept of a tile's two blocks, which on the diagonal is one object."""
    blocks = {block: scratch.load(key.at(block), mapped=True) for block in set(tile)}
    return [blocks[block] for block in tile]
