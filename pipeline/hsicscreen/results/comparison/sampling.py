"""How far sampling moves a pair's estimates, and how far apart those of two screens are.

docs/comparing.md gives the reasoning, and benchmarks/comparing.py checks the constants.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from hsicscreen.results.comparison.joining import Shared
from hsicscreen.results.nonlinear import ACCURACY, freedom_of
from hsicscreen.results.scan import Filter, chunks_of
from hsicscreen.results.stored import StoredScreen
from hsicscreen.statistic.recipe import MOST_TESTED_RANK
from hsicscreen.statistic.views import DEGREES

#: The correlation, nhsic and the evidence may each have risen or fallen.
_TESTS = 6
#: A variable of two values with shares p and q has an HSIC with itself of (this × pq)².
_GAUSSIAN_CONTRAST, _FULL_CONTRAST = 2 * (1 - np.exp(-1)), 2.0
#: √nhsic may follow this power of either bandwidth, which jumps where a variable has few levels.
_BANDWIDTH_POWER = 0.5
#: Adjustments are fitted to each table, so the same dependence may keep only this share.
_ADJUSTED_SHARE = 0.85
#: p-values beyond the measured tail are extrapolated, so only this share of their root counts.
_EVIDENCE_SHARE = 0.9
#: Features of a high degree have longer tails than ranks do.
_EVIDENCE_SPREAD = 1.25
#: Removing a series' past or a family's likeness leaves samples uncorrelated, not independent.
#: How strongly series depend on each other may also come and go in spells.
_RELATIVE_WORTH, _SERIAL_WORTH = 0.25, 0.1
#: A dependence may differ from subject to subject, and subjects weigh unequally.
_SUBJECT_WORTH = 0.5
#: The largest product of two standardised ranks without ties.
_RANKS_PRODUCT = 3
#: By scale: the most entries of a view, and the log of its weight.
_ENTRIES, _LOG_WEIGHTS = np.array([1, 4, 16]), np.log([0.9, 0.1 / 6, 0.1 / 6])
#: Correlations of opposite signs are a reversal if each is this many standard errors from zero.
_CLEAR_Z = 3
_PLACE = ["chromosome", "base", "end"]
#: Halvings of the range of √nhsic, in the search for what --top-k cut off.
_HALVINGS = 9


def critical_z(alpha: float, n_pairs: int) -> float:
    """Bonferroni's, which holds however the pairs depend on each other."""
    return float(-special.ndtri(alpha / (_TESTS * max(1, n_pairs))))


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
        kept = stored.kept.reset_index().set_index("name").loc[shared.names]
        self._numbers, observed = kept["index"].to_numpy(), kept["n"].to_numpy(float)
        self._coverage = observed / stored.manifest.n_samples
        # Under --cis, a pair is absent too if one of its variables has moved.
        places = kept.reindex(columns=_PLACE if settings.get("cis") is not None else ["kind"])
        self._places = pd.util.hash_pandas_object(places, index=False).to_numpy()
        self._is_categorical = (kept["kind"] == "categorical").to_numpy(bool)
        self._signs, self._labels = _orientation(kept)
        is_usual = settings["kernel"] != "laplace" and not settings["bandwidth"]
        self._contrast = np.where(
            is_usual & ~self._is_categorical, _GAUSSIAN_CONTRAST, _FULL_CONTRAST
        )
        rank = kept["rank"].to_numpy(float, na_value=1).clip(1)
        self._categories = np.where(self._is_categorical, rank, 1)
        most = np.inf if settings["bandwidth"] else DEGREES[-1]
        rank = np.where(self._is_categorical | (rank == 1), rank, most)
        self._rank = np.where(rank < MOST_TESTED_RANK, rank, np.inf)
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
            # Under --max-q too, the pairs that outranked this one may be gone themselves.
            chance = np.nan_to_num((bias - 2 * self._cut_log_p) / worth)
            bar = np.maximum(np.minimum(self._bars[x], self._bars[y]), chance)
            nhsic = np.where(is_cut, bar, nhsic)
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
        return roots[self._numbers] ** 2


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


