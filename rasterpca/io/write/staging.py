"""Files that appear in a folder together and whole, or not at all.

They are written in a hidden folder beside their destination, then swapped in by renaming.
Its owner holds a lock, which tells the next run whether the folder's owner is still alive.
Jobs in one folder take turns to swap. A Zarr store counts as one file.
"""

from __future__ import annotations

import errno
import json
import os
import random
import shutil
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from rasterpca.errors import OutputError
from rasterpca.io.locations import files_in, is_store, shown

# Lists the files of the result that is to be replaced, or raises OutputError if it must stay.
Earlier = Callable[[], Sequence[str]]

PREFIX = ".rasterpca-"
STAGES = PREFIX + "[0-9a-f]" * 12
LONGEST_WAIT_SECONDS = 600
# GDAL would let these override the new file's grid, nodata, statistics and overviews.
SIDECARS = (".aux.xml", ".ovr", ".ovr.aux.xml", ".msk", ".msk.ovr", ".msk.aux.xml")


@contextmanager
def staged(
    folder: Path,
    names: Sequence[str],
    *,
    overwrite: bool,
    inputs: Iterable[str] = (),
    earlier: Earlier = tuple,
    bytes_needed: int = 0,
) -> Iterator[Path]:
    """Yield a folder in which to write some of `names`; on success, move them into `folder`.

    Anything else written there is deleted. The files of the `earlier` result go when the new ones
    arrive, unless they are among the `inputs`.
    """
    folder = folder.absolute()  # GDAL would take some relative names for URLs
    read = set(map(Path, inputs))
    read.update(filter(is_store, {parent for path in read for parent in path.parents}))
    protected = set(map(_identity, read)) - {None}
    made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        clear_abandoned(folder)
        earlier()
        _check_targets(folder, names, overwrite, protected)
        _check_space(folder, bytes_needed)
        stage = folder / f"{PREFIX}{uuid4().hex[:12]}"
        with _owning(stage):
            for name in names:
                (stage / "new" / name).parent.mkdir(parents=True, exist_ok=True)
            yield stage / "new"
            names = [name for name in names if (stage / "new" / name).exists()]
            _wait_for_turn(stage)
            stale = earlier()  # asked again, as another job may have finished meanwhile
            _check_targets(folder, names, overwrite, protected)
            unused = [
                name for name in stale if overwrite and _identity(folder / name) not in protected
            ]
            leaving = [name + suffix for name in (*names, *unused) for suffix in ("", *SIDECARS)]
            leaving = [name for name in leaving if _identity(folder / name) not in protected]
            _swap(stage, names, leaving)
    except OSError as error:
        cause = error.strerror or str(error)
        remedy = "it is a writable folder with enough free space"
        if os.strerror(errno.EMFILE) in cause:
            remedy = f"`ulimit -n` allows well over {len(names)} open files"
        raise OutputError(
            f"Cannot write {names[0]} in {shown(folder)} ({cause}). "
            f"Check that {remedy}; nothing was changed."
        ) from error
    finally:
        for path in made:
            with suppress(OSError):
                path.rmdir()  # only succeeds if the job failed and left it empty


def clear_abandoned(folder: Path) -> None:
    """Undo and delete whatever killed runs left in `folder`."""
    for stage in folder.glob(STAGES):
        with suppress(Timeout, PermissionError), _owning(stage):
            pass


@contextmanager
def _owning(stage: Path) -> Iterator[None]:
    """Hold a stage's lock, or raise Timeout. At the end, undo any unfinished swap and delete it."""
    lock = stage.with_name(f"{stage.name}.lock")
    held = FileLock(lock, timeout=0).acquire()
    try:
        with held:
            try:
                yield
            finally:
                _undo_swap(stage)
                shutil.rmtree(stage, ignore_errors=True)
    finally:
        with suppress(OSError):  # only now, as Windows deletes no open file
            lock.unlink()


