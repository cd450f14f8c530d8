"""An output folder on a file system, which a lock guards and renames change."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from hsicscreen.store.atomic import atomic, discard, sweep, sync
from hsicscreen.store.contents import FILES, INCOMING, LOG, MANIFEST, SCRATCH, STAGED
from hsicscreen.store.lock import locked
from hsicscreen.store.manifest import Manifest


@dataclass(frozen=True)
class DiskHold:
    """See `folder.Hold`."""

    path: Path

    @classmethod
    @contextmanager
    def take(cls, path: Path) -> Iterator["DiskHold"]:
        """Make and lock the folder. What was made goes again if nothing is left in it."""
        with ExitStack() as stack:
            for made in reversed(list(takewhile(lambda p: not p.exists(), (path, *path.parents)))):
                made.mkdir(exist_ok=True)
                stack.callback(_remove_if_empty, made)
            stack.enter_context(locked(path))
            yield cls(path)

    def settle(self) -> bool:
        if was_publishing := (self.path / INCOMING).exists():
            self._install()
        sweep(self.path, deep=False)
        return was_publishing

    def prepare(self, scratch: Path) -> None:
        sweep(scratch, deep=True)
        (scratch / STAGED).mkdir(parents=True, exist_ok=True)

    def record(self, manifest: Manifest, home: Path) -> None:
        manifest.write(home)

    def jot(self, file: Path, text: str) -> None:
        with atomic(file) as temporary:
            temporary.write_text(text, encoding="utf-8")

    def append(self, file: Path, text: str) -> None:
        with file.open("a", encoding="utf-8") as opened:
            opened.write(text)

    def move_in(self, manifest: Manifest, scratch: Path) -> None:
        self._clear()
        (scratch / MANIFEST).replace(self.path / MANIFEST)
        with suppress(FileNotFoundError):
            (scratch / LOG).rename(self.path / LOG)

    def discard(self, scratch: Path) -> None:
        discard(scratch)
        _remove_if_empty(scratch.parent)

    def publish(self, manifest: Manifest, staged: Path, log: Path) -> None:
        sweep(staged, deep=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(log, staged / LOG)
        manifest.model_copy(update={"state": "complete"}).write(staged)
        for path in (*staged.rglob("*"), staged):
            sync(path)
        staged.rename(self.path / INCOMING)  # From here on, readers get the new screen.
        manifest.state = "complete"
        self._install()

    def _install(self) -> None:
        """Move the incoming screen in, or go on doing so. A manifest leaves and comes last."""
        path, incoming = self.path, self.path / INCOMING
        if (incoming / MANIFEST).exists():
            sync(path)
            if (path / MANIFEST).exists():
                self._clear()
                (path / MANIFEST).unlink()
                sync(path)
            for name in (*FILES, MANIFEST):
                if (incoming / name).exists():
                    (incoming / name).rename(path / name)
            sync(path)
        discard(path / SCRATCH)
        shutil.rmtree(incoming)

    def _clear(self) -> None:
        for name in reversed(FILES):
            discard(self.path / name)


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
