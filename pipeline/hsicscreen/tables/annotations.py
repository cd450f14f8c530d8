"""With variables in rows: which columns are samples, and which only describe the variables.

A sample is like the other samples, whatever its depth or scale. An annotation, such as a length, a
position, a p-value or a total, is of another kind, and stands to one side of them.
"""

import re
import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.tables.names import shape_of
from hsicscreen.tables.numerals import PLACEHOLDERS
from hsicscreen.tables.pieces import to_dense
from hsicscreen.tables.table import Table

#: Columns are compared on evenly spaced rows: about this many cells, within these numbers of rows.
_CELLS, _LEAST_ROWS, _MOST_ROWS = 500_000, 20, 1000
#: Fewer names of one shape are no series, and fewer columns show nothing to be typical.
_FEW = 3
#: A column is far from the typical ones at this many of their median deviations: five sigma.
_FAR = 7.5
#: Ratios that are unusual between samples: of their sizes, and of their relative spreads.
_SIZE_RATIO, _SPREAD_RATIO = 10, 3
#: A total or a mean keeps in step with the other columns to within its rounding.
_ROUNDING = 2e-3
#: These settle a doubt that a column's values have raised, and nothing else.
_USUAL_NAMES = re.compile(
    r"#?(chr|chrom|chromosome|start|end|stop|pos|position|\(c\)m|length|width|total|sum"
    r"|mean|average|(gene|entrez)[ _.]?(gene)?[ _.]?(id|length))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Verdict:
    samples: np.ndarray
    #: Columns that could be either.
    doubtful: np.ndarray = field(default_factory=lambda: np.empty(0, int))


def judge(table: Table, columns: np.ndarray, *, are_picked: bool) -> Verdict:
    """Find the samples among some columns. Of those that the user has picked, only text goes."""
    if len(columns) < _FEW or not table.n_samples:
        return Verdict(columns)
    # Columns and rows with no values give NaN, which no comparison below holds for.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        evidence = _Evidence(table, columns)
        if are_picked:
            return Verdict(columns[~evidence.is_foreign])
        is_sample, is_doubtful = _arrange(evidence)
    is_usual = np.array(
        [bool(_USUAL_NAMES.fullmatch(name)) for name in evidence.names[is_doubtful]]
    )
    doubtful = columns[is_doubtful][~is_usual.astype(bool)]
    return Verdict(columns[is_sample & ~is_doubtful], doubtful)


def _arrange(evidence: "_Evidence") -> tuple[np.ndarray, np.ndarray]:
    """Take the longest run free of annotations for the samples, and weigh what lies about it."""
    is_certain, is_odd = evidence.signs()
    is_apart, follows = evidence.is_apart, evidence.follows_profile
    runs = np.cumsum(is_certain)
    is_inside = ~is_certain & (
        runs == np.bincount(runs, ~is_certain + evidence.is_typical * 1.0).argmax()
    )
    # Beyond an annotation, a column that passes for a sample means a second block of them.
    is_explained = is_certain | evidence.is_blank | (~evidence.is_in_series & (is_odd | is_apart))
    is_doubtful = ~is_inside & ~is_explained
    is_doubtful |= is_inside & is_odd & (is_apart | evidence.is_in_series)

    inside = np.flatnonzero(is_inside)
    is_loose = is_odd | is_apart
    for inward, step in ((inside, -1), (inside[::-1], 1)):
        margin = inward[: np.argmin(np.r_[is_loose[inward], False])]
        if not len(margin):
            continue
        # Empty columns with names of their own are annotations that nobody filled in.
        is_empty = is_apart[margin] & evidence.is_empty[margin]
        outer = margin[: np.flatnonzero(is_empty).max(initial=-1) + 1]
        is_inside[outer] = is_doubtful[outer] = False
        margin = margin[len(outer) :]
        if len(margin):
            beside = margin[0] + step
            is_flanked = (not evidence.has_names) <= beside < len(is_inside)
            is_unvouched = ~follows[margin] | (is_flanked and not evidence.is_foreign[beside])
            is_suspect = is_flanked or is_odd[margin[margin >= (not evidence.has_names)]].any()
            is_doubtful[margin] |= is_odd[margin] | (is_unvouched & is_suspect)
    # Where nothing else names the variables, a first column under a name of its own may do so.
    if not evidence.has_names and is_apart[0] and not follows[0] and evidence.has_key_first:
        is_doubtful[0] = True
    return is_inside, is_doubtful


class _Evidence:
    """How each column compares with the typical ones. Every array has an entry for each column."""

    def __init__(self, table: Table, columns: np.ndarray) -> None:
        self.names = table.names[columns]
        self._has_header = table.has_header
        self._values, self._words = _excerpt(table, columns)
        self._n = np.isfinite(self._values).sum(axis=1)
        self._series = _series(self.names) if table.has_header else np.full(len(columns), -1)
        self.is_in_series = self._series >= 0
        self.has_names = table.identifiers.ids is not None
        self.has_key_first = (
            self.names[0] in table.identifiers.spare and not (self._values[0] % 1).any()
        )

        # The largest series, which among equals is of numbers and comes last; or else the middle.
        weights = (1 + (self._n > 0) + np.linspace(0, 1e-3, len(columns)))[self.is_in_series]
        largest = np.bincount(self._series[self.is_in_series], weights, 1).argmax()
        self.is_typical = self._series == largest
        is_numbered = np.array([shape_of(name) != name for name in self.names])
        is_main = self.is_in_series.mean() > 0.5 or self.is_typical.mean() > 0.25
        if not is_main:
            place = np.arange(len(columns)) / len(columns)
            self.is_typical = (place >= 1 / 3) & (place < 5 / 6)
        #: Named unlike samples that are named alike.
        self.is_apart = (
            ~self.is_in_series
            & ~is_numbered
            & (is_main or is_numbered[self.is_typical].mean() > 0.75)
        )
        self.is_apart |= ~self.is_in_series & (self.is_typical.mean() > 0.5) & is_main

    def _typical(self, measure: np.ndarray) -> np.ndarray:
        return np.nanquantile(measure[self.is_typical], 0.5, axis=0, method="lower")

    def _is_far(self, measure: np.ndarray, least: float | np.ndarray) -> np.ndarray:
        gap = np.abs(measure - self._typical(measure))
        return gap > np.maximum(least, _FAR * self._typical(gap))

    def _share(self, holds: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        among = np.isfinite(self._values) if among is None else among
        return (holds & among).sum(axis=1) / among.sum(axis=1)

    @cached_property
    def is_empty(self) -> np.ndarray:
        return (self._n == 0) & (self._words < 0).all(axis=1)

    @cached_property
    def is_blank(self) -> np.ndarray:
        """Whether a column has one value at most."""
        return ~(np.nanmax(self._values, axis=1) > np.nanmin(self._values, axis=1)) & (
            self._words < 0
        ).all(axis=1)

    @cached_property
    def is_foreign(self) -> np.ndarray:
        """Words where the samples have numbers or other words, or numbers where they have words."""
        is_word, is_number = self._words >= 0, np.isfinite(self._values)
        if not is_word.any():
            return np.zeros(len(self.names), bool)
        is_word_row = is_word[self.is_typical].sum(axis=0) > is_number[self.is_typical].sum(axis=0)
        users = np.bincount(
            np.concatenate([np.unique(row[row >= 0]) for row in self._words[self.is_typical]]),
            minlength=self._words.max() + 1,
        )
        is_shared = is_word & is_word_row & (users[self._words] >= min(_FEW, self.is_typical.sum()))
        share = self._share(np.where(is_word, ~is_shared, is_word_row), is_word | is_number)
        return (share > self._typical(share) + 0.5) & ~(self.is_typical & self.is_in_series)

    @cached_property
    def _agreement(self) -> tuple[np.ndarray, bool]:
        """Each column's rank correlation with the typical ones, and whether they have any."""
        ranks = pd.DataFrame(self._values).rank(axis=1).to_numpy()
        ranks = np.nan_to_num(ranks - np.nanmean(ranks, axis=1, keepdims=True))
        ranks = np.nan_to_num(ranks / np.linalg.norm(ranks, axis=1, keepdims=True))
        others = ranks[self.is_typical].sum(axis=0) - ranks * self.is_typical[:, None]
        agreement = (ranks * others).sum(axis=1) / np.linalg.norm(others, axis=1)
        usual = self._typical(agreement)
        return agreement / usual, bool(usual > max(0.3, 2.5 / np.sqrt(self._values.shape[1])))

    @cached_property
    def follows_profile(self) -> np.ndarray:
        """Whether the variables that are high in the samples are high in this column too."""
        agreement, has_profile = self._agreement
        return has_profile & (agreement > 0.6)

    def signs(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns that are surely annotations, and those that may be."""
        values, follows = self._values, self.follows_profile
        is_nonzero = np.abs(values) > 0
        chance = 1 / np.sqrt(is_nonzero.sum(axis=1))

        def differs(share: np.ndarray) -> np.ndarray:
            return np.abs(share - self._typical(share)) > 0.45 + chance

        is_other_kind = differs(self._share(values % 1 == 0, is_nonzero))
        is_bounded = (np.nanmax(np.abs(values), axis=1) <= 1) & (is_nonzero.sum(axis=1) > _FEW)
        is_bounded &= self._typical(np.nanmax(np.abs(values), axis=1)) > 2
        negative = self._share(values < 0)
        is_signed_otherwise = self._is_far(negative, 0.2 + chance)
        steps = np.diff(values, axis=1)
        is_step = np.abs(steps) > 0
        trend = np.abs(2 * self._share(steps > 0, is_step) - 1)
        is_sorted = self._is_far(trend, 0.3 + 1.5 / np.sqrt(is_step.sum(axis=1)))
        is_count = is_sorted & (steps == steps[:, :1]).all(axis=1)

        sizes = np.log(np.where(is_nonzero, np.abs(values), np.nan))
        low, size, high = np.nanquantile(sizes, [0.1, 0.5, 0.9], axis=1)
        is_scaled = self._is_far(size, np.log(_SIZE_RATIO))
        is_spread = self._is_far(np.log(high - low + 0.01), np.log(_SPREAD_RATIO) + 2 * chance)
        agreement, has_profile = self._agreement
        is_stray = has_profile & ~follows & self._is_far(agreement, 0.4)
        # A deeper sample has fewer zeros too, but it follows the profile all the better.
        zeros = self._share(values == 0)
        is_dense = (zeros == 0) & (self._typical(zeros) > 0.02 + chance) & is_stray

        is_unlike = is_other_kind | is_dense | (is_sorted & is_scaled)
        is_total, is_smooth = self._summaries(~(is_unlike & ~follows) & ~self.is_foreign)
        is_certain = is_count | is_total | (is_unlike & ~follows)
        is_odd = is_unlike | is_smooth | (is_sorted & self.is_apart)
        # A bare matrix has no place for annotations, and a wild sample in it is still a sample.
        if self._has_header or self.has_names or self.is_foreign.any():
            is_weak = (
                is_bounded | is_signed_otherwise | is_sorted | is_scaled | is_spread | is_stray
            )
            is_odd |= is_weak & ~follows
        # A name in a series vouches for a sample, unless most of that series is of another kind.
        is_other = is_other_kind | ((is_bounded | (is_stray & is_scaled)) & ~follows)
        is_other_series = pd.Series(is_other).groupby(self._series).transform("mean") > 0.5
        return (
            self.is_foreign | (is_certain & ~self.is_in_series),
            np.where(self.is_in_series, is_other_series & ~self.is_typical, is_odd),
        )

    def _summaries(self, is_term: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns in step with the sum of the others: exactly, or more than a sample can be."""
        terms = np.nan_to_num(self._values)
        found = []
        for chosen in (is_term, is_term & self.is_in_series, is_term & ~self.is_apart):
            ratio = terms / (terms[chosen].sum(axis=0) - terms * chosen[:, None])
            ratio[~np.isfinite(ratio) | (ratio == 0)] = np.nan
            slack = np.abs(ratio / np.nanmedian(ratio, axis=1, keepdims=True) - 1)
            found.append(np.nanquantile(slack, 0.75, axis=1))
        slack = np.fmin.reduce(found)
        is_smooth = (slack < self._typical(slack) / 10) & ((terms != 0).sum(axis=1) > 2 * _FEW)
        return is_smooth & (slack < _ROUNDING), is_smooth


def _excerpt(table: Table, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(columns, rows): the numbers, and a code for each word or else -1."""
    n_rows = np.clip(_CELLS // len(columns), _LEAST_ROWS, _MOST_ROWS)
    rows = np.arange(0, table.n_samples, max(1, table.n_samples // n_rows))
    numbers: list[np.ndarray] = []
    words: dict[int, pa.Array] = {}
    for batch in table.batches(columns):
        block, start = table.read(batch), sum(len(part) for part in numbers)
        numbers.append(to_dense(block.numbers[:, rows]).astype(np.float64))
        words |= {start + k: found.text.take(rows) for k, found in block.words.items()}
    values = np.concatenate(numbers)
    values[np.isinf(values)] = np.nan
    codes = np.full(values.shape, -1)
    if words:
        text = pd.Series(pa.concat_arrays(list(words.values())).to_numpy(zero_copy_only=False))
        text = text.mask(text.isin(PLACEHOLDERS))
        codes[list(words)] = pd.factorize(text)[0].reshape(len(words), -1)
    return values, np.where(np.isnan(values), codes, -1)


def _series(names: np.ndarray) -> np.ndarray:
    """A code for each series of names, such as S1, S2 or a.bam, b.bam; -1 for a name in none."""
    shapes = list(map(shape_of, names))
    counts = Counter(shapes)
    ends = [(f"^{parts[0]}", f"{parts[-1]}$") for parts in (re.split(r"[\W_]+", n) for n in names)]
    end, count = Counter(np.ravel(ends).tolist()).most_common(1)[0]
    is_common = count >= max(_FEW, len(names) / 3) and len(end) > 1
    keys = [
        shape if counts[shape] >= _FEW else end if is_common and end in own else None
        for shape, own in zip(shapes, ends, strict=True)
    ]
    return pd.factorize(np.array(keys, object))[0]