def _wait_for_turn(stage: Path) -> None:
    """Return once no other job is swapping files in this folder. The turn ends with the stage.

    Each job marks its stage before it looks for other marks, so two cannot both go ahead.
    """
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    while time.monotonic() < deadline:
        clear_abandoned(stage.parent)
        (stage / "turn").touch()
        others = (one for one in stage.parent.glob(STAGES) if one != stage)
        if not any(os.path.exists(one / "turn") for one in others):
            return
        (stage / "turn").unlink()
        time.sleep(random.SystemRandom().uniform(0.01, 0.1))
    raise OutputError(
        f"Another job is replacing the files in {shown(stage.parent)}. If none is running, delete "
        f"the {PREFIX}* folders there."
    )


def _swap(stage: Path, arriving: Sequence[str], leaving: Sequence[str]) -> None:
    """Replace the files. Until the journal is deleted, `_undo_swap` can take it all back.

    If files are given up, each step is on the disk before the next, in case of a power cut.
    """
    folder = stage.parent
    leaving = [
        name
        for name in dict.fromkeys(leaving)
        if (folder / name).is_file() or (folder / name).is_symlink() or is_store(folder / name)
    ]
    flush = _flush if leaving else lambda *_: None
    (stage / "old").mkdir()
    (stage / "draft").write_text(json.dumps(arriving))
    flush(stage / "draft", *(file for name in arriving for file in files_in(stage / "new" / name)))
    (stage / "draft").rename(stage / "journal")
    flush(stage, folder)
    for name in leaving:
        _move(name, folder, stage / "old")
    for name in arriving:
        _move(name, stage / "new", folder)
    flush(*{folder, *((folder / name).parent for name in arriving)})
    (stage / "journal").unlink()
    flush(stage)


def _flush(*paths: Path) -> None:
    for path in paths:
        if os.name == "nt" and path.is_dir():  # Windows cannot open a folder
            continue
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot flush
                raise
        finally:
            os.close(descriptor)


def _undo_swap(stage: Path) -> None:
    """If a swap began and did not end, put every file back where it was."""
    if not (stage / "journal").exists():
        return
    for name in json.loads((stage / "journal").read_text()):
        if not (stage / "new" / name).exists() and (stage.parent / name).exists():
            _move(name, stage.parent, stage / "new")
    for path in list(_files_and_stores(stage / "old")):
        _move(str(path.relative_to(stage / "old")), stage / "old", stage.parent)
    (stage / "journal").unlink()


def _files_and_stores(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir() if folder.exists() else ():
        is_scene = path.is_dir() and not (path.is_symlink() or is_store(path))
        yield from _files_and_stores(path) if is_scene else [path]


def _move(name: str, source: Path, target: Path) -> None:
    """Move a file. A scene's folder is made for its first file, and removed with its last."""
    (target / name).parent.mkdir(exist_ok=True)
    (source / name).replace(target / name)
    if (source / name).parent != source:
        with suppress(OSError):
            (source / name).parent.rmdir()


def _check_targets(
    folder: Path, names: Sequence[str], overwrite: bool, protected: set[Hashable]
) -> None:
    for inner in {(folder / name).parent for name in names} - {folder}:
        if inner.is_symlink():
            raise OutputError(f"{shown(inner)} is a link. Remove it, or write somewhere else.")
    existing = [folder / name for name in names if os.path.lexists(folder / name)]
    for target in existing:
        if _identity(target) in protected:
            raise OutputError(f"{shown(target)} is an input of this job. Write somewhere else.")
        if target.is_dir() and not (target.suffix == ".zarr" and is_store(target)):
            raise OutputError(f"{shown(target)} is a folder. Move it, or write somewhere else.")
    if existing and not overwrite:
        raise OutputError(
            f"{shown(existing[0])} exists. Replace it with --overwrite, or write somewhere else."
        )
    for target in existing:
        try:
            os.rename(target, target)  # changes nothing, but fails as replacing it would
        except PermissionError:
            raise OutputError(
                f"{shown(target)} cannot be replaced. Close the program that has it open, or "
                "write somewhere else."
            ) from None


def _check_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise OutputError(
            f"The result needs {needed / 1e6:,.0f} MB and {shown(folder)} has {free / 1e6:,.0f} MB "
            "free. Write to another disk, or less: see -k, --bounds and --resolution."
        )


def _identity(path: str | Path) -> Hashable:
    """A key that is the same for every name of a file: links, other spellings, other case."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if not status.st_ino:  # as on some of Windows' network drives
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino
