"""The random numbers that compiled loops draw."""

import numpy as np

from hsicscreen.statistic.compiled import inner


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
