"""What gaps do to a pair's null: its mean on the overlap, and whether that is a fair sample.

On a fair sample of both variables, their own moments describe the pair well, and shuffles make
overlaps like it. A test that is ordered only for the sick gives no such sample.
"""

from typing import NamedTuple

import numpy as np

from hsicscreen.nulls.classes import PARTIAL, QUIET
from hsicscreen.statistic.bands import Strip
from hsicscreen.statistic.blocks import Block
from hsicscreen.statistic.moments import lumpiness
from hsicscreen.statistic.products import MASK, Side, inner_products

#: An overlap is partial if it is under this share of the samples. It is then irregular if it is
#: also under this many.
_PARTIAL_SHARE, _FEW_SAMPLES = 0.8, 60
#: It is irregular too if a variable's spread on it is off by this many standard errors, but in any
#: case between these shares.
_STANDARD_ERRORS, _HARMLESS, _HARMFUL = 4.0, 0.08, 0.3
#: Or if centring on it takes this share of a variable, and this many times what chance takes.
_HARMLESS_SHIFT, _CHANCE_SHIFTS = 0.005, 6.0
#: A variable that keeps less of its energy than this on an overlap is constant there.
_CONSTANT = 1e-5


class Overlaps(NamedTuple):
    """Arrays over a strip's pairs."""

    #: At each depth, tr A and tr B on the overlap, or 0 where that variable is constant on it.
    trace_x: np.ndarray
    trace_y: np.ndarray
    #: WHOLE, PARTIAL or, if irregular, QUIET.
    kind: np.ndarray


class Gaps:
    """The overlaps of a tile's pairs."""

    def __init__(self, left: Block, right: Block) -> None:
        self._n_samples = left.features.rows.shape[1]
        self._x, self._y = _Meetings(left, right, (-1, 1)), _Meetings(right, left, (1, -1))

    def overlaps(self, strip: Strip) -> Overlaps:
        n = np.maximum(strip.n, np.float32(2))
        places = strip.across, strip.down
        trace_x, irregular_x = self._x.traces(places, strip.shift_x, n)
        trace_y, irregular_y = self._y.traces(places, strip.shift_y, n)
        partial = n < _PARTIAL_SHARE * self._n_samples
        irregular = irregular_x | irregular_y | (partial & (n < _FEW_SAMPLES))
        kind = np.maximum(partial * np.int16(PARTIAL), irregular * np.int16(QUIET))
        return Overlaps(trace_x, trace_y, kind)


class _Meetings:
    """One block's variables, each on the samples where each of its partners is observed."""

    def __init__(self, block: Block, partners: Block, shape: tuple[int, int]) -> None:
        """`shape` says along which axis of the tile the block's variables run."""
        rows, n_depths = block.features.rows, block.trace.shape[1]
        masks = Side(partners.features.rows, partners.energies.columns(0, 0), MASK)
        self._axis = shape.index(-1)
        self._energies = []
        for depth in range(n_depths):
            sides = [Side(rows, block.energies.columns(depth, 1)), masks]
            self._energies.append(inner_products(*sides[:: 1 - 2 * self._axis]))
        observed = block.marginals.observed
        self._observed = observed.astype(np.float32).reshape(shape)
        self._usual = (block.trace.T / (observed - 1)).astype(np.float32).reshape(n_depths, *shape)
        lumps = lumpiness(block.summary, rows.shape[1]).T
        self._lumpiness = lumps.astype(np.float32).reshape(n_depths, *shape)

    def traces(
        self, places: tuple[slice, slice], shift: np.ndarray, n: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The traces on a strip's overlaps, and which overlaps are no fair sample."""
        own = tuple(p if axis == self._axis else slice(None) for axis, p in enumerate(places))
        traces, irregular = np.empty_like(shift), np.zeros(n.shape, bool)
        chance = np.maximum(1 / n - 1 / self._observed[own], 0)
        for depth, trace in enumerate(traces):
            energy = self._energies[depth][places]
            np.subtract(energy, shift[depth], out=trace)
            trace *= trace > _CONSTANT * energy
            if depth in (0, len(traces) - 1):
                expected = (n - 1) * self._usual[depth][own]
                allowed = _STANDARD_ERRORS * np.sqrt(self._lumpiness[depth][own] * chance)
                irregular |= np.abs(trace - expected) > allowed.clip(_HARMLESS, _HARMFUL) * expected
                irregular |= shift[depth] > (_HARMLESS_SHIFT + _CHANCE_SHIFTS * chance) * energy
        return traces, irregular
