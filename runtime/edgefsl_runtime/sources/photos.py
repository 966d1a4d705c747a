"""Photo files and folders of them, as upright uint8 BGR arrays."""

import functools
import logging
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image

from edgefsl_runtime.errors import InputError, SourceError

log = logging.getLogger(__name__)

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray

MAX_PIXELS = 120_000_000
PHOTO_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in (
        *("jpg", "jpeg", "jpe", "jfif", "mpo", "png", "bmp", "gif", "tif", "tiff"),
        *("webp", "avif", "heic", "heif", "ppm", "pgm", "pbm", "pnm", "jp2", "tga"),
    )
)
# Formats such as EPS are left out: Pillow hands them to an outside interpreter.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "HEIF", "PPM", "JPEG2000", "TGA")
_ORIENTATIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SPLITS = ("train", "training", "val", "valid", "validation", "test", "testing")
_TOO_LARGE = f"it has more than the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"


def list_photos(folder: Path) -> list[Path]:
    """Every photo under `folder` at any depth, sorted. Hidden files and folders are left out."""
    return list_files(folder, PHOTO_SUFFIXES)


def list_files(folder: Path, suffixes: frozenset[str]) -> list[Path]:
    files: list[Path] = []
    seen: set[Path] = set()
    for parent, folders, names in os.walk(folder, onerror=_report_unreadable, followlinks=True):
        real = Path(parent).resolve()
        if real in seen:  # a link back up the tree
            folders.clear()
            continue
        seen.add(real)
        folders[:] = [name for name in folders if not _is_hidden(name)]
        paths = (Path(parent, name) for name in names if not _is_hidden(name))
        files += [path for path in paths if path.suffix.lower() in suffixes]
    return sorted(files)


def is_photo(path: Path) -> bool:
    """Whether a file is meant as a photo, by its name or else by its content."""
    if path.suffix.lower() in PHOTO_SUFFIXES:
        return True
    if path.suffix.lower() in (".mjpg", ".mjpeg"):  # a video whose first frame passes for a photo
        return False
    _set_up_pillow()
    try:
        Image.open(path, formats=_FORMATS).close()
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
    return True


def list_class_folders(folder: Path) -> list[Path]:
    """The visible subfolders of `folder`, sorted: one for each class.

    A data set that is split into train, valid and test is refused. Pooling its parts would spoil the test.
    """
    if not folder.is_dir():
        raise SourceError(f"{folder} is not a folder.")
    folders = _subfolders(folder)
    splits = [path for path in folders if path.name.lower() in _SPLITS and _subfolders(path)]
    # One such name among others is an object, such as a toy train.
    if len(splits) > 1 or (splits and splits == folders):
        parts = " or ".join(map(str, sorted(splits, key=lambda path: _SPLITS.index(path.name.lower()))))
        raise SourceError(f"{folder} is a split data set, whose classes lie one folder further down. Give {parts}.")
    return folders


def read_header(file: str | os.PathLike[str] | BinaryIO) -> Image.Image | None:
    """A photo's size, mode and format, with nothing decoded. None for one that would be refused from those."""
    _set_up_pillow()
    try:
        with Image.open(file, formats=_FORMATS) as photo:
            return photo if photo.width * photo.height <= MAX_PIXELS else None
    except Exception:  # Pillow's decoders raise many kinds
        return None


def read_photo(file: str | os.PathLike[str] | BinaryIO, *, min_side: int | None = None) -> np.ndarray:
    """Decode a photo to upright uint8 (H, W, 3) BGR.

    With `min_side`, a large JPEG may be decoded at a reduced size that keeps both sides at least that long.
    """
    return read_photo_and_size(file, min_side=min_side)[0]


