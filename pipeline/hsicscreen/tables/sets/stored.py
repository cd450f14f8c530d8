"""The members of a study's sets, read from its stored values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hsicscreen.statistic.blocks import Tables, take
from hsicscreen.statistic.members import Members
from hsicscreen.tables.pieces import StoredValues


@dataclass(frozen=True)
class StoredSets:
    """Arrays over some variables. A single column has no members."""

    values: StoredValues
    #: A row for each member: its number among `values`, and whether it is categorical.
    members: Tables
    #: The columns that the members make, with one for each of many categories.
    widths: np.ndarray
    is_embedding: np.ndarray

    def of(self, variables: np.ndarray | slice) -> Self:
        some = {"widths": self.widths[variables], "is_embedding": self.is_embedding[variables]}
        return replace(self, members=take(self.members, variables), **some)

    def __iter__(self) -> Iterator[Members]:
        for k, is_embedding in enumerate(self.is_embedding.tolist()):
            numbers, categorical = self.members.of(k).T
            yield Members(self.values.take(numbers), categorical > 0, numbers, is_embedding)
