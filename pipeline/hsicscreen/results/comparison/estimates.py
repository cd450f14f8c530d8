"""What one screen says of some pairs, those that it cut included, and how much that is worth."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from hsicscreen.results.comparison.joining import Shared
from hsicscreen.results.nonlinear import freedom_of
from hsicscreen.results.scan import Filter, chunks_of
from hsicscreen.results.stored import StoredScreen
from hsicscreen.statistic.recipe import MOST_TESTED_RANK
from hsicscreen.statistic.views import DEGREES
from hsicscreen.tables.annotation_columns import PLACE

#: A variable of two values with shares p and q has an HSIC with itself of (this × pq)².
_GAUSSIAN_CONTRAST, _FULL_CONTRAST = 2 * (1 - np.exp(-1)), 2.0
#: Removing a series' past or a family's likeness leaves samples uncorrelated, not independent.
#: How strongly series depend on each other may also come and go in spells.
_RELATIVE_WORTH, _SERIAL_WORTH = 0.25, 0.1
#: A dependence may differ from subject to subject, and subjects weigh unequally.
_SUBJECT_WORTH = 0.5
#: By scale: the most entries of a view, and the log of its weight.
_ENTRIES, _LOG_WEIGHTS = np.array([1, 4, 16]), np.log([0.9, 0.1 / 6, 0.1 / 6])
#: Halvings of the range of √nhsic, in the search for what --top-k cut off.
_HALVINGS = 9


def independent_share(screen: StoredScreen) -> float:
    """The least that a screen's samples are taken to be worth, each, in independent ones."""
    sampling = screen.manifest.sampling
    share = _SERIAL_WORTH if sampling.time else _RELATIVE_WORTH if sampling.kinship else 1
    if sampling.subject:
        return min(share, _SUBJECT_WORTH * sampling.n_subjects / screen.manifest.n_samples)
    return share


@dataclass(frozen=True)
class Estimates:
    """What one screen says of some pairs. NaN stands for whatever it does not."""

    is_stored: np.ndarray
    #: The samples that a pair shares, and the independent ones that they are worth.
    n: np.ndarray
    worth: np.ndarray
    #: About 1/p - 4, where each variable is off its commonest value in a share p of them.
    rarity: np.ndarray
    #: Without its sign, unless both screens name the same two categories.
    spearman: np.ndarray
    #: For a pair that was cut, the most that nhsic can be, and the least that p can.
    nhsic: np.ndarray
    log_p: np.ndarray
    z: np.ndarray
    #: Those of the winning view.
    entries: np.ndarray
    log_weight: np.ndarray
    #: n times the most nhsic that independence gives on average.
    bias: np.ndarray
    #: Of x and of y.
    log_bandwidths: np.ndarray
    screen: "Sampled"


