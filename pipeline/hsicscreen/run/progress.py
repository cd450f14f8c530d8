"""What a run says while it works: on standard error, in its log, and to `status`."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic, strftime
from typing import Self

from tqdm import tqdm

from hsicscreen.store.folder import Folder
from hsicscreen.store.status import Position, format_duration

#: Fresh enough for a person who asks for the status, and no load on a shared file system.
_POSITION_SECONDS = 1.0
#: An overnight run logs a few thousand lines.
_LINE_SECONDS = 10.0
_BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left"


class Progress:
    """Reports on a run in `folder`. When not `enabled`, standard error stays silent."""

    def __init__(self, folder: Folder, enabled: bool) -> None:
        self._folder = folder
        self._enabled = enabled
        # Jupyter's stream is no terminal, but it redraws a line as one does.
        self._is_in_notebook = "ipykernel" in sys.modules and not sys.stderr.isatty()
        self._draws_bars = enabled and (sys.stderr.isatty() or self._is_in_notebook)
        self._start = monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, Exception):
            self._log("Failed:\n" + "".join(traceback.format_exception(error)).rstrip())
        elif error is not None:
            self._log("Stopped")
        elif self._is_in_notebook:  # Or the cell would keep the blank of the last bar.
            self.say(f"Done in {format_duration(monotonic() - self._start)}")

    def say(self, text: str) -> None:
        """Show and log a message."""
        self._log(text)
        if self._enabled:
            tqdm.write(text, file=sys.stderr)

    @contextmanager
    def stage(self, name: str, total: float, done: float = 0) -> Iterator[Callable[[float], None]]:
        """Follow `total` units of work, `done` of them by an earlier run. Yields `advance`."""
        start = last_position = last_line = monotonic()
        done_before = done

        def position() -> Position:
            pace = (monotonic() - start) / (done - done_before) if done > done_before else None
            return Position(
                stage=name,
                fraction=min(done / total, 1) if total else 0,
                seconds_left=pace and pace * max(total - done, 0),
            )

        def advance(amount: float = 1) -> None:
            nonlocal done, last_position, last_line
            done += amount
            bar.update(min(amount, total - bar.n))
            now = monotonic()
            if now - last_position >= _POSITION_SECONDS:
                last_position = now
                self._record(position())
            if now - last_line >= _LINE_SECONDS:
                last_line = now
                self._line(str(position()))

        self._record(position())
        self._line(f"{position()} already done" if done else name)
        timings = self._folder.manifest.timings
        with tqdm(
            desc=name,
            total=total,
            initial=done,
            file=sys.stderr,
            disable=not self._draws_bars,
            leave=False,
            smoothing=0,
            bar_format=_BAR_FORMAT,
        ) as bar:
            try:
                yield advance
            finally:
                seconds = monotonic() - start
                timings[name] = round(timings.get(name, 0) + seconds, 3)
        self._log(f"{name}: done in {format_duration(seconds)}")

    def _line(self, text: str) -> None:
        """Say what a bar would show."""
        (self._log if self._draws_bars else self.say)(text)

    # A report that cannot be written is no reason to lose a run.

    def _log(self, text: str) -> None:
        with suppress(OSError):
            self._folder.log(f"{strftime('%Y-%m-%d %H:%M:%S')}  {text}\n")

    def _record(self, position: Position) -> None:
        with suppress(OSError):
            self._folder.report(position.model_dump_json())
