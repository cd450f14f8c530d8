"""Blocks of factored variables, as tiles read them.

Samples with equal values have equal features, so a variable is a small table of features and, for
each sample, the row of that table which it takes. Row 0 is all zeros and stands for a missing
value. To shuffle a variable is to shuffle those row numbers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, TypeVar

import numpy as np

Part = TypeVar("Part")

#: The columns of `Scale.diagonal`: squared lengths of the stored features, of all features
#: including the dropped ones, and of the head.
KEPT, WHOLE, HEAD = range(3)


class Tables(NamedTuple):
    """One table of (rows, features) for each variable, packed into one array."""

    values: np.ndarray
    start: np.ndarray
    height: np.ndarray
    stride: np.ndarray
    width: np.ndarray

    @classmethod
    def pack(cls, tables: Sequence[np.ndarray]) -> "Tables":
        height, width = np.array([table.shape for table in tables]).T.copy()
        sizes = height * width
        values = np.concatenate([table.ravel() for table in tables])
        return cls(values, sizes.cumsum() - sizes, height, width, width)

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


@dataclass(frozen=True)
class Scale:
    """Variables under one kernel. Each centred Gram matrix is A ≈ norm · FF', with ‖FF'‖ ≈ 1."""

    #: (variables, samples), uint32.
    rows: np.ndarray
    #: F, strongest feature first.
    factor: Tables
    #: How many of those features the test uses.
    head_rank: np.ndarray
    #: Trace and moments' summary of the head.
    trace: np.ndarray
    summary: np.ndarray
    diagonal: Tables
    #: See `Design.null_weights`. No columns without strata or covariates.
    null_weights: Tables
    norm: np.ndarray
    #: False where the rank is too high to be worth storing, so that only the head is there.
    factored: np.ndarray
    #: What Gram matrices are made from.
    kernel: np.ndarray
    points: Tables
    amplitude: np.ndarray
    bandwidth: np.ndarray

    @property
    def head(self) -> Tables:
        return self.factor.columns(0, self.head_rank)

    @property
    def rest(self) -> Tables:
        return self.factor.columns(self.head_rank, self.factor.width - self.head_rank)


@dataclass(frozen=True)
class Block:
    """Some variables. The first axis of every array runs over them."""

    scales: tuple[Scale, ...]
    observed: np.ndarray
    categorical: np.ndarray
    #: See `Design.projected_share`.
    projected_share: np.ndarray
    #: Each sample's distinct value, from 1; how many there are; samples off the commonest one.
    ties: np.ndarray
    n_distinct: np.ndarray
    n_uncommon: np.ndarray
    #: log10 of the number of distinct ways to order the values.
    arrangements: np.ndarray
    #: Standardised values and ranks, for Pearson and Spearman.
    linear_rows: np.ndarray
    linear: Tables
    #: The distinct values, by `ties`, to make trimmed copies from. Empty in a screen without gaps.
    levels: Tables

    def __len__(self) -> int:
        return len(self.observed)

    @property
    def adjusted(self) -> bool:
        """Whether there are strata or covariates."""
        return bool(self.scales[0].null_weights.width.any())

    @property
    def unordered(self) -> np.ndarray:
        """Which variables have no correlations. Two categories count as 0 and 1."""
        return self.categorical & (self.n_distinct > 2)

    @property
    def complete(self) -> bool:
        return bool(self.observed.min() == self.ties.shape[1])


def take(part: Part, variables: np.ndarray | slice) -> Part:
    """Some variables of a block or a scale. Packed values are shared and not copied."""
    return _take(part, variables, {})


def stack(variables: Sequence[dict[str, Any]]) -> Block:
    """A block, from each variable's fields by name. A variable's `scales` are such dicts too."""
    return _stack(Block, variables, {})


# Row numbers are often the same array for several fields. `made` keeps them so.


def _take(field: Any, variables: np.ndarray | slice, made: dict[int, np.ndarray]) -> Any:
    if isinstance(field, np.ndarray):
        if id(field) not in made:
            made[id(field)] = field[variables]
        return made[id(field)]
    if isinstance(field, Tables):
        return Tables(field.values, *[array[variables] for array in field[1:]])
    if isinstance(field, tuple):
        return tuple(_take(scale, variables, made) for scale in field)
    return type(field)(*[_take(inner, variables, made) for inner in vars(field).values()])


def _stack(kind: Any, parts: Sequence[dict[str, Any]], made: dict[tuple, np.ndarray]) -> Any:
    joined: dict[str, Any] = {}
    for field in fields(kind):
        values = [part[field.name] for part in parts]
        if field.name == "scales":
            joined["scales"] = tuple(_stack(Scale, s, made) for s in zip(*values, strict=True))
        elif field.type is Tables:
            joined[field.name] = Tables.pack(values)
        else:
            key = tuple(map(id, values))
            if key not in made:
                made[key] = np.array(values)
            joined[field.name] = made[key]
    return kind(**joined)
