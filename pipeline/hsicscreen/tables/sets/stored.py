"""The members of a study's sets, read from its stored values."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hsicscreen.statistic.blocks import Tables, take
from hsicscreen.statistic.members import Members
from hsicscreen.tables.pieces import StoredValues

#: Small sets are read together, about this many values at a time.
_READ_AT_ONCE = 2**20


@dataclass(frozen=True)
class StoredSets:
    """Arrays over some variables. A single column has no members."""

    values: StoredValues
    #: A row for each member: its number among `values`, and whether it is categorical.
    members: Tables
    #: The columns that the members make, with one for each of many categories.
    widths: np.ndarray
    is_embedding: np.ndarray

    def of(self, variables: np.ndarray | slice) -> "StoredSets":
        own = self.widths[variables], self.is_embedding[variables]
        return StoredSets(self.values, take(self.members, variables), *own)

    def __iter__(self) -> Iterator[Members]:
        sizes = self.members.height
        batch = (sizes.cumsum() - sizes) * self.values.n_samples // _READ_AT_ONCE
        for some in np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(batch)) + 1):
            members = [self.members.of(k).T for k in some]
            values = self.values.take(np.hstack(members)[0])
            parts = np.split(values, sizes[some].cumsum()[:-1])
            for k, own, (numbers, categorical) in zip(some, parts, members, strict=True):
                yield Members(own, categorical > 0, numbers, bool(self.is_embedding[k]))
