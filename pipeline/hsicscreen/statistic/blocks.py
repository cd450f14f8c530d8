"""Blocks of variables, as tiles read them: features for the test, and factors for the estimates.

Samples with equal values have equal features, so a variable is a small table of features and, for
each sample, the row of that table which it takes. Row 0 is all zeros and stands for a missing
value. To shuffle a variable is to shuffle those row numbers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hsicscreen.statistic.kernels import FROM_FACTOR

T = TypeVar("T")

#: The columns of `Factors.diagonal`: squared lengths of the stored features, and of all features
#: including the dropped ones.
KEPT, ALL = range(2)


class Tables(NamedTuple):
    """One table of (rows, features) for each variable, packed into one array."""

    values: np.ndarray
    start: np.ndarray
    height: np.ndarray
    stride: np.ndarray
    width: np.ndarray

    @classmethod
    def pack(cls, tables: Sequence[np.ndarray]) -> "Tables":
        """Variables that have one and the same table share its values."""
        distinct = {id(table): table for table in tables}
        ends = np.cumsum([0, *(table.size for table in distinct.values())]).tolist()
        start = dict(zip(distinct, ends, strict=False))
        height, width = np.array([table.shape for table in tables]).T.copy()
        values = np.concatenate(list(distinct.values()), axis=None)
        return cls(values, np.array([start[id(table)] for table in tables]), height, width, width)

    @classmethod
    def of_padded(
        cls, tables: np.ndarray, height: np.ndarray, width: np.ndarray | None = None
    ) -> "Tables":
        """From (variables, rows, features), of which each variable uses the first so many."""
        count, rows, columns = tables.shape
        stride = np.full(count, columns)
        if width is not None and width.max() < columns:
            return cls.of_padded(tables[:, :, : width.max()], height, width)
        if (height < rows).any():
            tables = tables[np.arange(rows) < height[:, None]]
        start = (height.cumsum() - height) * columns
        return cls(tables.ravel(), start, height, stride, stride if width is None else width)

    @classmethod
    def empty(cls, count: int, height: int, dtype: type) -> "Tables":
        return cls.of_padded(np.empty((count, height, 0), dtype), np.full(count, height))

    def padded(self, variables: np.ndarray) -> np.ndarray:
        """(variables, rows): the first column of some tables, filled up with zeros."""
        rows = np.arange(self.height[variables].max())
        places = self.start[variables, None] + self.stride[variables, None] * rows
        return np.where(
            rows < self.height[variables, None], self.values.take(places, mode="clip"), 0
        )

    def columns(self, first: np.ndarray | int, count: np.ndarray | int) -> "Tables":
        width = np.zeros_like(self.width) + count
        return Tables(self.values, self.start + first, self.height, self.stride, width)

    def of(self, variable: int) -> np.ndarray:
        """A view of one variable's table."""
        size, shape = self.values.itemsize, (self.height[variable], self.width[variable])
        offset, strides = self.start[variable] * size, (self.stride[variable] * size, size)
        if not shape[1]:
            return np.empty(shape, self.values.dtype)
        return np.ndarray(shape, self.values.dtype, self.values, offset, strides)


def table_of(features: np.ndarray, dtype: type) -> np.ndarray:
    """The table of features that are given as (features, points)."""
    table = np.zeros((features.shape[1] + 1, len(features)), dtype)
    table[1:] = features.T
    return table


@dataclass(frozen=True)
class Marginals:
    """How some variables' raw values tie. The first axis of every array runs over the variables."""

    #: Each sample's distinct value, from 1, or 0 where it is missing.
    ties: np.ndarray
    observed: np.ndarray
    categorical: np.ndarray
    n_distinct: np.ndarray
    #: Samples off the commonest value.
    n_uncommon: np.ndarray
    #: log10 of the number of distinct ways to order the values.
    arrangements: np.ndarray

    @property
    def complete(self) -> bool:
        return bool(self.observed.min() == self.ties.shape[1])

    def shared_with(self, other: "Marginals") -> np.ndarray:
        """The samples that each of these variables shares with each of those."""
        if self.complete or other.complete:
            return np.minimum.outer(self.observed.astype(np.int32), other.observed.astype(np.int32))
        exact = np.float32 if self.ties.shape[1] < 2**24 else np.float64
        return ((self.ties != 0).astype(exact) @ (other.ties != 0).astype(exact).T).astype(np.int32)

    @property
    def unordered(self) -> np.ndarray:
        """Which variables have no correlations. Two categories count as 0 and 1."""
        return self.categorical & (self.n_distinct > 2)


