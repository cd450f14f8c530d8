"""A file or a folder in a store, with the methods of `pathlib.Path` that a screen uses."""

import glob
import posixpath
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self, TypeVar

from hsicscreen.files import cache
from hsicscreen.files.service import Service

T = TypeVar("T")
Item = TypeVar("Item")

#: Requests that are in flight together where there is one for each of many files.
_AT_ONCE = 16
#: What stores call the thing that changes with a file's contents, the most telling first.
_VERSIONS = ("ETag", "etag", "Last-Modified", "last_modified", "mtime", "modify", "created")


@dataclass(frozen=True, repr=False)
class Url:
    """It prints without its credentials."""

    service: Service
    #: The bucket or the host, and all that follows it.
    path: str
    #: What the listing said that this came from, which spares a request for each file.
    listed: Mapping[str, Any] | None = field(default=None, compare=False)
    #: Set where a file is never rewritten with other contents, so that a copy of it stays good.
    era: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.service.protocol}://{self.path}"

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"

    def __lt__(self, other: Self) -> bool:
        return self.path.split("/") < other.path.split("/")

    def __truediv__(self, name: str | PurePosixPath) -> Self:
        return self._at(posixpath.join(self.path, name))

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def stem(self) -> str:
        return self.name.removesuffix(self.suffix)

    @property
    def parent(self) -> Self:
        return self._at(posixpath.dirname(self.path))

    @property
    def parents(self) -> list[Self]:
        """Up to the bucket."""
        return [self.parent, *self.parent.parents] if "/" in self.path.strip("/") else []

    def with_name(self, name: str) -> Self:
        return self._at(self.path.removesuffix(self.name) + name)

    def with_suffix(self, suffix: str) -> Self:
        return self.with_name(self.stem + suffix)

    def relative_to(self, folder: Any) -> PurePosixPath:
        return PurePosixPath(self.path).relative_to(folder.path)

    def match(self, pattern: str) -> bool:
        return PurePosixPath(self.path).match(pattern)

    def looked_up(self) -> Self:
        """The same, which answers with no further request what it is and what its size is."""
        with suppress(FileNotFoundError):
            return replace(self, listed=self._info())
        return replace(self, listed={"type": None})

    def exists(self) -> bool:
        return self._kind() is not None

    def is_file(self) -> bool:
        return self._kind() == "file"

    def is_dir(self) -> bool:
        return self._kind() == "directory"

    def size(self) -> int:
        return self._info()["size"] or 0

    def version(self) -> str:
        """Changes when the file does."""
        info = self._info()
        return f"{info['size']} {next((info[name] for name in _VERSIONS if name in info), '')}"

    def modified(self) -> float:
        """In seconds, by the store's clock."""
        return self.request(lambda fs, path: fs.modified(path)).timestamp()

    def iterdir(self) -> list[Self]:
        return self._listing(lambda fs, path: fs.ls(path, detail=True))

    def files(self) -> list[Self]:
        """All that lie below it, at any depth."""

        def find(fs: Any, path: str) -> Iterable[Mapping[str, Any]]:
            return fs.find(path, detail=True, **_strictly(fs)).values()

        return self._listing(find)

    def rglob(self, pattern: str) -> list[Self]:
        """A store's folders are no more than the beginnings of the names of its files."""
        files = self.files()
        above = {folder for file in files for folder in file.parents} - {self, *self.parents}
        folders = (replace(folder, listed={"type": "directory"}) for folder in above)
        return [entry for entry in (*folders, *files) if entry.match(pattern)]

    def glob(self, pattern: str) -> list[Self]:
        first, _, rest = pattern.partition("/")
        if glob.has_magic(first):
            found = [entry for entry in self.iterdir() if entry.match(first)]
        else:
            found = [self / first] if rest or (self / first).exists() else []
        return [below for folder in found for below in folder.glob(rest)] if rest else found

    def read_bytes(self, start: int | None = None, stop: int | None = None) -> bytes:
        return self.request(lambda fs, path: fs.cat_file(path, start=start, end=stop))

    def read_text(self, encoding: str) -> str:
        return self.read_bytes().decode(encoding)

    def open(self, mode: str = "rb") -> IO[bytes]:
        """For reading, from a copy on this machine."""
        with self.fetched() as copy:
            return copy.open(mode)

    def fetched(self, check: Callable[[Path], None] = lambda _: None) -> cache.Loan:
        """A copy on this machine, which stays for the block. A new one has to pass `check`."""

        def download(copy: Path) -> None:
            self.request(lambda fs, path: fs.get_file(path, str(copy)))
            check(copy)

        return cache.borrow(self._identity(), download)

    def write_bytes(self, contents: bytes) -> None:
        self._write(lambda fs, path: fs.pipe_file(path, contents))

    def upload(self, file: Path) -> None:
        """In an era, this machine keeps `file` as its copy."""
        self._write(lambda fs, path: fs.put_file(str(file), path))
        if self.era:
            cache.adopt(self._identity(), file)

    def copy_from(self, source: Self) -> None:
        """Within the store."""
        self._write(lambda fs, path: fs.cp_file(source._within(fs), path))

    def unlink(self, missing_ok: bool = True) -> None:
        """Stores do not say whether it was there."""
        with suppress(FileNotFoundError):
            self.request(lambda fs, path: fs.rm_file(path))

    def request(self, send: Callable[[Any, str], T]) -> T:
        """Call `send` with fsspec's file system and its name for this file, until it succeeds."""

        def attempt() -> T:
            fs = self.service.filesystem(self.path.partition("/")[0])
            return send(fs, self._within(fs))

        return self.service.request(self, attempt)

    def _at(self, path: str) -> Self:
        return replace(self, path=path, listed=None)

    def _within(self, fs: Any) -> str:
        return fs._strip_protocol(self.service.address(self.path))

    def _identity(self) -> tuple[str, ...]:
        return str(self), self.service.query, self.era or self.version()

    def _info(self) -> Mapping[str, Any]:
        return self.listed or self.request(lambda fs, path: fs.info(path))

    def _kind(self) -> str | None:
        """fsspec's own `exists` answers no to any failure."""
        try:
            return self._info()["type"] if self.path else None  # Above the buckets is no folder.
        except FileNotFoundError:
            return None

    def _listing(self, entries: Callable[[Any, str], Iterable[Mapping[str, Any]]]) -> list[Self]:
        def below(fs: Any, path: str) -> list[Self]:
            start = f"{path.rstrip('/')}/"
            return [
                replace(self._at(f"{self.path}/{name.removeprefix(start)}"), listed=info)
                for info in entries(fs, path)
                # Consoles mark a folder with an empty file whose name ends in a slash.
                if not (info["name"].endswith("/") and info["type"] == "file")
                and (name := info["name"].rstrip("/")).startswith(start)
            ]

        try:
            return sorted(self.request(below))
        except FileNotFoundError:
            return []

    def _write(self, send: Callable[[Any, str], object]) -> None:
        def write(fs: Any, path: str) -> None:
            try:
                send(fs, path)
            except FileNotFoundError:
                if fs.async_impl:  # These have no folders, and would make a bucket.
                    raise
                fs.makedirs(fs._parent(path), exist_ok=True)
                send(fs, path)

        self.request(write)


def _strictly(fs: Any) -> dict[str, str]:
    """fsspec's general walk skips a folder that it fails to list. Object stores have their own."""
    return {} if fs.async_impl else {"on_error": "raise"}


def concurrently(function: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
    """`map` for requests, whose time is spent waiting."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(function, items))


def remove(files: list[Url]) -> None:
    """Files of one store, in as few requests as it allows."""
    with suppress(FileNotFoundError):
        if files and not any(glob.has_magic(file.path) for file in files):  # `rm` would expand it.
            files[0].request(lambda fs, _: fs.rm([file._within(fs) for file in files]))
            return
    concurrently(Url.unlink, files)
