"""Seeded shuffles within strata, and the random numbers that compiled loops draw."""

from dataclasses import replace

import numpy as np

from hsicscreen.statistic.blocks import Block
from hsicscreen.statistic.compiled import compiled, inner
from hsicscreen.statistic.strata import Strata


def seeds_for(count: int, *identity: int) -> np.ndarray:
    """Seeds that follow from the run's seed and a task's identity, and from nothing else."""
    return np.random.SeedSequence(identity).generate_state(count, np.uint64)


def joint_seeds(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A seed for each pair, from those of its variables."""
    return np.multiply(first | np.uint64(1), second | np.uint64(1))


@inner
def next_bits(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The next state and 64 random bits, by SplitMix64 (Steele, Lea and Flood, 2014)."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, bits ^ (bits >> np.uint64(31))


@inner
def below(bits: np.uint64, limit: int) -> np.uint64:
    """An integer under `limit`, from the top 38 of 64 random bits."""
    return ((bits >> np.uint64(26)) * np.uint64(limit)) >> np.uint64(38)


@compiled
def permute(values: np.ndarray, bounds: np.ndarray, seed: np.uint64) -> None:
    """Shuffle in place within each stratum, by Fisher-Yates."""
    for stratum in range(len(bounds) - 1):
        part = values[bounds[stratum] : bounds[stratum + 1]]
        for i in range(1, len(part)):
            seed, bits = next_bits(seed)
            place = below(bits, i + 1)
            part[i], part[place] = part[place], part[i]


def shuffled(block: Block, seeds: np.ndarray, strata: Strata) -> Block:
    """Give each variable its own permutation of the samples where it is observed.

    All scales of a variable get the same one. Only what the test reads is shuffled.
    """
    scales = []
    for scale in block.scales:
        rows = scale.rows.copy()
        _shuffle(rows, seeds, strata.bounds, np.empty(rows.shape[1], np.uint32))
        scales.append(replace(scale, rows=rows))
    return replace(block, scales=tuple(scales))


@compiled
def _shuffle(rows: np.ndarray, seeds: np.ndarray, bounds: np.ndarray, seen: np.ndarray) -> None:
    own_bounds = np.empty(len(bounds), np.int64)
    for variable in range(len(rows)):
        line = rows[variable]
        count = own_bounds[0] = 0
        for stratum in range(len(bounds) - 1):
            for i in range(bounds[stratum], bounds[stratum + 1]):
                seen[np.uint64(count)] = value = line[np.uint64(i)]
                count += value != 0
            own_bounds[stratum + 1] = count
        permute(seen, own_bounds, seeds[variable])
        count = 0
        for i in range(len(line)):
            if line[i] != 0:
                line[i] = seen[np.uint64(count)]
                count += 1
