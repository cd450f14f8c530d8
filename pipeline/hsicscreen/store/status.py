"""How far the screen in a folder has come, as seen from outside its run."""

from dataclasses import dataclass

from pydantic import BaseModel

from hsicscreen.files import Location, Url, modified
from hsicscreen.store.contents import INCOMING, LOG, MANIFEST, SCRATCH
from hsicscreen.store.folder import POSITION, holds_whole_screen, successors
from hsicscreen.store.lock import is_locked
from hsicscreen.store.manifest import Manifest
from hsicscreen.store.tenure import Tenure

_EARLIER = "The folder holds the earlier screen, whole, until the new one is."


class Position(BaseModel):
    """Where a run last said that it was."""

    stage: str
    fraction: float
    #: In this stage; None before there is a pace to go by.
    seconds_left: float | None = None

    def __str__(self) -> str:
        left = "" if self.seconds_left is None else f", {format_duration(self.seconds_left)} left"
        return f"{self.stage}: {int(100 * self.fraction)}%{left}"

    @classmethod
    def read(cls, directory: Location) -> "Position | None":
        """The latest position in an output folder."""
        try:
            files = (directory / SCRATCH).glob(f"*/{POSITION}")
            latest = max(files, key=modified)
            return cls.model_validate_json(latest.read_bytes())
        except (ValueError, OSError):  # There is none, or the run has just removed it.
            return None


@dataclass(frozen=True)
class Status:
    """Printing it gives lines for a person, led by the state."""

    #: running, stopped, killed, failed or complete.
    state: str
    lines: tuple[object, ...]
    position: Position | None = None
    #: Only of a complete screen.
    manifest: Manifest | None = None

    def __str__(self) -> str:
        return "\n".join(str(line) for line in (self.state, *self.lines) if line)


def read_status(directory: Location) -> Status:
    position = Position.read(directory)
    earlier = _EARLIER if holds_whole_screen(directory) else None
    if Tenure.is_held(directory) if isinstance(directory, Url) else is_locked(directory):
        return Status("running", (position or "Starting", earlier), position)
    stored = Manifest.read(directory) if (directory / MANIFEST).exists() else None
    if (directory / INCOMING / MANIFEST).exists() or (stored and stored.is_publishing):
        return Status(
            "killed", ("The screen is whole. Run the same command to put its files in place.",)
        )
    waiting = [] if (directory / INCOMING).exists() else successors(directory)
    manifest, home = waiting[0] if waiting else (stored or Manifest.read(directory), directory)
    if manifest.state == "complete":
        counts = (
            f"{manifest.n_samples:,} samples × {manifest.n_variables:,} variables:"
            f" {manifest.n_tests:,} tests, {manifest.n_discoveries:,} discoveries and"
            f" {manifest.n_rows:,} rows in {format_duration(sum(manifest.timings.values()))}"
        )
        return Status("complete", (counts,), manifest=manifest)
    state = manifest.state if manifest.state in ("stopped", "failed") else "killed"
    advice = f"Run the same command to resume. The log is {home / LOG}"
    return Status(state, (position, manifest.error, earlier, advice), position)


def format_duration(seconds: float) -> str:
    """A span of time in its two largest units.

    Examples
    --------
    >>> format_duration(4.2), format_duration(200), format_duration(7500)
    ('4 s', '3 min 20 s', '2 h 5 min')
    """
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
