"""What a folder holds: photos, videos, and a subfolder for each class."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgefsl_runtime.errors import SourceError
from edgefsl_runtime.sources.photos import RAW_SUFFIXES, is_photo, suffixes

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = suffixes(
    "mp4 m4v mov qt mkv webm avi mts m2ts m2t ts mpg mpeg m2v mod tod vob wmv asf flv f4v 3gp 3g2 ogv mxf dv dav",
    "h264 264 h265 265 hevc mjpg mjpeg y4m",
)
# Labels, notes, and what cameras and file managers keep beside pictures. The last two are small copies of a video.
_COMPANIONS = suffixes("txt json yaml yml names xml csv tsv md cache db db-journal ini xmp aae srt thm lrv")
# Those of Windows, macOS, Linux, Android, Synology, QNAP and NetApp, beside the ones that start with a dot.
SYSTEM_FOLDERS = frozenset(
    (
        *("$recycle.bin", "system volume information", "found.000", "lost+found", "lost.dir", "__pycache__"),
        *("__macosx", "network trash folder", "temporary items", "thevolumesettingsfolder"),
        *("@eadir", "@tmp", "@sharebin", "#recycle", "#snapshot", "~snapshot"),
        *("@recycle", "@recently-snapshot", "@__thumb", "@transcode"),
    )
)
SPLITS = ("train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing")
_NAMED = 5


@dataclass(frozen=True)
class Contents:
    """The files under a folder at any depth, each kind sorted."""

    photos: list[Path]
    videos: list[Path]
    others: list[Path]
    """What might have been meant as a picture. Labels and the like are not among these."""

    @classmethod
    def of(cls, folder: Path) -> "Contents":
        found = cls([], [], [])
        for path in list_files(folder):
            if (suffix := path.suffix.lower()) in VIDEO_SUFFIXES:
                found.videos.append(path)
            elif suffix not in _COMPANIONS:
                (found.photos if suffix not in RAW_SUFFIXES and is_photo(path) else found.others).append(path)
        return found


def list_photos(folder: Path, *, videos: bool = False) -> list[Path]:
    """Every photo under `folder` at any depth, and then with `videos` those. A warning names what is left out."""
    found = Contents.of(folder)
    if found.videos and not videos:
        log.warning("Skipped: %s", left_out(found.videos, "only photos are read here"))
    if found.others:
        log.warning("Skipped: %s", left_out(found.others))
    return found.photos + found.videos if videos else found.photos


def left_out(paths: Sequence[Path], reason: str = "not a kind of photo or video that is read from a folder") -> str:
    more = f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
    return f"{', '.join(map(str, paths[:_NAMED]))}{more}: {reason}."


def list_files(folder: Path) -> list[Path]:
    """Every file under `folder` at any depth, sorted, but for hidden ones and those in folders that systems make."""
    return sorted(_walk(folder))


def list_class_folders(folder: Path) -> list[Path]:
    """The visible subfolders of `folder`, sorted: one for each class.

    A data set that is split into train, valid and test is refused. Pooling its parts would spoil the test.
    """
    if not folder.is_dir():
        raise SourceError(f"{folder} is not a folder.")
    folders = _subfolders(folder)
    named = [path for path in folders if path.name.lower() in SPLITS]
    splits = sorted(filter(_subfolders, named), key=lambda path: SPLITS.index(path.name.lower()))
    # One such name among others is an object, such as a toy train.
    if splits and (len(named) > 1 or named == folders):
        parts = " or ".join(map(str, splits))
        raise SourceError(f"{folder} is a split data set, whose classes lie one folder further down. Give {parts}.")
    if len(named) > 2 and named == folders:
        raise SourceError(f"{folder} is a split data set with no classes. Give each class a subfolder of its name.")
    return folders


def _walk(folder: Path) -> Iterator[Path]:
    seen: set[Path] = set()
    for parent, folders, names in os.walk(folder, onerror=_report_unreadable, followlinks=True):
        real = Path(parent).resolve()
        if real in seen:  # a link back up the tree
            folders.clear()
            continue
        seen.add(real)
        folders[:] = [name for name in folders if not _is_hidden(name)]
        yield from (Path(parent, name) for name in names if not _is_hidden(name))


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not _is_hidden(path.name) and path.is_dir())


def _report_unreadable(error: OSError) -> None:
    log.warning("Skipped: Cannot read %s: %s.", error.filename, error.strerror)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_FOLDERS or name in ("RECYCLER", "Icon\r")
