"""How like each other the columns of a table are, in their names and in their values."""

import re
from collections import Counter
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.tables.names import shape_of
from hsicscreen.tables.numerals import PLACEHOLDERS
from hsicscreen.tables.pieces import to_dense
from hsicscreen.tables.table import Table

#: Fewer names of one shape are no series, and fewer columns or values show nothing to be typical.
FEW = 3
#: Columns are compared on evenly spaced rows: about this many values, in so many rows.
_VALUES, _LEAST_ROWS, _MOST_ROWS = 300_000, 20, 1000
#: A column is far from the typical ones at this many of their median deviations: five sigma.
_FAR = 7.5
#: Ratios that are unusual between samples: of their sizes, and of their relative spreads.
_SIZE_RATIO, _SPREAD_RATIO = 10, 3
#: Samples share a profile if their rank correlation with the rest exceeds this, and chance.
_LEAST_AGREEMENT = 0.3
#: A column follows that profile if it has this share of their correlation.
_FOLLOWING = 0.6
#: Two series whose samples depart from their profile this much alike are the same samples.
_REPEATING = 0.7
#: A total or a mean keeps in step with the other columns this many times better than a sample
#: does, and surely is one if it does so to within rounding.
_SMOOTHER, _ROUNDING = 10, 2e-3
#: Probabilities are looked for in this many last columns. Rounding lets a sample's sum to this.
_PROBABILITY_COLUMNS, _CERTAINTY = 600, 1.02
#: Groups of columns that never sum to more do so by chance at most once in 20,000 times, if the
#: groups one column along do this many times.
_LEAST_EXCESSES = 10
#: What this package and pandas call a column that has no name.
_UNNAMED = re.compile(r"^unnamed:? \d+$", re.IGNORECASE)