def difference(old: Estimates, new: Estimates) -> tuple[np.ndarray, np.ndarray]:
    """How many standard errors apart each pair's estimates are, at least, and in which way."""
    sides = old, new
    squares = [np.fmax(each.nhsic * each.is_stored, each.spearman**2) for each in sides]
    strength = np.sqrt(np.fmax(squares, 0)).mean(axis=0)
    spreads = [_spread(each, strength) for each in sides]
    error = np.sqrt(spreads[0] / old.worth + spreads[1] / new.worth)
    share = _ADJUSTED_SHARE if old.screen.stored.adjusts else 1
    falls, rises = (_fall(a, b, strength, error, share) for a, b in (sides, sides[::-1]))

    before, after = (np.arcsin(each.spearman.clip(-1, 1)) for each in sides)
    drift = (1 - share) * np.maximum(np.abs(before), np.abs(after))
    turned = (np.abs(after - before) - drift) / error
    z = np.nan_to_num(np.fmax(turned, np.fmax(falls, rises)))
    is_weaker = np.where(z == turned, np.abs(after) < np.abs(before), z == falls)
    clear = [np.abs(r) > _CLEAR_Z / np.sqrt(e.worth) for r, e in ((before, old), (after, new))]
    is_reversed = (before * after < 0) & clear[0] & clear[1]
    return z, np.array(["stronger", "weaker", "reversed"], object)[
        np.where(is_reversed, 2, is_weaker)
    ]


def _spread(side: Estimates, strength: np.ndarray) -> np.ndarray:
    """n times the variance of an estimate's arcsine.

    It is 1 for independent variables, and a shared spread raises it, of which nhsic tells.
    Rare events that coincide are a Poisson count (Bishop, Fienberg and Holland's variance of φ has
    the term φ/p). Within strata they can meet in the same few samples with no dependence at all.
    """
    meeting = 1 if side.screen.stored.adjusts else strength / (1 + strength)
    return 1 + strength / 2 + side.rarity * meeting


def _fall(
    strong: Estimates, weak: Estimates, strength: np.ndarray, error: np.ndarray, share: float
) -> np.ndarray:
    """How far the dependence of any shape in `weak` is below that in `strong`."""
    stretch = np.exp(-_BANDWIDTH_POWER * np.abs(strong.log_bandwidths - weak.log_bandwidths).sum(0))
    unequal_bias = np.fmax(strong.bias, weak.bias) * (1 / strong.worth - 1 / weak.n).clip(0)
    least = share * stretch * np.sqrt(strong.nhsic.clip(0, 1))
    most = np.sqrt((weak.nhsic.clip(0) + unequal_bias + ACCURACY).clip(0, 1))
    by_nhsic = (np.arcsin(least) - np.arcsin(most)) / error
    by_trend = (share * np.arcsin(np.abs(strong.spearman).clip(0, 1)) - _most_trend(weak)) / error
    by_evidence = np.fmax(by_trend, _fall_in_evidence(strong, weak, strength, share))
    fall, settings = np.fmax(by_nhsic, by_evidence), weak.screen.stored.manifest.settings
    if settings["top_k"] and settings["max_q"]:  # Either cut may have dropped it.
        fall = np.where(weak.is_stored, fall, np.minimum(by_nhsic, by_evidence))
    return np.where(strong.is_stored, fall, np.nan)


def _most_trend(side: Estimates) -> np.ndarray:
    """The largest arcsin |ρ| of a pair that the default test cut, by Bernstein's inequality."""
    screen = side.screen
    is_bounded = ~side.is_stored & (side.log_p > screen.least_log_p)
    surprise = np.where(is_bounded & screen.stored.manifest.has_views, -side.log_p, np.nan)
    surprise, at_null = surprise / side.worth, _spread(side, np.zeros(1))
    most = np.sqrt(2 * surprise * at_null) + 2 / 3 * (side.rarity + _RANKS_PRODUCT) * surprise
    return np.arcsin(most.clip(0, 1))


def _fall_in_evidence(
    strong: Estimates, weak: Estimates, strength: np.ndarray, share: float
) -> np.ndarray:
    """The same by p-values, each taken for a χ² whose excess over its mean grows as n does.

    A rare event adds at most log n to -log p, which bounds the variance of its root.
    """
    asked = (weak.log_p > weak.screen.least_log_p) & ~(strong.log_p > weak.log_p)
    excesses = np.full((2, len(asked)), np.nan)
    for excess, side in zip(excesses, (strong, weak), strict=True):
        entries, tail = strong.entries[asked], np.exp(side.log_p + strong.log_weight)[asked]
        excess[asked] = special.chdtri(entries, tail) - entries
    # z does not run out as p does, but it overstates rare events.
    by_z = np.sqrt(2) * strong.z / (1 + 2 * strength * strong.rarity)
    base = strong.entries / np.minimum(strong.worth, weak.worth)
    least = np.sqrt((base + np.maximum(excesses[0], by_z) / strong.n).clip(0))
    most = np.sqrt((base + excesses[1] / weak.worth).clip(0))
    variance = sum(
        np.minimum(_spread(side, strength), 1 + np.log(side.n.clip(1)) / 2) / side.worth
        for side in (strong, weak)
    )
    return (_EVIDENCE_SHARE * share * least - most) / np.sqrt(_EVIDENCE_SPREAD * variance)
