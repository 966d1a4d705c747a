"""Files and folders that appear whole or not at all."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def expand_home(path: str | os.PathLike[str]) -> Path:
    """`Path.expanduser`, except that an unknown `~name` is an ordinary file name and not an error."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def replacing(target: Path, *, keep_existing: bool = False) -> Iterator[Path]:
    """Yield a path at which to build a file or folder. It takes `target`'s place, on disk, if the block succeeds.

    With `keep_existing`, a file that another process has put there in the meantime stays.
    """
    target = Path(os.path.realpath(target))
    if target.exists() and not (target.is_file() or target.is_dir()):  # such as /dev/null, which root could replace
        raise OSError(errno.EINVAL, "it is not an ordinary file", str(target))
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name[:50]}.", dir=target.parent))
    try:
        (scratch / "new").mkdir()
        built = scratch / "new" / target.name
        yield built
        if not built.exists():
            return
        for path in [*built.rglob("*"), built]:
            _sync(path)
        if built.is_dir() and target.is_dir():  # a folder cannot be renamed over another
            target.rename(scratch / "old")
        if keep_existing:
            with suppress(OSError):  # it exists, or this file system has no hard links
                os.link(built, target)
        if not (keep_existing and target.exists()):
            built.replace(target)
        _sync(target.parent)
    finally:
        if (scratch / "old").exists() and not target.exists():  # stopped between the two renames
            (scratch / "old").rename(target)
        shutil.rmtree(scratch, ignore_errors=True)


def _sync(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Windows and some network file systems cannot sync a folder. A failing disk says something else.
        if not (path.is_dir() and error.errno in (errno.EACCES, errno.EINVAL, errno.ENOTSUP)):
            raise
