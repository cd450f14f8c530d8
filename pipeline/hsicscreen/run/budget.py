"""All that decides a screen's p-values: its blocks, draws, tails and seeds.

Sizes are counted in *effort*, a fixed tariff whose unit is near a second of one core. The tariff
and every constant here are statistical policy: a change to one changes rows, so none follows the
speed of the code or of a machine. What only schedules work is in `tasks.py`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from hsicscreen.nulls.adjust import inflation
from hsicscreen.nulls.calibration import splice
from hsicscreen.nulls.classes import QUIET, kind_of
from hsicscreen.nulls.leads import DECOYS
from hsicscreen.nulls.pool import TOP_DRAWS, Counts, Pool
from hsicscreen.nulls.pvalues import OwnTails
from hsicscreen.nulls.resampling import expected_draws
from hsicscreen.nulls.scores import N_BINS
from hsicscreen.nulls.shuffles import seeds_for
from hsicscreen.nulls.splitting import Reach, expected_swaps
from hsicscreen.nulls.standin import AMPLE_RANK, TALL_SAMPLES
from hsicscreen.run.pairset import PairSet, Tile
from hsicscreen.settings import Settings
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.sets.roots import highest_rank
from hsicscreen.statistic.views import DEGREES

#: The first number of every seed after the run's own, so that no two stages share one.
_SHARD_SEEDS, _TAIL_SEEDS, _TILE_SEEDS, _ORDER_SEEDS, _DECOY_SEEDS = range(5)

#: The tariff: a multiply-add in float32 and in integers, scoring a pair, a value that is given
#: features, is shuffled or is passed over, and a swap with each of its entries.
_MULTIPLY_ADD, _INTEGER_MULTIPLY_ADD, _SCORE = 2.2e-11, 3e-12, 4e-8
_VALUE, _SHUFFLED_VALUE, _PASSED_VALUE = 5e-7, 1.2e-8, 3e-9
_SWAP, _SWAPPED_ENTRY = 2e-8, 3e-10
#: Gaps multiply the effort of a pair by this.
_WITH_GAPS = 2.5
#: The features that a single kernel's test gives a smooth variable.
_TYPICAL_RANK = 6

#: Seeds hang on the blocks. These cap a tile's effort, and a block's variables and values.
_TILE_EFFORT = 1.5
_MOST_VARIABLES, _MOST_VARIABLES_COSTLY = 1536, 1024
_MOST_VALUES, _MOST_VALUES_COSTLY = 2**23, 2**22
_EFFICIENT_SIDE, _TALL_ALLOWANCE = 16, 4
#: These cap a block's sets, and the entries of their factors.
_MOST_SETS, _MOST_SET_ENTRIES = 768, 2**25
#: Forming Gram matrices pays only against at least this many partners.
_LEAST_GRAM_VARIABLES = 128
#: A job of this much effort is cut into at least this many blocks, so that cores share it.
_WORTH_SHARING, _LEAST_BLOCKS = 0.2, 4

#: The pool has two draws for each pair up to this size, and then one for every 50 pairs.
_AMPLE_DRAWS, _PAIRS_PER_DRAW = 4_000_000, 50
#: Past this effort, it has one for every 4 pairs instead of two for each.
_AMPLE_EFFORT, _PAIRS_PER_DEAR_DRAW = 0.5, 4
#: Small jobs get what this effort buys, within these bounds.
_SMALL_POOL_EFFORT, _LEAST_DRAWS, _MOST_SMALL_DRAWS = 0.04, 8_000, 400_000
#: Caps on the variables and the values of a shard's side.
_MOST_SIDE, _MOST_SIDE_VALUES = 512, 2**23
#: The pilot scores every pair if there are this few or it takes this little. Else it samples.
_WHOLE_PILOT_PAIRS, _WHOLE_PILOT_EFFORT = 100_000, 1.0
_PILOT_PAIRS, _PAIRS_PER_PILOT_PAIR = 1_000_000, 500
#: The pilot's scores may differ from the final ones by this many bins, through rounding.
_PILOT_MARGIN = 2

#: A class's tail is the mean over this many pairs: more where this share of the job pays for them.
_LEAST_TAIL_PAIRS, _MOST_TAIL_PAIRS, _TAIL_SHARE = 16, 96, 0.06
#: Pairs share a seed in pieces of up to this many, and this effort.
_PIECE_PAIRS, _PIECE_EFFORT = 8, 1.0
#: A tail goes on past what BH needs, down to this p-value, while it takes this few swaps.
_WISHED_P, _SPARE_SWAPS = 1e-9, 100_000
#: A tall table's pair that follows its own tail takes this effort, and all tails of a class take
#: this much. With gaps there are about this many classes.
_OWN_TAIL_EFFORT, _CLASS_EFFORT, _CLASSES_WITH_GAPS = 0.008, 0.15, 30
#: Lumpy pairs that a screen checks against their own permutations: this many, or this share.
_CHECKS, _CHECKS_PER_PAIR = 2000, 1e-5


@dataclass(frozen=True)
class Shard:
    """A sample of a tile's variables, with repeats if it needs more than the blocks hold."""

    seed: int
    tile: Tile
    repeat: int
    shape: tuple[int, int]

    @classmethod
    def of(cls, seed: int, row: np.ndarray) -> "Shard":
        """From a row of `Budget.pool_shards` or `Budget.pilot_shards`."""
        a, b, repeat, height, width = row.tolist()
        return cls(seed, (a, b), repeat, (height, width))

    @property
    def identity(self) -> tuple[int, ...]:
        return self.seed, _SHARD_SEEDS, *self.tile, self.repeat

    def places(self, side: int, size: int) -> np.ndarray:
        """Its variables among those of one of its blocks.

        The shards of a block's tiles take successive runs of one random order, so every
        variable, however unusual, is in the pool.
        """
        block, other, count = self.tile[side], self.tile[1 - side], self.shape[side]
        order = np.random.default_rng([self.seed, _ORDER_SEEDS, block]).permutation(size)
        turn = other + self.repeat + side * (block == other)
        return order[(turn * count + np.arange(count)) % size]


