"""Photos as upright uint8 BGR arrays in sRGB."""

import functools
import io
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image

from edgefsl_runtime.common.memory import is_out_of_memory
from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.sources.colour import to_8_bits, to_srgb

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray
PhotoFile = str | os.PathLike[str] | BinaryIO


def suffixes(*lists: str) -> frozenset[str]:
    return frozenset(f".{word}" for words in lists for word in words.split())


MAX_PIXELS = 120_000_000
MAX_SIDE = 65_535  # as in JPEG
PHOTO_SUFFIXES = suffixes("jpg jpeg jpe jfif mpo png bmp gif tif tiff webp avif heic heif hif ppm pgm pbm pnm jp2 tga")
RAW_SUFFIXES = suffixes("dng cr2 cr3 crw nef nrw arw sr2 orf rw2 raf pef srw 3fr iiq")
TOO_LARGE = f"it has more than the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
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
_RAW = "it is a camera's raw file, or holds only a preview; export it as JPEG"


def is_photo(path: Path) -> bool:
    """Whether a file is meant as a photo, by its name or else by its content."""
    if path.suffix.lower() in PHOTO_SUFFIXES or path.suffix.lower() in RAW_SUFFIXES:
        return True
    # A motion JPEG's first frame passes for a photo, and a pipe would be waited for.
    if path.suffix.lower() in (".mjpg", ".mjpeg") or not path.is_file():
        return False
    _set_up_pillow()
    try:
        Image.open(path, formats=_FORMATS).close()
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
    return True


def size_problem(width: int, height: int) -> str | None:
    """Which limit a picture of this size is over, if any."""
    if width * height > MAX_PIXELS:
        return TOO_LARGE
    if max(width, height) > MAX_SIDE:
        return f"it is {width}×{height}, and the limit is {MAX_SIDE:,} pixels a side; crop it or scale it down"
    return None


def read_header(file: PhotoFile) -> Image.Image | None:
    """A photo's size, mode and format, with nothing decoded. None for one that would be refused from those."""
    with suppress(SourceError), _open(file) as photo:
        return photo
    return None


def read_photo(file: PhotoFile, *, min_side: int | None = None) -> np.ndarray:
    """Decode a photo to upright uint8 (H, W, 3) BGR.

    With `min_side`, a large JPEG may be decoded at a reduced size that keeps both sides at least that long.
    """
    return read_photo_and_size(file, min_side=min_side)[0]


def read_photo_and_size(file: PhotoFile, *, min_side: int | None = None) -> tuple[np.ndarray, tuple[int, int]]:
    """`read_photo`, and the (width, height) of the upright photo at full size."""
    with _open(file) as photo:
        size = photo.size
        if min_side is not None:
            photo.draft("RGB", (min_side, min_side))
        image = _decode(photo)
        return image, size if image.shape[1::-1] == photo.size else size[::-1]


def load_image(image: ImageLike, *, min_side: int | None = None) -> tuple[np.ndarray, tuple[int, int]]:
    """A path, PIL image or BGR array as uint8 (H, W, 3) BGR, and its full (width, height)."""
    if isinstance(image, str | os.PathLike):
        return read_photo_and_size(image, min_side=min_side)
    if isinstance(image, Image.Image):
        try:
            _check(image)
            image = _decode(image, borrowed=True)
        except Exception as error:
            raise InputError(f"Cannot read the PIL image: {_reason(error)}.") from None
    if not isinstance(image, np.ndarray):
        raise InputError(f"An image is a path, a PIL image or a uint8 BGR array, not {type(image).__name__}.")
    if image.dtype != np.uint8:
        raise InputError(f"An image array must be uint8 with values from 0 to 255, not {image.dtype}.")
    channels = {2: 1, 3: image.shape[-1] if image.ndim else 0}.get(image.ndim)
    if channels not in (1, 3, 4) or image.size == 0:
        raise InputError(f"An image array must have the shape (height, width, 3), not {image.shape}.")
    if problem := size_problem(image.shape[1], image.shape[0]):
        raise InputError(f"Cannot use the image: {problem}.")
    if channels == 1:
        image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    elif channels == 4:
        image = _decode(Image.fromarray(cv2.cvtColor(image, cv2.COLOR_BGRA2RGBA)))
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