class Likeness:
    """Compares columns with the typical ones. Each public array has an entry for each column."""

    def __init__(self, table: Table, columns: np.ndarray) -> None:
        names = np.array([_UNNAMED.sub("", name) for name in table.names[columns]], object)
        self._values, self._words = _excerpt(table, columns)
        self._is_number = np.isfinite(self._values)
        self._is_labelled = table.has_header or table.identifiers.ids is not None
        shapes = np.array(list(map(shape_of, names)), object)
        self._series = _series(shapes) if table.has_header else np.full(len(columns), -1)
        self.is_in_series = self._series >= 0

        # The largest series, with a preference for numbers and for the last; or else the middle.
        place = np.arange(len(columns)) / len(columns)
        weights = (1 + self._is_number.any(axis=1) + place / len(columns))[self.is_in_series]
        largest = np.bincount(self._series[self.is_in_series], weights, 1).argmax()
        self.is_typical = self._series == largest
        has_series = self.is_in_series.mean() > 1 / 2 or self.is_typical.mean() > 1 / 4
        if not has_series:
            self.is_typical = (place >= 1 / 3) & (place < 5 / 6)
        is_numbered = shapes != names
        are_alike = has_series or is_numbered[self.is_typical].mean() > 3 / 4
        #: Named unlike samples that are named alike.
        self.is_apart = ~self.is_in_series & ~is_numbered & are_alike

    @property
    def is_constant(self) -> np.ndarray:
        is_varied = np.nanmax(self._values, axis=1) > np.nanmin(self._values, axis=1)
        return ~is_varied & (self._words < 0).all(axis=1)

    @property
    def is_whole(self) -> np.ndarray:
        return (self._values % 1 == 0).all(axis=1)

    @cached_property
    def is_foreign(self) -> np.ndarray:
        """Words where the samples have numbers or other words, or numbers where they have words."""
        is_word, typical = self._words >= 0, self.is_typical
        if not is_word.any():
            return np.zeros(len(typical), bool)
        is_word_row = is_word[typical].sum(axis=0) > self._is_number[typical].sum(axis=0)
        vocabularies = [np.unique(row[row >= 0]) for row in self._words[typical]]
        n_users = np.bincount(np.concatenate(vocabularies), minlength=self._words.max() + 1)
        is_shared = is_word_row & (n_users[self._words] >= min(FEW, typical.sum()))
        share = _share(np.where(is_word, ~is_shared, is_word_row), is_word | self._is_number)
        return (share > self._typical(share) + 1 / 2) & ~(typical & self.is_in_series)

    @cached_property
    def follows_profile(self) -> np.ndarray:
        """Whether the variables that are high in the samples are high in this column too."""
        return self._agreement > _FOLLOWING

    def signs(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns that are surely annotations, and those that are odd enough that they may be.

        A share differs if it does so by a margin and by `chance`, which is two standard errors.
        """
        values, follows = self._values, self.follows_profile
        is_nonzero = np.abs(values) > 0
        chance = 1 / np.sqrt(is_nonzero.sum(axis=1))
        # Genotypes may be coded as 0, 0.5 and 1.
        whole = _share(values % 0.5 == 0, is_nonzero)
        is_other_kind = np.abs(whole - self._typical(whole)) > 0.45 + chance
        is_signed = self._is_far(_share(values < 0, self._is_number), 0.2 + chance)
        is_stray = ~follows & self._is_far(self._agreement, 1 - _FOLLOWING)
        is_stray |= self.is_apart & (self._agreement < _FOLLOWING / 2)
        zeros = _share(values == 0, self._is_number)
        is_dense = (zeros == 0) & (self._typical(zeros) > chance)

        steps = np.diff(values, axis=1)
        n_steps = (np.abs(steps) > 0).sum(axis=1)
        trend = np.abs(2 * _share(steps > 0, np.abs(steps) > 0) - 1)
        is_sorted = self._is_far(trend, 0.3 + 1.5 / np.sqrt(n_steps))
        is_numbering = (steps == steps[:, :1]).all(axis=1) & (n_steps > FEW)

        sizes = np.where(is_nonzero, np.abs(values), np.nan)
        low, size, high, most = _quantiles(sizes, 0.1, 0.5, 0.9, 1)
        is_scaled = self._is_far(np.log(size), np.log(_SIZE_RATIO))
        is_share = (most <= 1) & (self._typical(most) > 2) & (chance < 1 / 2)
        spread = np.log(np.log(high / low) + 0.01)
        # Genotypes, which end at 2, are too coarse to have a spread.
        is_spread = self._is_far(spread, np.log(_SPREAD_RATIO) + chance) & (high > 2)

        is_misshapen = is_signed | is_stray | is_sorted | is_spread
        is_unlike = is_other_kind | (is_sorted & is_scaled)
        # To scale a sample can give it fractions, or round them off.
        is_sure = is_unlike & ~follows & (is_misshapen | ~is_scaled)
        is_total, is_smooth = self._summaries(~is_sure & ~self.is_foreign)
        is_empty = ~(self._is_number | (self._words >= 0)).any(axis=1)
        is_sure |= is_numbering | is_total | (is_empty & self.is_apart)

        # A bare matrix has no place for annotations, so a wild sample in it is still a sample.
        if not (self._is_labelled or self.is_foreign.any()):
            return self.is_foreign, is_sure
        is_odd = is_unlike | is_smooth | (is_sorted & self.is_apart)
        is_telling = (self._is_number.sum(axis=1) > FEW) | self.is_apart
        is_odd |= (is_misshapen | is_scaled | is_share | is_dense) & ~follows & is_telling
        # A name in a series vouches for a sample, unless most of that series is of another kind.
        is_other = pd.Series(is_other_kind | (is_share & ~follows) | (is_stray & is_scaled))
        is_other_series = is_other.groupby(self._series).transform("mean").to_numpy() > 1 / 2
        return (
            self.is_foreign | (is_sure & ~self.is_in_series),
            np.where(self.is_in_series, is_other_series & ~self.is_typical, is_odd)
            | self._repeats(~is_sure & ~self.is_foreign),
        )

    def _typical(self, measure: np.ndarray) -> float:
        return _quantiles(measure[None, self.is_typical], 0.5).item()

    def _is_far(self, measure: np.ndarray, least: float | np.ndarray) -> np.ndarray:
        gap = np.abs(measure - self._typical(measure))
        return gap > np.maximum(least, _FAR * self._typical(gap))

    @cached_property
    def _ranks(self) -> np.ndarray:
        """Centred and scaled, so that their products are correlations."""
        ranks = pd.DataFrame(self._values).rank(axis=1).to_numpy()
        ranks = np.nan_to_num(ranks - np.nanmean(ranks, axis=1, keepdims=True))
        return np.nan_to_num(ranks / np.linalg.norm(ranks, axis=1, keepdims=True))

    def _repeats(self, is_open: np.ndarray) -> np.ndarray:
        """Series that measure the typical samples over again, as TPM does beside FPKM."""
        found, typical = np.zeros(len(is_open), bool), self._ranks[self.is_typical]
        if typical.shape[1] <= 2 * FEW or not self.is_in_series[self.is_typical].all():
            return found
        counts = Counter(self._series[is_open & ~self.is_typical].tolist())
        for series in (series for series, count in counts.items() if count == len(typical) > FEW):
            members = is_open & ~self.is_typical & (self._series == series)
            one, other = (ranks - ranks.mean(axis=0) for ranks in (typical, self._ranks[members]))
            found[members] = np.corrcoef(one.ravel(), other.ravel())[0, 1] > _REPEATING
        return found

    @cached_property
    def _agreement(self) -> np.ndarray:
        """The rank correlation with the typical columns over theirs; NaN if theirs is low."""
        ranks = self._ranks
        others = ranks[self.is_typical].sum(axis=0) - ranks * self.is_typical[:, None]
        agreement = (ranks * others).sum(axis=1) / np.linalg.norm(others, axis=1)
        usual = self._typical(agreement)
        has_profile = usual > max(_LEAST_AGREEMENT, 2.5 / np.sqrt(ranks.shape[1]))
        return agreement / (usual if has_profile else np.nan)

    def _summaries(self, is_term: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns in step with the sum of the others: exactly, or more than a sample can be."""
        terms, slack = np.nan_to_num(self._values), np.full(len(is_term), np.nan)
        for chosen in (is_term, is_term & ~self.is_apart):
            ratio = terms / (terms[chosen].sum(axis=0) - terms * chosen[:, None])
            ratio[~np.isfinite(ratio) | (ratio == 0)] = np.nan
            errors = np.abs(ratio / _quantiles(ratio, 0.5).T - 1)
            slack = np.fmin(slack, _quantiles(errors, 0.75)[0])
        has_terms = (terms != 0).sum(axis=1) > 2 * FEW
        is_smooth = has_terms & (slack < self._typical(slack) / _SMOOTHER)
        return is_smooth & (slack < _ROUNDING), is_smooth


def columns_per_sample(table: Table, columns: np.ndarray) -> int | None:
    """Two or three, if the last columns come in groups that share out a probability of 1."""
    if not len(columns) or not table.n_samples or (_excerpt(table, columns[-1:])[0] > 1).any():
        return None
    values = np.nan_to_num(_excerpt(table, columns[-_PROBABILITY_COLUMNS:])[0])[::-1]
    is_probability = ((values >= 0) & (values <= 1)).all(axis=1)
    values = values[: np.argmin(np.r_[is_probability, False])]
    for size in (3, 2):
        if len(values) > size:
            sums = np.lib.stride_tricks.sliding_window_view(values, size, axis=0).sum(axis=2)
            is_excess = sums > _CERTAINTY
            if not is_excess[::size].any() and is_excess[1::size].sum() >= _LEAST_EXCESSES:
                return size
    return None


def _share(holds: np.ndarray, among: np.ndarray) -> np.ndarray:
    return (holds & among).sum(axis=1) / among.sum(axis=1)


def _quantiles(values: np.ndarray, *levels: float) -> np.ndarray:
    """(levels, rows), without the gaps. NumPy's nanquantile loops over the rows in Python."""
    last = np.maximum((~np.isnan(values)).sum(axis=1) - 1, 0)
    return np.take_along_axis(np.sort(values, axis=1), np.outer(last, levels).astype(int), 1).T


def _excerpt(table: Table, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(columns, rows): the numbers, and a code for each word or else -1."""
    n_rows = np.clip(_VALUES // len(columns), _LEAST_ROWS, _MOST_ROWS)
    rows = np.arange(0, table.n_samples, max(1, table.n_samples // n_rows))
    values, start = np.empty((len(columns), len(rows))), 0
    words: dict[int, pa.Array] = {}
    for batch in table.batches(columns):
        block = table.read(batch)
        words |= {start + k: found.take(rows) for k, found in block.words.items()}
        values[start : (start := start + len(batch))] = to_dense(block.numbers[:, rows])
    values[np.isinf(values)] = np.nan
    codes = np.full(values.shape, -1)
    if words:
        text = pd.Series(pa.concat_arrays(list(words.values())).to_numpy(zero_copy_only=False))
        found, _ = pd.factorize(text.mask(text.isin(PLACEHOLDERS)))
        codes[list(words)] = found.reshape(-1, len(rows))
    return values, np.where(np.isnan(values), codes, -1)


def _series(shapes: np.ndarray) -> np.ndarray:
    """A code for each series of names, such as S1, S2 or a.bam, b.bam; -1 for a name in none."""
    counts = Counter(shapes)
    parts = {shape: re.split(r"[^\w*]+|_", shape) for shape in counts}
    ends = [((0, parts[shape][0]), (-1, parts[shape][-1])) for shape in shapes]
    end, count = Counter(end for both in ends for end in both).most_common(1)[0]
    is_common = count >= max(FEW, len(shapes) / 3) and end[1]
    keys = [
        shape if shape and counts[shape] >= FEW else "\n" if is_common and end in both else None
        for shape, both in zip(shapes, ends, strict=True)
    ]
    return pd.factorize(np.array(keys, object))[0]
