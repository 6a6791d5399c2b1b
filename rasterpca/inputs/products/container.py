"""A folder or an archive, read in place."""

from __future__ import annotations

import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO

from rasterpca.errors import InputError
from rasterpca.io.documents import read_text
from rasterpca.io.locations import archive_member, shown

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
Member = PurePosixPath
TOP = Member()


class Folder:
    def __init__(self, root: str) -> None:
        self.root = root

    def members(self, under: Member = TOP, depth: int = 0) -> list[Member]:
        """The files that lie `depth` folders below `under`."""
        found = Path(self.root, under).glob("*/" * depth + "*")
        members = (
            Member(path.relative_to(self.root).as_posix()) for path in found if path.is_file()
        )
        return sorted(filter(_is_content, members))

    def path(self, member: Member) -> str:
        return str(Path(self.root, member))

    def text(self, member: Member) -> str:
        return read_text(self.path(member))


class Archive:
    def __init__(self, root: str) -> None:
        self.root = root
        self._is_zip = root.lower().endswith(".zip")

    def members(self, under: Member = TOP, depth: int = 0) -> list[Member]:
        length = len(under.parts) + depth + 1
        return [
            one for one in self._names if len(one.parts) == length and one.is_relative_to(under)
        ]

    def path(self, member: Member) -> str:
        return f"/vsi{'zip' if self._is_zip else 'tar'}/{self.root}/{member}"

    def text(self, member: Member) -> str:
        return read_text(self.path(member), partial(self._open, self._names[member]))

    @cached_property
    def _names(self) -> dict[Member, str]:
        with self._opened() as archive:
            if isinstance(archive, zipfile.ZipFile):
                names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
            else:
                names = [entry.name for entry in archive if entry.isfile()]
        # Windows PowerShell's zips have backslashes, which GDAL too takes for slashes.
        members = {Member(name.replace("\\", "/")): name for name in sorted(names)}
        return {member: name for member, name in members.items() if _is_content(member)}

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        with self._opened() as archive:
            file = (
                archive.open(name)
                if isinstance(archive, zipfile.ZipFile)
                else archive.extractfile(name)
            )
            assert file is not None  # only files are listed
            yield file

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile | tarfile.TarFile]:
        try:
            with zipfile.ZipFile(self.root) if self._is_zip else tarfile.open(self.root) as archive:
                yield archive
        except (
            OSError,
            EOFError,
            RuntimeError,
            zipfile.BadZipFile,
            tarfile.TarError,
            zlib.error,
        ) as error:
            if isinstance(error, RuntimeError):  # a password, or a compression that Python lacks
                problem = f"({error}). Unpack it first."
            elif isinstance(error, OSError) and error.strerror:
                problem = f"({error.strerror}). Check that you may read it."
            else:
                problem = "as an archive. If it is cut short or damaged, fetch it again."
            raise InputError(f"{shown(self.root)} cannot be read {problem}") from None


Container = Folder | Archive


def is_archive(path: str) -> bool:
    return path.lower().endswith(ARCHIVE_SUFFIXES) and os.path.isfile(path)


def container_of(folder: str) -> tuple[Container, Member]:
    """A folder on this machine, or one inside an archive as GDAL names it."""
    inside = archive_member(folder)
    return (Archive(inside[0]), Member(inside[1])) if inside else (Folder(folder), TOP)


def _is_content(member: Member) -> bool:
    """macOS adds a ._ twin of each file to archives and foreign disks."""
    return not any(part.startswith(".") or part == "__MACOSX" for part in member.parts)