@dataclass(frozen=True)
class TailPiece:
    """Some of the pairs whose tails one class averages."""

    null_class: int
    draws: np.ndarray
    identity: tuple[int, ...]
    reach: Reach
    effort: float


@dataclass(frozen=True)
class Checking:
    """What tiles spend on pairs' own tails."""

    seed: int
    least_p: float
    checks_per_pair: float

    def own_tails(self, tile: Tile, tile_pairs: int) -> OwnTails:
        checks = math.ceil(tile_pairs * self.checks_per_pair)
        return OwnTails(self.least_p, checks, (self.seed, _TILE_SEEDS, *tile))


@dataclass(frozen=True)
class Budget:
    """What a screen spends on its null."""

    settings: Settings
    n_samples: int
    n_pairs: int
    recipe: Recipe
    #: (variables, depths): the features that the test uses.
    depths: np.ndarray

    @cached_property
    def pair_effort(self) -> float:
        return _pair_effort(self.n_samples, self.depths.mean(axis=0), self.recipe)

    @cached_property
    def least_p(self) -> float:
        """The smallest p-value that is measured: a tenth of what a lone discovery needs."""
        settings = self.settings
        return 0.1 * settings.alpha / self.n_pairs / inflation(self.n_pairs, settings.adjust)

    @property
    def has_windows(self) -> bool:
        """Windows are tested against decoys too, which may score anywhere in the null."""
        return self.settings.cis is not None

    @property
    def draws(self) -> int:
        """0 where few pairs of many samples are sooner served by a tail of their own each."""
        n, pairs, effort = self.n_samples, self.n_pairs, self.pair_effort
        small = np.clip(_SMALL_POOL_EFFORT / effort, _LEAST_DRAWS, _MOST_SMALL_DRAWS)
        ample = np.clip(_AMPLE_EFFORT / effort, pairs / _PAIRS_PER_DEAR_DRAW, 2 * pairs)
        draws = int(max(small, min(ample, _AMPLE_DRAWS), pairs / _PAIRS_PER_DRAW))
        pooling = draws * (effort + 2 * n * _SHUFFLED_VALUE / widest_shard(n)) + _CLASS_EFFORT
        if self.recipe.least_observed < 1:
            pooling = 2 * pooling + _CLASSES_WITH_GAPS * _CLASS_EFFORT
        is_tall = n > TALL_SAMPLES and not self.has_windows
        return 0 if is_tall and pairs * (_OWN_TAIL_EFFORT + n * _PASSED_VALUE) < pooling else draws

    @property
    def pilot_pairs(self) -> int:
        """Real pairs that are scored ahead, to see how deep the tails and the kept rows go."""
        pairs = self.n_pairs
        needs_cut = self.settings.max_q is not None and self.settings.top_k is None
        if not self.draws or (self.has_windows and not needs_cut):
            return 0
        if pairs <= _WHOLE_PILOT_PAIRS or pairs * self.pair_effort <= _WHOLE_PILOT_EFFORT:
            return pairs
        if not needs_cut:
            return 0
        return min(max(_PILOT_PAIRS, pairs // _PAIRS_PER_PILOT_PAIR), pairs // 4)

    def pool_shards(self, pairs: PairSet) -> np.ndarray:
        """A row for each `Shard`. Every tile gives draws in proportion to its pairs."""
        tiles = pairs.tiles()[: None if self.draws else 0]
        sizes, partners = pairs.sizes(tiles).T, pairs.tiles_of_blocks()[tiles].T
        draws = self.draws * (pairs.pairs_in(tiles) / pairs.n_pairs)
        own = tiles[:, 0] == tiles[:, 1]  # A variable against its own copy is no draw.
        draws[own] *= sizes[0, own] / (sizes[0, own] - 1)
        repeats = np.ceil(draws / widest_shard(self.n_samples) ** 2).astype(int)
        covering = [np.ceil(s / (p * repeats)) for s, p in zip(sizes, partners, strict=True)]
        height = np.maximum(covering[0], np.ceil(np.sqrt(draws / repeats)))
        width = np.maximum(covering[1], np.ceil(draws / repeats / height))
        shards = np.column_stack([tiles, repeats - repeats.cumsum(), height, width]).astype(int)
        shards = shards.repeat(repeats, axis=0)
        shards[:, 2] += np.arange(len(shards))
        return shards

    def pilot_shards(self, pairs: PairSet) -> np.ndarray:
        part = math.sqrt(min(1, self.pilot_pairs / pairs.n_pairs))
        tiles = pairs.tiles()[: None if part else 0]
        shapes = np.ceil(pairs.sizes(tiles) * part)
        return np.column_stack([tiles, np.zeros(len(tiles)), shapes]).astype(int)

    def tail_pieces(self, pool: Pool, pilot: Counts) -> Iterator[TailPiece]:
        allowance = _TAIL_SHARE * self.n_pairs * self.pair_effort
        for null_class, last_bin in self._last_bins(pool, pilot).items():
            start, pvalue, draws = splice(pool, null_class)
            least_p = min(self.least_p / pvalue, 0.1)
            depths = self.depths[np.concatenate([draws["x"], draws["y"]])].clip(max=AMPLE_RANK)
            swap = _SWAP + _SWAPPED_ENTRY * self.recipe.views.entries(depths.mean(axis=0))
            effort = swap * expected_swaps(self.n_samples, least_p)
            share = pool.exceedances(null_class)[0] / pool.draws.total
            count = int(np.clip(allowance * share / effort, _LEAST_TAIL_PAIRS, _MOST_TAIL_PAIRS))
            reach = Reach(start, least_p, last_bin, _WISHED_P / pvalue, _SPARE_SWAPS)
            draws = np.resize(draws, count)
            size = int(np.clip(_PIECE_EFFORT / effort, 1, _PIECE_PAIRS))
            for first in range(0, count, size):
                some = draws[first : first + size]
                identity = self.settings.seed, _TAIL_SEEDS, null_class, first
                yield TailPiece(null_class, some, identity, reach, len(some) * effort)

    @property
    def checking(self) -> Checking:
        checks_per_pair = max(_CHECKS / self.n_pairs, _CHECKS_PER_PAIR)
        return Checking(self.settings.seed, self.least_p, checks_per_pair)

    def decoy_seeds(self, profile: int) -> np.ndarray:
        """One for each decoy of a profile."""
        return seeds_for(DECOYS, self.settings.seed, _DECOY_SEEDS, profile)

    def _last_bins(self, pool: Pool, pilot: Counts) -> dict[int, int]:
        """The classes that need a tail. Where the pilot saw every pair, only as far as any does."""
        classes = pool.classes[kind_of(pool.classes) != QUIET].tolist()
        if self.pilot_pairs < self.n_pairs or self.has_windows:
            return dict.fromkeys(classes, N_BINS - 1)
        highest = dict(zip(*np.divmod(pilot.keys, N_BINS), strict=True))
        return {
            null_class: min(int(highest[null_class]) + _PILOT_MARGIN, N_BINS - 1)
            for null_class in classes
            if null_class in highest
            and pool.exceedances(null_class)[highest[null_class]] < TOP_DRAWS // 2
        }


def cut_into_blocks(
    n: int,
    sides: list[int],
    recipe: Recipe,
    settings: Settings,
    design: np.ndarray | None = None,
    widths: np.ndarray | None = None,
) -> PairSet:
    """The pairs of n samples, given the variables on the one side or on each of two.

    The variables of a block have the same `design`. Sets, which have `widths`, have blocks of their
    own.
    """
    effort = typical_effort(n, recipe, settings)
    has_gaps = recipe.least_observed < 1
    costly = has_gaps or recipe.exact or recipe.adjusts
    size = min(
        math.sqrt(_TILE_EFFORT / effort),
        _MOST_VARIABLES_COSTLY if costly else _MOST_VARIABLES,
        _most_variables(n, _MOST_VALUES_COSTLY if costly else _MOST_VALUES),
    )
    if recipe.exact or recipe.kernel.family.is_rough:
        through_grams = n * n / 8 * _MULTIPLY_ADD + _SCORE
        size = min(size, max(math.sqrt(_TILE_EFFORT / through_grams), _LEAST_GRAM_VARIABLES))
    if sum(sides) * (sum(sides) / 2 * effort + n * _VALUE) > _WORTH_SHARING:
        size = min(size, math.ceil(sum(sides) / _LEAST_BLOCKS))

    design = np.zeros(sum(sides), int) if design is None else design
    is_set = np.zeros(sum(sides), bool) if widths is None else widths > 0
    of_sets = size if widths is None else min(size, sets_in_a_block(n, widths, recipe))
    changes = np.flatnonzero(np.diff(2 * design + is_set)) + 1
    edges, ends = [0], {*np.cumsum(sides).tolist(), *changes.tolist()}
    for first, end in pairwise([0, *sorted(ends)]):
        count = math.ceil((end - first) / max(int(of_sets if is_set[first] else size), 1))
        edges += [first + (end - first) * k // count for k in range(1, count + 1)]
    designs = tuple(design[edges[:-1]].tolist()) if design.any() else ()
    return PairSet(tuple(edges), edges.index(sides[0]) if sides[1:] else None, designs)


def sets_in_a_block(n: int, widths: np.ndarray, recipe: Recipe) -> int:
    entries = n * highest_rank(n, int(widths.max()), recipe)
    return max(1, min(_MOST_SETS, _MOST_SET_ENTRIES // entries))


def typical_effort(n: int, recipe: Recipe, settings: Settings) -> float:
    """Of testing a pair of smooth variables."""
    effort = _pair_effort(n, np.array(DEGREES if recipe.multiscale else [_TYPICAL_RANK]), recipe)
    if settings.null != "pooled":
        effort *= expected_draws(settings.resamples, settings.early_stop)
    return effort


def widest_shard(n: int) -> int:
    return max(1, int(min(_MOST_SIDE, _most_variables(n, _MOST_SIDE_VALUES))))


def _pair_effort(n: int, depths: np.ndarray, recipe: Recipe) -> float:
    multiply_add = _INTEGER_MULTIPLY_ADD if recipe.multiscale else _MULTIPLY_ADD
    effort = n * recipe.views.entries(depths) * multiply_add + _SCORE
    return effort * (_WITH_GAPS if recipe.least_observed < 1 else 1)


def _most_variables(n: int, values: int) -> float:
    """How many variables make up these values. Tall tables get more, or products would be thin."""
    return max(values / n, min(_EFFICIENT_SIDE, _TALL_ALLOWANCE * values / n))