def read_photo_and_size(
    file: str | os.PathLike[str] | BinaryIO, *, min_side: int | None = None
) -> tuple[np.ndarray, tuple[int, int]]:
    """`read_photo`, and the (width, height) of the upright photo at full size."""
    _set_up_pillow()
    name = os.fspath(file) if isinstance(file, str | os.PathLike) else "the photo"
    try:
        with Image.open(file, formats=_FORMATS) as photo:
            size = photo.size
            if size[0] * size[1] > MAX_PIXELS:
                raise SourceError(f"Cannot read {name}: {_TOO_LARGE}.")
            if min_side is not None:
                photo.draft("RGB", (min_side, min_side))
            upright = _upright(photo)
            return _to_bgr(upright), size if upright.size == photo.size else size[::-1]
    except SourceError:
        raise
    except Image.DecompressionBombError:
        raise SourceError(f"Cannot read {name}: {_TOO_LARGE}.") from None
    except Image.UnidentifiedImageError:
        raise SourceError(f"Cannot read {name}: it is empty, damaged or not a photo.") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise SourceError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None


def load_image(image: ImageLike, *, min_side: int | None = None) -> tuple[np.ndarray, tuple[int, int]]:
    """A path, PIL image or BGR array as uint8 (H, W, 3) BGR, and its full (width, height)."""
    if isinstance(image, str | os.PathLike):
        return read_photo_and_size(image, min_side=min_side)
    if isinstance(image, Image.Image):
        try:
            image = _to_bgr(_upright(image))
        except Exception as error:
            raise InputError(f"Cannot read the PIL image: {error}.") from None
    if not isinstance(image, np.ndarray):
        raise InputError(f"An image is a path, a PIL image or a uint8 BGR array, not {type(image).__name__}.")
    if image.dtype != np.uint8:
        raise InputError(f"An image array must be uint8 with values from 0 to 255, not {image.dtype}.")
    channels = {2: 1, 3: image.shape[-1] if image.ndim else 0}.get(image.ndim)
    if channels not in (1, 3, 4) or image.size == 0:
        raise InputError(f"An image array must have the shape (height, width, 3), not {image.shape}.")
    if channels == 1:
        image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    elif channels == 4:
        image = _to_bgr(Image.fromarray(cv2.cvtColor(image, cv2.COLOR_BGRA2RGBA)))
    return image, (image.shape[1], image.shape[0])


def detached(images: Iterable[ImageLike]) -> Iterator[ImageLike]:
    """`images` in a form that other threads may read later. A generator may reuse its array, or close its file."""
    for image in images:
        if isinstance(image, Image.Image):
            yield load_image(image)[0]
        else:
            yield image.copy() if isinstance(image, np.ndarray) and isinstance(images, Iterator) else image


def is_one_item(value: object) -> bool:
    """Whether `value` is one image or path, where a collection of them is allowed too."""
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OU":
        return value.ndim < 4
    return isinstance(value, str | bytes) or not isinstance(value, Iterable)


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not _is_hidden(path.name))


def _report_unreadable(error: OSError) -> None:
    log.warning("Skipped: Cannot read %s: %s.", error.filename, error.strerror)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def _upright(photo: Image.Image) -> Image.Image:
    # `ImageOps.exif_transpose` also writes the EXIF anew, and fails on tags that cameras get wrong.
    photo.load()
    try:
        turn = _ORIENTATIONS.get(photo.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers ignore EXIF that they cannot read
        turn = None
    return photo if turn is None else photo.transpose(turn)


def _to_bgr(photo: Image.Image) -> np.ndarray:
    if photo.mode[0] in "IF":  # Pillow would clip deep grey to white. Cameras put 10 to 16 bits in it, or 0 to 1
        levels = np.nan_to_num(np.asarray(photo, np.float32)).clip(0)
        white = next((top for top in (1, 255, 1023, 4095, 65535) if levels.max() <= top), levels.max())
        photo = Image.fromarray(np.rint(levels * (255 / white)).astype(np.uint8))
    if photo.has_transparency_data:  # what lies under transparent pixels is arbitrary; viewers show white
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return cv2.cvtColor(np.asarray(photo if photo.mode == "RGB" else photo.convert("RGB")), cv2.COLOR_RGB2BGR)


@functools.cache
def _set_up_pillow() -> None:
    import pi_heif

    pi_heif.register_heif_opener()
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is checked instead
