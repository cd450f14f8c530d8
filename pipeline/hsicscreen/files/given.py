"""The paths and URLs that users give, and their contents as files on this machine."""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, TypeGuard

from hsicscreen.errors import InputError
from hsicscreen.files import cache
from hsicscreen.files.service import Service
from hsicscreen.files.urls import Url, concurrently

Location = Path | Url
#: A location as it is given.
PathOrUrl = str | PathLike[str] | Url

#: `Path` folds the // of a URL, and a single letter is a drive. fsspec's caches are of no use here.
_SCHEME = re.compile(r"(?:\w*cached?::)*([a-z][a-z0-9+.-]+):(//|[/\\])", re.IGNORECASE)
_CHAIN = re.compile(r"^\w+::\w+://|://.*::\w+://")
#: A password may hold a slash, but a port and a path are no password.
_LOGIN = re.compile(r"([^/?]*|[^/?:]+:(?!\d+/)[^?]*)@")
_QUERY = re.compile(r"\?[^?=]*=.*", re.DOTALL)
_ON_THIS_MACHINE = ("file", "local")
#: In these, what stands before the @ is a container.
_AZURE = ("abfs", "abfss", "az", "wasb", "wasbs")


def is_path(given: Any) -> TypeGuard[PathOrUrl]:
    """Whether it names a file or a folder, anywhere."""
    return isinstance(given, str | PathLike | Url)


def location(given: PathOrUrl, options: Mapping[str, Any] | None = None) -> Location:
    """A URL with fsspec's options, flat or under its protocol, or a path with ~ expanded.

    Examples
    --------
    >>> location("https://me:secret@example.org/table.csv?signature=secret")
    Url('https://example.org/table.csv')
    """
    if isinstance(given, Url):
        return given
    text = given if isinstance(given, str) else str(Path(given))
    scheme = _SCHEME.match(text)
    if _CHAIN.search(text[scheme.start(1) if scheme else 0 :]):
        raise InputError("URLs that are chained with :: cannot be used. Name the file by itself.")
    if not scheme:
        return Path(text).expanduser()
    protocol, rest = scheme[1].lower(), text[scheme.end() :]
    if protocol in _ON_THIS_MACHINE:
        return Path(rest if scheme[2] == "//" else f"/{rest}").expanduser()
    if scheme[2] != "//":
        raise InputError(f"A URL starts with {protocol}://. Pass it as text: Path drops a slash.")
    login = None if protocol in _AZURE else _LOGIN.match(rest)
    rest = rest[login.end() if login else 0 :]
    query = found[0] if (found := _QUERY.search(rest)) else ""
    service = Service(protocol, login[1] if login else "", query, _meant_for(protocol, options))
    return Url(service, rest.removesuffix(query).rstrip("/"))


def locations(
    given: Mapping[str, PathOrUrl], options: Mapping[str, Any] | None
) -> dict[str, Location]:
    """Absolute, for the workers' sake. No store is sent the options that are meant for another."""
    found = {name: location(each, options) for name, each in given.items()}
    protocols = sorted({url.service.protocol for url in found.values() if isinstance(url, Url)})
    if options and len(protocols) > 1 and not _is_by_protocol(options):
        raise InputError(
            f"The URLs are of {' and '.join(protocols)}, so put each storage option under its"
            f" protocol, as in {protocols[-1]}.anon=true."
        )
    return {name: p.absolute() if isinstance(p, Path) else p for name, p in found.items()}


def location_beside(first: Location, given: PathOrUrl, options: Mapping[str, Any]) -> Location:
    """With the options that were given for `first`, unless those are for another kind of store."""
    other = location(given, options)
    if isinstance(first, Url) and isinstance(other, Url) and not _is_by_protocol(options):
        return other if first.service == other.service else location(given)
    return other


def readable(file: Location) -> cache.Loan:
    """The file itself, or a copy of it that stays for the block."""
    return file.fetched() if isinstance(file, Url) else nullcontext(file)


@contextmanager
def writable(file: Location) -> Iterator[Path]:
    """The file itself, or one that is uploaded at the end of the block."""
    if isinstance(file, Path):
        yield file
        return
    draft = cache.new_path()
    try:
        yield draft
        file.upload(draft)
    finally:
        draft.unlink(missing_ok=True)


def gathered(main: Url, files: Sequence[Any], directory: Path) -> Path:
    """The copy of a file or a folder, in a new folder of `directory` with those of `files`."""
    folder = Path(mkdtemp(dir=directory))

    def gather(file: Url) -> None:
        name = file.relative_to(main.parent)
        if ".." in name.parts:
            raise InputError(f"{file} has .. in its name, and cannot be copied.")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with file.fetched() as copy:
            try:
                (folder / name).hardlink_to(copy)
            except OSError:  # It is another disk.
                shutil.copyfile(copy, folder / name)

    concurrently(gather, files)
    return folder / main.name


def size_of(file: Location) -> int:
    return file.size() if isinstance(file, Url) else file.stat().st_size


def modified(file: Location) -> float:
    return file.modified() if isinstance(file, Url) else file.stat().st_mtime


def _meant_for(protocol: str, options: Mapping[str, Any] | None) -> Mapping[str, Any]:
    return options.get(protocol, {}) if options and _is_by_protocol(options) else options or {}


def _is_by_protocol(options: Mapping[str, Any]) -> bool:
    import fsspec

    return options.keys() <= {*fsspec.available_protocols(), *fsspec.registry}
