"""A finished screen, with its plots, exports, report and summary."""

import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hsicscreen.files import Location, PathOrUrl
from hsicscreen.results.exports import Exports
from hsicscreen.results.queries import Queries
from hsicscreen.results.stored import Names
from hsicscreen.results.summary import facts
from hsicscreen.results.values import Tables
from hsicscreen.settings import resolve

if TYPE_CHECKING:
    import dask.dataframe

    from hsicscreen.results.plots import Plots


class Result(Queries):
    """A finished screen. Its rows stay on disk until they are asked for.

    `hsicscreen.screen` and `hsicscreen.load` return one.

    Attributes
    ----------
    directory : pathlib.Path
        Or for a screen in a store, an object whose `str` is the URL.
    manifest : Manifest
        Settings, counts, versions and timings.
    """

    @property
    def plot(self) -> "Plots":
        """Plots, such as `result.plot.top(nonlinear=True)`."""
        from hsicscreen.results.plots import Plots

        return Plots(self)

    @property
    def export(self) -> Exports:
        """Files for other programs, such as `result.export.edges("edges.csv")`."""
        return Exports(self)

    def to_dask(
        self, involving: Names | None = None, *, columns: Sequence[str] | None = None, **where: Any
    ) -> "dask.dataframe.DataFrame":
        """The rows of `pairs`, which takes the same arguments, as a lazy Dask DataFrame.

        A temporary screen lasts for as long as the frame, or any that is made from it.

        Examples
        --------
        >>> import hsicscreen
        >>> table = {"x": range(50), "y": range(50), "z": [0, 1] * 25}
        >>> pairs = hsicscreen.screen(table, progress=False).to_dask()
        >>> pairs[pairs.qvalue < 0.01][["x", "y"]].compute().to_numpy().tolist()
        [['x', 'y']]
        """
        from hsicscreen.run.collection import to_dask

        return to_dask(self.stored, self.stored.filter(involving, **where), columns)

    def report(
        self, path: PathOrUrl | None = None, *, data: Any = None, overwrite: bool = False
    ) -> Location:
        """Write one self-contained HTML page, and return its path.

        Parameters
        ----------
        path : path or URL, optional
            By default report.html in the screen's folder, which is always replaced. If that folder
            is temporary, a file in the current one that is named after the screen.
        data : table, optional
            The input, if it has moved or was passed from memory.
        overwrite : bool
            Replace `path` if it exists.
        """
        from hsicscreen.results.report import write_report

        if path is None:
            lasting = Path.cwd() / f"report-{self.manifest.id[:8]}.html"
            path = lasting if self.stored.is_temporary else self.directory / "report.html"
            overwrite = True
        write_report(self, path, data, overwrite)
        return self.stored.location(path)

    def summary(self) -> str:
        """What was screened, what was found and where the files are."""
        return "\n".join(f"{label:<12} {text}" for label, text in self._summary_lines())

    def __repr__(self) -> str:
        return f"<hsicscreen.Result>\n{self.summary()}"

    def _repr_html_(self) -> str:
        # tex2jax_ignore and mathjax_ignore keep Jupyter from typesetting a name like $x_1$.
        rows = "".join(
            f'<tr><th>{label}</th><td style="text-align: left">{html.escape(text)}</td></tr>'
            for label, text in self._summary_lines()
        )
        return (
            f'<table class="tex2jax_ignore mathjax_ignore">{rows}</table>'
            "<p>Try <code>.top(nonlinear=True)</code>, <code>.plot.top()</code>"
            " or <code>.report()</code>.</p>"
        )

    @staticmethod
    def _computed(settings: Mapping[str, Any], tables: Tables) -> Tables:
        from hsicscreen.run.lazy import computed

        return computed(tables, resolve(settings))

    def _summary_lines(self) -> list[tuple[str, str]]:
        fate = " (temporary; pass out= to keep them)" if self.stored.is_temporary else ""
        return [*facts(self), ("Files", f"{self.directory}{fate}")]


def load(directory: PathOrUrl, storage_options: Mapping[str, Any] | None = None) -> Result:
    """Open the finished screen in a folder.

    Parameters
    ----------
    directory : path or URL
        The `out` of `screen`, or the `-o` of `hsicscreen run`.
    storage_options : dict, optional
        fsspec's options for a URL.

    Raises
    ------
    InputError
        If the folder holds no screen, or one that has not finished.
    """
    return Result(directory, storage_options=storage_options)
