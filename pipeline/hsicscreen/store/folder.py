"""The life of an output folder: claimed, begun, resumed and published.

A kill at any moment leaves a folder that the next `claim` understands. A finished screen stays in
place until its successor is whole: that one keeps even its manifest and log in scratch.
"""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from hsicscreen.errors import InputError, RunError
from hsicscreen.files import Location, Url, modified
from hsicscreen.store.atomic import TEMPORARY_GLOB, is_disk_full
from hsicscreen.store.contents import INCOMING, LOG, MANIFEST, PAIRS, SCRATCH, STAGED
from hsicscreen.store.copying import StoreHold
from hsicscreen.store.lock import LOCK_GLOB
from hsicscreen.store.manifest import FORMAT_VERSION, Manifest
from hsicscreen.store.renaming import DiskHold

POSITION = "position.json"
#: A folder that holds only these counts as empty.
_IGNORED = (LOCK_GLOB, SCRATCH, TEMPORARY_GLOB, ".DS_Store", "lost+found")


class Hold(Protocol):
    """The only run's means to change a folder. It takes paths or URLs, as the folder is."""

    def settle(self) -> bool:
        """Tidy up after a killed run. Returns whether its publishing had to be finished."""

    def prepare(self, scratch: Any) -> None:
        """Make scratch ready, and cut off the tasks of earlier runs."""

    def record(self, manifest: Manifest, home: Any) -> None:
        """Write the manifest for good."""

    def jot(self, file: Any, text: str) -> None:
        """Replace a file that may lag, or be lost."""

    def append(self, file: Any, text: str) -> None:
        """Add to such a file."""

    def move_in(self, manifest: Manifest, scratch: Any) -> None:
        """Put the manifest and the log from scratch in place of those of an unfinished screen."""

    def discard(self, scratch: Any) -> None:
        """Remove a screen's scratch."""

    def publish(self, manifest: Manifest, staged: Any, log: Any) -> None:
        """Put the staged files in place. `manifest` is marked whole once readers may get them."""


class Folder:
    """An output folder that this process has claimed."""

    def __init__(
        self, path: Location, hold: Hold, manifest: Manifest, home: Location | None = None
    ) -> None:
        self.path, self._hold = path, hold
        self.manifest = manifest
        self.scratch = path / SCRATCH / manifest.id
        if isinstance(self.scratch, Url):  # Copies of its files are good for this run.
            self.scratch = replace(self.scratch, era=uuid.uuid4().hex)
        self.staged = self.scratch / STAGED
        #: Where the manifest and the log lie: in the folder itself, or in scratch.
        self.home = home or self.scratch
        #: A screen that ends before it is begun leaves no trace.
        self._is_begun = home is not None

    @property
    def is_complete(self) -> bool:
        return self.manifest.is_whole

    def log(self, text: str) -> None:
        self._hold.append(self.home / LOG, text)

    def report(self, position: str) -> None:
        """Say how far the run has come, for `status`."""
        self._hold.jot(self.scratch / POSITION, position)

    def begin(self) -> None:
        """Take the place of any unfinished screen."""
        self._is_begun = True
        self._hold.record(self.manifest, self.home)
        if self.home != self.path and not holds_whole_screen(self.path):
            self._hold.move_in(self.manifest, self.scratch)
            self.home = self.path
        for other in {*self.scratch.parent.iterdir()} - {self.scratch}:
            self._hold.discard(other)

    def publish(self) -> None:
        """Put the staged results in place of the folder's."""
        self._hold.publish(self.manifest, self.staged, self.home / LOG)

    def _open(self) -> None:
        if not self.is_complete:
            self._hold.prepare(self.scratch)
            self.manifest.state, self.manifest.error = "running", None
            self._hold.record(self.manifest, self.home)

    def _close(self, error: BaseException | None) -> None:
        with suppress(OSError):  # On a full disk, the first error is the one to show.
            if not self._is_begun:
                self._hold.discard(self.scratch)
            elif not self.is_complete:
                has_failed = isinstance(error, Exception)
                self.manifest.state = "failed" if has_failed else "stopped"
                self.manifest.error = str(error) if has_failed else None
                self._hold.record(self.manifest, self.home)