@contextmanager
def _open(file: PhotoFile) -> Iterator[Image.Image]:
    """A photo within the limits, of which only the header has been read. What fails inside is a `SourceError`."""
    _set_up_pillow()
    name = os.fspath(file) if isinstance(file, str | os.PathLike) else "the photo"
    try:
        if name[-4:].lower() in RAW_SUFFIXES:
            raise ValueError(_RAW)
        with Image.open(file, formats=_FORMATS) as photo:
            _check(photo)
            yield photo
    except Exception as error:  # Pillow's decoders raise many kinds
        raise SourceError(f"Cannot read {name}: {_reason(error)}.") from None


def _check(photo: Image.Image) -> None:
    if problem := size_problem(*photo.size):
        raise ValueError(problem)
    if photo.format == "TIFF":  # as raw files are, whose first picture is marked as a reduced one
        tags = photo.getexif()
        if ExifTags.Base.DNGVersion in tags or tags.get(ExifTags.Base.NewSubfileType, 0) & 1:
            raise ValueError(_RAW)


def _reason(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return TOO_LARGE
    if isinstance(error, Image.UnidentifiedImageError):
        return "it is empty, damaged or not a photo"
    if is_out_of_memory(error):
        return "there is not enough memory to decode it; scale it down"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _decode(photo: Image.Image, *, borrowed: bool = False) -> np.ndarray:
    info, stored = photo.info, photo
    photo = _decode_deep_colour(photo) if _has_deep_colour(photo) else _upright(photo)
    if photo is not stored and not borrowed:
        stored.close()  # or a photo that was turned would be in memory twice
    alpha = None
    if photo.mode[0] in "IF":  # Pillow would clip deep grey to white
        photo = Image.fromarray(to_8_bits(np.asarray(photo)))
    if photo.has_transparency_data:
        photo = photo.convert("LA" if photo.mode in ("L", "LA") else "RGBA")
        alpha = photo.getchannel("A")
    if photo.mode not in ("L", "RGB", "CMYK"):
        photo = photo.convert("L" if photo.mode == "LA" else "RGB")
    photo = to_srgb(photo, info, in_place=not borrowed)
    if alpha is not None:  # what lies under transparent pixels is arbitrary; viewers show white
        photo = Image.composite(photo, Image.new("RGB", photo.size, "white"), alpha)
    return cv2.cvtColor(np.asarray(photo), cv2.COLOR_RGB2BGR)


def _has_deep_colour(photo: Image.Image) -> bool:
    """Whether its file has 16 bits a channel, and is yet to be decoded."""
    if photo.format not in ("PNG", "TIFF", "PPM") or photo.mode not in ("RGB", "RGBA"):
        return False
    return any(";16" in str(tile.args) or tile.args == ("RGB", 65535) for tile in getattr(photo, "tile", ()))


def _decode_deep_colour(photo: Any) -> Image.Image:
    """Through OpenCV, because Pillow keeps only the upper 8 bits, which leaves 4 of a 12-bit camera's."""
    photo.fp.seek(0)
    content = photo.fp.read()
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR  # with these, it also turns the photo upright
    decoded, pages = cv2.imdecodemulti(np.frombuffer(content, np.uint8), flags, range=(photo.tell(), photo.tell() + 1))
    if not decoded:
        raise Image.UnidentifiedImageError
    pixels = to_8_bits(pages[0])
    del pages  # twice the size, and the server counts on the peak
    colour = Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels))
    if photo.has_transparency_data:
        with Image.open(io.BytesIO(content)) as copy:  # `photo` stays undecoded, and so gives the same next time
            alpha = np.asarray(_upright(copy).convert("RGBA").getchannel("A"))
        opaque = next(top for top in (3, 15, 63, 255) if alpha.max() <= top)  # the upper 8 of 16 bits
        colour.putalpha(Image.fromarray(alpha * np.uint8(255 // opaque)))
    return colour


def _upright(photo: Image.Image) -> Image.Image:
    # `ImageOps.exif_transpose` also writes the EXIF anew, and fails on tags that cameras get wrong.
    photo.load()
    try:
        turn = _ORIENTATIONS.get(photo.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers ignore EXIF that they cannot read
        turn = None
    return photo if turn is None else photo.transpose(turn)


@functools.cache
def _set_up_pillow() -> None:
    import pi_heif

    pi_heif.register_heif_opener()
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is checked instead
