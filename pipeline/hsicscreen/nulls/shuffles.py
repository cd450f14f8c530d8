"""Every move that the nulls make among exchangeable samples, and the seeds that drive them."""

from dataclasses import replace

import numpy as np

from hsicscreen.statistic.bits import below, next_bits
from hsicscreen.statistic.blocks import Features
from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.strata import Strata


def seeds_for(count: int, *identity: int) -> np.ndarray:
    """Seeds that follow from the run's seed and a task's identity, and from nothing else."""
    return np.random.SeedSequence(identity).generate_state(count, np.uint64)


def joint_seeds(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A seed for each pair, from those of its variables."""
    return np.multiply(first | np.uint64(1), second | np.uint64(1))


@compiled
def permute(values: np.ndarray, bounds: np.ndarray, seed: np.uint64) -> None:
    """Shuffle in place within each stratum, by Fisher-Yates."""
    for stratum in range(len(bounds) - 1):
        part = values[bounds[stratum] : bounds[stratum + 1]]
        for i in range(1, len(part)):
            seed, bits = next_bits(seed)
            place = below(bits, i + 1)
            part[i], part[place] = part[place], part[i]


def shuffled(features: Features, seeds: np.ndarray, strata: Strata) -> Features:
    """Give each variable its own permutation of the samples where it is observed."""
    return replace(features, rows=shuffled_rows(features.rows, seeds, strata))


def shuffled_rows(rows: np.ndarray, seeds: np.ndarray, strata: Strata) -> np.ndarray:
    """The same for the rows of tables that samples take, of which 0 stays where it is."""
    rows = rows.copy()
    _shuffle(rows, seeds, strata.bounds, np.empty(rows.shape[1], np.uint32))
    return rows


def bootstrapped(centred: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Copies of x's features, each of which, times an untouched G, is F'G of one resample.

    The bootstrap draws samples of x and of y independently. Adding each drawn sample of x, centred
    anew, onto the drawn sample of y that it meets leaves y itself as it is.
    """
    copies = np.zeros((len(seeds), *centred.shape), np.float32)
    _bootstrap(centred, seeds, copies)
    return copies


def swap_partners(strata: Strata, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The samples that each of these may swap with: the first of them, and how many they are."""
    stratum = strata.bounds.searchsorted(samples, side="right") - 1
    return strata.bounds[stratum], strata.sizes[stratum]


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


@compiled
def _bootstrap(x: np.ndarray, seeds: np.ndarray, copies: np.ndarray) -> None:
    n = x.shape[1]
    from_x, onto_y = np.empty(n, np.uint32), np.empty(n, np.uint32)
    for draw in range(len(seeds)):
        state = seeds[draw]
        for i in range(n):
            state, bits = next_bits(state)
            from_x[i] = below(bits, n)
            state, bits = next_bits(state)
            onto_y[i] = below(bits, n)
        for a in range(len(x)):
            feature, copy, mean = x[a], copies[draw, a], 0.0
            for i in range(n):
                mean += feature[from_x[i]] / n
            for i in range(n):
                copy[onto_y[i]] += feature[from_x[i]] - mean
