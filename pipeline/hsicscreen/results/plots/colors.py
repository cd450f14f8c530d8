"""Colouring samples by a column: a few hues for categories, and a scale for numbers or dates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba, to_rgba_array
from matplotlib.lines import Line2D
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from hsicscreen.results.plots.canvas import ACCENT, BLUE, GREY, LITERAL, NAME_WIDTH
from hsicscreen.results.text import printable

#: The first seven, after Okabe and Ito, stay apart under colour blindness.
HUES = (
    *(BLUE, ACCENT, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
    *("#882255", "#999933", "#332288", "#44aa99", "#8c510a"),
)
#: More numbers than this, or any fractions, get a scale.
_FEW_NUMBERS = 6


@dataclass(frozen=True)
class Coloring:
    """Gaps, and categories beyond the commonest, are grey."""

    name: str
    #: A hue for each level, or else a scale.
    key: dict[Any, str] | ScalarMappable
    is_dated: bool = False

    @classmethod
    def of(cls, values: pd.Series) -> "Coloring":
        name, known = str(values.name), _plain(values).dropna()
        if is_numeric_dtype(known) and (known.nunique() > _FEW_NUMBERS or (known % 1).any()):
            scale = ScalarMappable(Normalize(known.min(), known.max()), "viridis")
            return cls(name, scale, is_datetime64_any_dtype(values))
        common = values.value_counts().index[: len(HUES)].sort_values()
        return cls(name, dict(zip(common, HUES, strict=False)))

    def __call__(self, values: pd.Series) -> np.ndarray:
        """Red, green, blue and alpha for each."""
        if isinstance(self.key, dict):
            codes = pd.Index(list(self.key), dtype=object).get_indexer(values.astype(object))
            return to_rgba_array([*self.key.values(), GREY])[codes]
        colors = self.key.to_rgba(_plain(values).to_numpy(float))
        return np.where(values.isna().to_numpy()[:, None], to_rgba(GREY), colors)

    def explain(self, ax: Axes, is_own_figure: bool) -> None:
        """Put a key beside some axes, or beside their figure if that is ours."""
        title = printable(self.name, NAME_WIDTH)
        if not isinstance(self.key, dict):
            beside = ax.figure.axes if is_own_figure else ax
            bar = ax.figure.colorbar(self.key, ax=beside, aspect=40, pad=0.02)
            bar.set_label(title, **LITERAL)
            bar.ax.tick_params(labelsize="small")
            if self.is_dated:
                bar.locator = dates.AutoDateLocator()
                bar.formatter = dates.ConciseDateFormatter(bar.locator)
            return
        dots = [Line2D([], [], marker="o", ls="", color=hue) for hue in self.key.values()]
        labels = [printable(str(level).removesuffix(".0"), NAME_WIDTH) for level in self.key]
        style: dict[str, Any] = {"title": title, "frameon": False, "fontsize": "small"}
        if is_own_figure:
            legend = ax.figure.legend(dots, labels, loc="outside right upper", **style)
        else:
            legend = ax.legend(dots, labels, loc="upper left", bbox_to_anchor=(1, 1), **style)
        for text in (legend.get_title(), *legend.get_texts()):
            text.set(**LITERAL)


def _plain(values: pd.Series) -> pd.Series:
    return pd.Series(dates.date2num(values)) if is_datetime64_any_dtype(values) else values
