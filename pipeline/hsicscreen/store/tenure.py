"""One run at a time in a store, which has no lock but lists whatever has been written to it.

A run writes a claim under a new name, and holds the folder if it then lists no other. A claim is
never written twice, so a run that finds its own gone has lost the folder for good. Beside the
claim lie a file that it rewrites as a sign of life, and the drafts of what it writes elsewhere.
"""

import random
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from hsicscreen.errors import RunError
from hsicscreen.files import Url
from hsicscreen.files.temporary import has_ended, this_process
from hsicscreen.files.urls import remove

_CLAIMS, _CLAIM, _BEAT = ".hsicscreen.lock.claims", "claim", "beat"
#: A run gives a sign of life this often, and counts as dead after this long a silence.
BEAT_SECONDS, _SILENCE_SECONDS = 2.0, 20.0


@dataclass(frozen=True)
class Tenure:
    """One run's claim to a folder."""

    folder: Url
    name: str

    @classmethod
    def take(cls, folder: Url) -> Self:
        """Raises `TimeoutError` if a live run has the folder, and waits out a dead one."""
        while True:
            own = cls(folder, f"{this_process()}-{uuid.uuid4().hex}")
            try:
                for rival in cls._listed(folder):
                    own._outlast(rival)
                own.beat()
                own._file(_CLAIM).write_bytes(b"")
                if cls._listed(folder) == [own]:
                    own._sweep()
                    return own
            except BaseException:
                own.give_up()
                raise
            own.give_up()  # Two came at once.
            time.sleep(random.uniform(0, BEAT_SECONDS / 2))

    @classmethod
    def is_held(cls, folder: Url) -> bool:
        """By this machine's clock, since a reader cannot write to learn the store's."""
        return any(time.time() - run._last_beat() < _SILENCE_SECONDS for run in cls._listed(folder))

    def beat(self) -> None:
        self._file(_BEAT).write_bytes(b"")

    def check(self) -> None:
        if not self._file(_CLAIM).exists():
            raise RunError(
                f"Another run has taken over {self.folder}, as this one was silent for"
                f" {_SILENCE_SECONDS:.0f} seconds. This one stops, and changes nothing."
            )

    def write(self, file: Url, contents: bytes) -> None:
        """A successor removes the drafts, so not even a request that was on its way succeeds."""
        draft = self._file(file.name.replace(".", "-"))
        draft.write_bytes(contents)
        self.check()
        self.copy(draft, file)

    def copy(self, source: Url, file: Url) -> None:
        try:
            file.copy_from(source)
        except FileNotFoundError:
            self.check()
            raise

    def remove(self, files: list[Url]) -> None:
        """They were listed before this check, so no successor has written them."""
        if files:
            self.check()
            remove(files)

    def give_up(self) -> None:
        with suppress(OSError):  # It then lapses.
            remove((self.folder / _CLAIMS).rglob(f"{self.name}.*"))

    @classmethod
    def _listed(cls, folder: Url) -> list[Self]:
        return [cls(folder, file.stem) for file in (folder / _CLAIMS).rglob(f"*.{_CLAIM}")]

    def _sweep(self) -> None:
        """Remove the drafts of earlier runs. Any that comes later fails its `check`."""
        self.remove([f for f in (self.folder / _CLAIMS).files() if f.stem != self.name])

    def _outlast(self, rival: Self) -> None:
        """End its claim once it has been silent for long enough, by the store's clock."""
        self.beat()
        first, now = rival._last_beat(), self._last_beat()
        deadline = time.monotonic() + _SILENCE_SECONDS - max(now - first, 0)
        while first and time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 4)
            if not (last := rival._last_beat()):
                break
            if last != first:
                raise TimeoutError
        rival._file(_CLAIM).unlink()

    def _last_beat(self) -> float:
        """Zero if the run has ended."""
        with suppress(FileNotFoundError):
            return 0 if has_ended(self.name) else self._file(_BEAT).modified()
        return 0

    def _file(self, kind: str) -> Url:
        return self.folder / _CLAIMS / f"{self.name}.{kind}"