@dataclass(frozen=True)
class Features:
    """What the test multiplies: whole numbers of eight bits, or float32."""

    #: (variables, samples), uint32.
    rows: np.ndarray
    tables: Tables
    #: One row each: what turns a stored feature into the real one, and its sum over the samples.
    units: Tables
    totals: Tables
    #: (variables, depths): how many features lie within each depth. See `views`.
    depths: np.ndarray

    @classmethod
    def of(cls, centred: Sequence[np.ndarray], depths: np.ndarray) -> "Features":
        """From each variable's centred features of (features, samples)."""
        rows = np.tile(np.arange(1, centred[0].shape[1] + 1, dtype=np.uint32), (len(centred), 1))
        ones = Tables.pack([np.ones((1, len(one)), np.float32) for one in centred])
        tables = Tables.pack([table_of(one, np.float32) for one in centred])
        return cls(rows, tables, ones, ones._replace(values=0 * ones.values), depths)

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Block:
    """Some variables, ready to be tested."""

    #: On the test's units, and on the samples. These differ only under a `RelatedDesign`.
    marginals: Marginals
    raw: Marginals
    #: The distinct values, in one column. With `raw.ties` they give back the variable.
    levels: Tables
    features: Features
    #: At each depth: the trace of the Gram matrix, and the summary that its moments follow from.
    trace: np.ndarray
    summary: np.ndarray
    #: With gaps, the squared length of each row of features at each depth.
    energies: Tables
    #: (variables, depths, strata): see `Strata.null_weights`. Empty if nothing is adjusted.
    null_weights: np.ndarray
    #: See `Design.projected_share`.
    projected_share: np.ndarray
    #: Whether it is constant within subjects, and so is tested only between them.
    is_between: np.ndarray
    bandwidth: np.ndarray
    #: (variables, 2), or with no columns where all pairs are tested. See `windows`.
    windows: np.ndarray
    #: A column of each set's `Members.numbers`. A block holds only sets, or none.
    members: Tables

    def __len__(self) -> int:
        return len(self.trace)

    @property
    def holds_sets(self) -> bool:
        return bool(self.members.height.any())

    def values(self, variable: int) -> np.ndarray:
        """A variable's raw values, in the design's order of samples."""
        return np.append(np.nan, self.levels.of(variable))[self.raw.ties[variable]]


@dataclass(frozen=True)
class Factors:
    """Some variables, ready to be estimated. Each has A ≈ norm · FF', with ‖FF'‖ ≈ 1."""

    marginals: Marginals
    rows: np.ndarray
    #: F, and how many of its first features are local. See `spectrum`.
    factor: Tables
    n_local: np.ndarray
    diagonal: Tables
    norm: np.ndarray
    #: False where the rank is too high to be worth storing.
    factored: np.ndarray
    #: Whether strata or covariates were removed.
    adjusted: np.ndarray
    #: What Gram matrices are made from.
    kernel: np.ndarray
    points: Tables
    amplitude: np.ndarray
    #: Standardised values and ranks, for Pearson and Spearman.
    linear_rows: np.ndarray
    linear: Tables

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def holds_sets(self) -> bool:
        return bool((self.kernel == FROM_FACTOR).any())

    @property
    def lacks_points(self) -> bool:
        """Whether Gram matrices must be multiplied out of the factors."""
        return bool(self.adjusted.any()) or self.holds_sets


def take(some: T, variables: np.ndarray | slice) -> T:
    """Some variables of any of these classes. Packed values are shared and not copied."""
    return _take(some, variables, {})


def concatenate(parts: Sequence[T]) -> T:
    """The variables of several of any one of these classes, one after the other."""
    return _concatenate(parts, {})


def stack(kind: type[T], variables: Sequence[dict[str, Any]]) -> T:
    """One of these classes, from each variable's fields by name, with a dict for a nested one."""
    return _stack(kind, variables, {})


# Row numbers are often the same array for several fields. `made` keeps them so.


def _take(field: Any, variables: np.ndarray | slice, made: dict[int, np.ndarray]) -> Any:
    if isinstance(field, np.ndarray):
        if id(field) not in made:
            made[id(field)] = field[variables]
        return made[id(field)]
    if isinstance(field, Tables):
        return Tables(field.values, *[array[variables] for array in field[1:]])
    return type(field)(*[_take(inner, variables, made) for inner in vars(field).values()])


def _concatenate(parts: Sequence[Any], made: dict[tuple, np.ndarray]) -> Any:
    if isinstance(parts[0], np.ndarray):
        if (key := tuple(map(id, parts))) not in made:
            made[key] = np.concatenate(parts)
        return made[key]
    if isinstance(parts[0], Tables):
        firsts = np.cumsum([0, *(len(part.values) for part in parts)])
        moved = [p._replace(start=p.start + first) for p, first in zip(parts, firsts, strict=False)]
        return Tables(*map(np.concatenate, zip(*moved, strict=True)))
    inner = zip(*(vars(part).values() for part in parts), strict=True)
    return type(parts[0])(*[_concatenate(field, made) for field in inner])


def _stack(kind: Any, values: Sequence[Any], made: dict[tuple, np.ndarray]) -> Any:
    if kind is Tables:
        return Tables.pack(values)
    if is_dataclass(kind):
        nested = [_stack(f.type, [value[f.name] for value in values], made) for f in fields(kind)]
        return kind(*nested)  # type: ignore[operator]
    key = tuple(map(id, values))
    if key not in made:
        made[key] = np.array(values)
    return made[key]