@contextmanager
def claim(directory: Location, fresh: Manifest, *, overwrite: bool) -> Iterator[Folder]:
    """Hold `directory` for the screen that `fresh` describes, resuming it if it is there."""
    path = directory.expanduser().resolve() if isinstance(directory, Path) else directory
    with _explaining_full_disk(path), _held(path) as hold:
        folder = _choose_screen(path, hold, fresh, overwrite)
        try:
            with _explaining_full_disk(path):
                folder._open()
                yield folder
        except BaseException as error:
            folder._close(error)
            raise
        folder._close(None)


def holds_whole_screen(path: Location) -> bool:
    return (path / PAIRS).is_dir() and Manifest.read(path).state == "complete"


def successors(path: Location) -> list[tuple[Manifest, Location]]:
    """The screens that wait in scratch to take the folder, and where. The latest is first."""
    found = {}
    for file in (path / SCRATCH).glob(f"*/{MANIFEST}"):
        # It is damaged, or its run has just moved it.
        with suppress(InputError, FileNotFoundError, PermissionError):
            found[modified(file), str(file)] = Manifest.read(file.parent), file.parent
    return [found[time] for time in sorted(found, reverse=True)]


@contextmanager
def _held(path: Location) -> Iterator[Hold]:
    with ExitStack() as stack:
        try:
            _refuse_foreign_files(path)
            taking: Any = DiskHold.take(path) if isinstance(path, Path) else StoreHold.take(path)
            hold: Hold = stack.enter_context(taking)
        except TimeoutError:
            raise InputError(
                f"Another run is using {path}. Wait for it, stop it, or choose another folder."
            ) from None
        except OSError as error:
            if is_disk_full(error):
                raise
            has_no_bucket = isinstance(path, Url) and isinstance(error, FileNotFoundError)
            reason = "there is no such bucket" if has_no_bucket else error.strerror or error
            raise InputError(f"Cannot use {path} as the output folder: {reason}.") from None
        yield hold


def _refuse_foreign_files(path: Location) -> None:
    if isinstance(path, Url) and path.service.protocol in ("http", "https"):
        raise OSError("a web server can only be read")
    if path.is_file():
        raise OSError("it is a file")
    entries = path.iterdir() if path.exists() else []
    names = sorted(entry.name for entry in entries if not any(map(entry.match, _IGNORED)))
    if names and MANIFEST not in names and INCOMING not in names:
        raise InputError(
            f"{path} holds files that are not a screen, such as {names[0]!r}."
            " Choose a new or empty folder."
        )


def _choose_screen(path: Location, hold: Hold, fresh: Manifest, overwrite: bool) -> Folder:
    """The screen that was asked for if the folder has it, whole or in part, or else a new one."""
    was_publishing = hold.settle()
    stored = [(Manifest.read(path), path)] if (path / MANIFEST).exists() else []
    if stored and not overwrite and (differences := stored[0][0].differences(fresh)):
        is_gaussian = stored[0][0].settings.get("kernel") == "gaussian"
        keeps = is_gaussian and fresh.has_views and len(differences) == 1
        raise InputError(
            "\n  ".join([f"{path} holds a different screen:", *differences])
            + ("\nAdd --kernel gaussian to keep it, choose" if keeps else "\nChoose")
            + " another folder, or replace that screen with --overwrite."
        )
    for manifest, home in (*stored, *successors(path)):
        folder = Folder(path, hold, manifest, home)
        if folder.is_complete:
            can_serve = holds_whole_screen(path) and (was_publishing or not overwrite)
        else:  # The same command resumes, --overwrite and all: a requeued batch job repeats it.
            is_readable = folder.scratch.is_dir() and manifest.format_version == FORMAT_VERSION
            can_serve = is_readable and (manifest.overwrites or not overwrite)
        if can_serve and not manifest.differences(fresh):
            manifest.inputs = fresh.inputs  # The same contents may have moved.
            return folder
    fresh.overwrites = overwrite
    return Folder(path, hold, fresh)


@contextmanager
def _explaining_full_disk(path: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise disk_full_error(path) from error
        raise


def disk_full_error(path: Location) -> RunError:
    disk = f"holds {path}" if isinstance(path, Path) else "holds temporary files (TMPDIR)"
    return RunError(
        f"The disk or quota that {disk} is full. Free some space and run the same command"
        " to resume, or keep fewer rows with --max-q or --top-k."
    )
