"""A study as --cis needs it: variables in order along the chromosomes, each with a partner."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.statistic.windows import partners_of
from hsicscreen.tables.annotation_columns import PLACE
from hsicscreen.tables.names import listed
from hsicscreen.tables.study import Study

#: Why a variable is left out: on the first side or the only one, and on the second.
OUTSIDE, EMPTY_WINDOW = "outside every --cis window", "nothing in its --cis window"
#: Chromosomes lie this far apart on one axis, and no position or distance reaches half of it.
_CHROMOSOME_SPACING = 2**42


def windows_of(variables: pd.DataFrame, distance: int) -> np.ndarray:
    """The windows of placed variables. Chromosomes go in the order in which they first appear."""
    number = pd.factorize(variables["chromosome"].replace("XY", "X"))[0]
    longest = _CHROMOSOME_SPACING // 4
    spans = variables[["base", "end"]].to_numpy(np.int64).clip(0, longest)
    return number[:, None] * _CHROMOSOME_SPACING + spans + [0, min(distance, longest)]


def along_chromosomes(study: Study, distance: int) -> Study:
    """Sort each side by position, and leave out what has no partner. Variants come first."""
    variables = study.variables.copy()
    kept = variables.index[variables["left_out"].isna()]
    sides = [kept] if study.n_left is None else [kept[: study.n_left], kept[study.n_left :]]
    if "is_variant" in variables and not variables["is_variant"][sides[0]].any():
        sides = sides[::-1] if variables["is_variant"][sides[-1]].all() else sides
    sides = [_placed(variables, side) for side in sides]
    places = variables.loc[sides[0].append(sides[1:]), PLACE]
    windows = np.split(windows_of(places, distance), [len(side) for side in sides[:-1]])

    ordered: list[pd.Index] = []
    for side, own, others in zip(sides, windows, windows[::-1], strict=True):
        is_alone = partners_of(own, others) <= (own is others)
        if is_alone.all():
            raise _no_pairs(variables, sides, distance)
        variables.loc[side[is_alone], "left_out"] = EMPTY_WINDOW if ordered else OUTSIDE
        ordered.append(side[~is_alone][own[~is_alone, 0].argsort(kind="stable")])
    order = ordered[0].append(ordered[1:])
    return replace(
        study,
        variables=variables.loc[order.append(variables.index.difference(order))].reset_index(
            drop=True
        ),
        values=study.values.reordered(kept.get_indexer(order)),
        n_left=study.n_left and len(ordered[0]),
    )


def _placed(variables: pd.DataFrame, side: pd.Index) -> pd.Index:
    """Those of a side's variables that have a position. The others are marked as left out."""
    is_placed = variables.reindex(side, columns=["chromosome", "base"]).notna().all(axis=1)
    if not is_placed.any():
        raise InputError(
            "--cis needs a chromosome and a position for the variables, and there are none for"
            f" {listed(variables['name'][side].to_numpy())}. They come with VCF, PLINK and"
            " phenotype BED files. For any other table, give them with --annotations."
        )
    variables.loc[side[~is_placed], "left_out"] = "no position"
    return side[is_placed]


def _no_pairs(variables: pd.DataFrame, sides: list[pd.Index], distance: int) -> InputError:
    chromosomes = (listed(variables["chromosome"][side].unique().tolist()) for side in sides)
    return InputError(
        f"There is no pair to test: no two variables lie within --cis {distance} bases of each"
        f" other. Their chromosomes are {', against '.join(chromosomes)}."
    )
