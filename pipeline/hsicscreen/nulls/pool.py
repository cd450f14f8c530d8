"""The pooled permutation null: histograms of shuffled pairs' scores, by null class."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hsicscreen.nulls.scores import N_BINS
from hsicscreen.nulls.shuffles import joint_seeds
from hsicscreen.nulls.tile import Scores
from hsicscreen.statistic.compiled import compiled

#: A class's pool gives p-values down to this many draws from its top. Its tail takes over there.
TOP_DRAWS = 256

#: A draw, with all that it takes to make it again.
DRAW = np.dtype(
    [
        ("null_class", np.int32),
        ("bin", np.int32),
        ("x", np.int64),
        ("y", np.int64),
        ("seed_x", np.uint64),
        ("seed_y", np.uint64),
    ]
)


@dataclass(frozen=True)
class Counts:
    """A sparse histogram: sorted keys, and how often each occurred."""

    keys: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray) -> "Counts":
        least, most = int(keys.min(initial=0)), int(keys.max(initial=0))
        if most - least > 2 * len(keys):  # Sorting then beats a mostly empty table.
            return cls(*np.unique(keys.astype(np.int32, copy=False), return_counts=True))
        counts = np.zeros(most - least + 1, np.int64)
        _count(keys.astype(np.int32, copy=False), least, counts)
        present = np.flatnonzero(counts)
        return cls((present + least).astype(np.int32), counts[present])

    @classmethod
    def sum(cls, parts: Iterable["Counts"]) -> "Counts":
        parts = [cls.of(np.empty(0, np.int32)), *parts]
        keys = np.concatenate([p.keys for p in parts])
        order = keys.argsort(kind="stable")  # It merges runs that are sorted already.
        keys, counts = keys[order], np.concatenate([p.counts for p in parts])[order]
        starts = np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))
        return cls(keys[starts], np.add.reduceat(counts, starts))

    def from_key(self, least: int) -> "Counts":
        first = self.keys.searchsorted(least)
        return Counts(self.keys[first:], self.counts[first:])

    @property
    def total(self) -> int:
        return int(self.counts.sum())


@dataclass(frozen=True)
class Pool:
    """Draws by class and bin, with the highest of each class in full."""

    draws: Counts
    top: np.ndarray

    @classmethod
    def of(
        cls,
        scores: Scores,
        variables: tuple[np.ndarray, np.ndarray],
        seeds: tuple[np.ndarray, np.ndarray],
    ) -> "Pool":
        """The pool of one shuffled tile, whose sides hold `variables` shuffled by `seeds`."""
        counted = (scores.null_class >= 0) & (variables[0][:, None] != variables[1])
        places = np.flatnonzero(counted)
        keys = score_keys(scores).ravel()[places]
        draws = Counts.of(keys)
        # Sorting only the candidates is much cheaper than sorting all draws.
        classes = draws.keys // N_BINS
        above = draws.counts[::-1].cumsum()[::-1]
        beyond_class = np.append(above, 0)[classes.searchsorted(classes, side="right")]
        wanted = np.zeros(draws.keys.max(initial=0) + 1, bool)
        wanted[draws.keys[above - beyond_class - draws.counts < TOP_DRAWS]] = True
        chosen = wanted[keys]

        x, y = np.divmod(places[chosen], counted.shape[1])
        top = np.empty(len(x), DRAW)
        top["null_class"], top["bin"] = np.divmod(keys[chosen], N_BINS)
        top["x"], top["seed_x"] = variables[0][x], seeds[0][x]
        top["y"], top["seed_y"] = variables[1][y], seeds[1][y]
        return cls(draws, _highest(top))

    @classmethod
    def sum(cls, parts: Iterable["Pool"]) -> "Pool":
        """The same in whatever order the parts come."""
        parts = list(parts)
        top = np.concatenate([np.empty(0, DRAW), *(part.top for part in parts)])
        return cls(Counts.sum(part.draws for part in parts), _highest(top))

    @property
    def classes(self) -> np.ndarray:
        return np.unique(self.top["null_class"])

    def exceedances(self, null_class: int) -> np.ndarray:
        """How many of a class's draws lie in each bin or above it."""
        own = slice(*self.draws.keys.searchsorted([null_class * N_BINS, (null_class + 1) * N_BINS]))
        counts = np.zeros(N_BINS, np.int64)
        counts[self.draws.keys[own] % N_BINS] = self.draws.counts[own]
        return counts[::-1].cumsum()[::-1]


@compiled
def _count(keys: np.ndarray, least: int, counts: np.ndarray) -> None:
    for k in range(len(keys)):
        counts[np.uint64(keys[k] - least)] += 1


def score_keys(scores: Scores) -> np.ndarray:
    """Class and bin in one number."""
    with np.errstate(invalid="ignore"):
        return scores.null_class * np.int32(N_BINS) + scores.winner.score.astype(np.int32)


def draw_seeds(draws: np.ndarray) -> np.ndarray:
    """A seed for each draw, which also puts draws in a random but repeatable order."""
    return joint_seeds(draws["seed_x"], draws["seed_y"])


def _highest(draws: np.ndarray) -> np.ndarray:
    draws = draws[np.lexsort((draw_seeds(draws), -draws["bin"], draws["null_class"]))]
    first = draws["null_class"].searchsorted(draws["null_class"])
    return draws[np.arange(len(draws)) - first < TOP_DRAWS]