class Sampled:
    """A screen's side of a comparison."""

    def __init__(self, stored: StoredScreen, shared: Shared) -> None:
        self.stored, self._settings = stored, (settings := stored.manifest.settings)
        self._numbers = pd.Index(stored.kept["name"], dtype=object).get_indexer(shared.names)
        kept = stored.kept.take(self._numbers)
        observed = kept["n"].to_numpy(float)
        self._coverage = observed / stored.manifest.n_samples
        # Under --cis, a pair is absent too if one of its variables has moved.
        places = kept.reindex(columns=PLACE if settings.get("cis") is not None else ["kind"])
        self._places = pd.util.hash_pandas_object(places, index=False).to_numpy()
        self._is_categorical = (kept["kind"] == "categorical").to_numpy(bool)
        self._signs, self._labels = _orientation(kept)
        is_usual = settings["kernel"] != "laplace" and not settings["bandwidth"]
        self._contrast = np.where(
            is_usual & ~self._is_categorical, _GAUSSIAN_CONTRAST, _FULL_CONTRAST
        )
        self._rank = _most_rank(stored)[self._numbers]
        is_unordered = self._is_categorical | (kept["kind"] == "set").to_numpy(bool)
        self._categories = np.where(is_unordered, kept["rank"].to_numpy(float).clip(1), 1)
        bandwidth = kept["bandwidth"].to_numpy(float) / (observed if settings["ranks"] else 1)
        self._log_bandwidth = np.log(bandwidth, where=bandwidth > 0, out=np.zeros(len(kept)))

    @property
    def least_log_p(self) -> float:
        """Below this, a p-value is extrapolated or has run out of resamples, and bounds nothing."""
        if self._settings["null"] != "pooled":
            return np.log(10 / self._settings["resamples"])
        return np.log(
            min(1e-6, 0.1 * self._settings["alpha"] / max(1, self.stored.manifest.n_tests))
        )

    def at(
        self, x: np.ndarray, y: np.ndarray, rows: np.ndarray, other: Self, others: np.ndarray
    ) -> Estimates:
        """The `other` screen's rows stand in for the marginals and the overlap of a cut pair."""
        is_stored, manifest = rows["key"] >= 0, self.stored.manifest
        is_in_place = (self._places[[x, y]] == other._places[[x, y]]).all(axis=0)
        is_cut = ~is_stored & self._would_test(x, y) & is_in_place
        some = np.where(is_stored, rows, others)
        lost = (other._coverage[[x, y]] - self._coverage[[x, y]]).clip(0).sum(axis=0)
        overlap = (others["n"] / other.stored.manifest.n_samples - lost) * manifest.n_samples
        n = np.where(is_stored, rows["n"], np.where(is_cut, overlap, np.nan))
        worth = np.fmin(freedom_of(self.stored, n), n * independent_share(self.stored)) - 1
        with np.errstate(divide="ignore", invalid="ignore"):
            product = some["hsic"].astype(float) / some["nhsic"]  # √(HSIC(x, x) · HSIC(y, y))
            rarity = np.sqrt(self._contrast[x] * self._contrast[y] / product) - 4
            bias = np.fmin(1 / product, np.sqrt(self._rank[x] * self._rank[y]))
        nhsic = rows["nhsic"].astype(float)
        if self._settings["top_k"]:
            # A cut by r2 bounds no nhsic.
            most = 1 if manifest.ranks_by_r2 else np.minimum(self._bars[x], self._bars[y])
            nhsic = np.where(is_cut, most, nhsic)
        signs = self._signs[x] * self._signs[y]
        is_unsigned = (signs == 0) | ~(self._labels[[x, y]] == other._labels[[x, y]]).all(axis=0)
        scale = np.nan_to_num(some["scale"]).astype(int)
        return Estimates(
            is_stored=is_stored,
            n=n,
            worth=np.where(worth > 0, worth, np.nan),
            rarity=np.fmin(rarity.clip(0), n),
            spearman=np.where(is_unsigned, np.abs(rows["spearman"]), signs * rows["spearman"]),
            nhsic=nhsic,
            log_p=np.where(is_cut, self._cut_log_p, rows["log_p"]),
            z=rows["z"],
            entries=_ENTRIES[scale] * self._categories[x] * self._categories[y],
            log_weight=_LOG_WEIGHTS[scale] * manifest.has_views,
            bias=bias,
            log_bandwidths=self._log_bandwidth[[x, y]],
            screen=self,
        )

    def _would_test(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if (n_left := self.stored.manifest.n_left) is None:
            return np.ones(len(x), bool)
        return (self._numbers[x] < n_left) != (self._numbers[y] < n_left)

    @cached_property
    def _cut_log_p(self) -> float:
        """The smallest p-value that --max-q dropped."""
        if self._settings["max_q"] is None:
            return np.nan
        counts = self.stored.frame("pvalue_counts.parquet")
        dropped = counts["pvalue"][counts["qvalue"] > self._settings["max_q"]]
        return np.log(dropped.to_numpy().min(initial=1))

    @cached_property
    def _bars(self) -> np.ndarray:
        """At least the K-th largest nhsic of each variable, found by counting its rows above."""
        every = Shared(pd.Index(self.stored.kept["name"], dtype=object), 0)
        roots = np.ones(count := len(every.names))
        for step in 0.5 ** np.arange(1, _HALVINGS + 1):
            above = np.zeros(count)
            for chunk in chunks_of(self.stored, Filter()):
                rows = chunk.read(["x", "y", "nhsic"])
                for side in np.divmod(every.keys(rows), count):
                    is_above = np.asarray(rows["nhsic"]) > (roots[side] - step) ** 2
                    np.add.at(above, side[is_above], 1)
            roots[above < self._settings["top_k"]] -= step
        return np.fmax(roots**2, self._most_by_chance())[self._numbers]

    def _most_by_chance(self) -> np.ndarray:
        """The most nhsic of each variable's pairs that outranked others, and fell to --max-q.

        On a small overlap or a few uncommon samples, that may be anything.
        """
        kept, rank = self.stored.kept, _most_rank(self.stored)
        overlap = kept["n"] + kept["n"].min() - self.stored.manifest.n_samples
        n = np.minimum(overlap, kept.get("n_uncommon", overlap)).to_numpy(float).clip(1)
        worth = np.minimum(freedom_of(self.stored, n), n * independent_share(self.stored))
        return ((np.sqrt(rank * rank.max()) - 2 * self._cut_log_p) / worth).clip(0, 1)


def _most_rank(screen: StoredScreen) -> np.ndarray:
    """How many features of equal weight each variable's kernel may be worth."""
    rank = screen.kept["rank"].to_numpy(float).clip(1)
    most = np.inf if screen.manifest.settings["bandwidth"] else DEGREES[-1]
    rank = np.where((screen.kept["kind"] == "categorical") | (rank == 1), rank, most)
    return np.where((rank < MOST_TESTED_RANK) & (screen.kept["kind"] != "set"), rank, np.inf)


def _orientation(kept: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Two categories are numbered as they first appear, which differs from table to table.

    Returns the sign that puts them in the order of their labels, and a hash of those labels.
    """
    labels = (
        kept.reindex(columns=["category_0", "category_1"])
        .astype("string")
        .to_numpy(object, na_value="")
    )
    signs = np.where(labels[:, 0] > labels[:, 1], -1, 1)
    signs[(kept["kind"] == "categorical").to_numpy(bool) & (labels[:, 0] == "")] = 0
    return signs, pd.util.hash_array(labels.min(axis=1) + "\n" + labels.max(axis=1))
