"""A contact sheet: every object's views in rows, with the doubtful ones framed in red."""

import io
from pathlib import Path

import cv2
import numpy as np

from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.store import Gallery, Member
from edgefsl_runtime.imaging.lettering import render_text
from edgefsl_runtime.imaging.outline import highlighted, outline_of
from edgefsl_runtime.imaging.preprocess import resize_to
from edgefsl_runtime.sources.photos import read_photo
from edgefsl_runtime.verification.checkup import GalleryCheck, ObjectCheck
from edgefsl_runtime.verification.saving import save_picture

MOST_OBJECTS = 200
MOST_VIEWS = 12
_TILE, _LINE, _GAP = 112, 26, 6
_RED = (40, 40, 220)


def save_contact_sheet(gallery: Gallery, check: GalleryCheck, path: Path) -> None:
    """Write a PNG or JPEG. Where there are too many objects or views to show, the doubtful ones come first."""
    if not check.objects:
        raise InputError("The gallery is empty, so there is nothing to show.")
    doubtful = {(warning.names[0], warning.view) for warning in check.warnings if warning.view}
    flagged = {name for name, _ in doubtful}
    worst = sorted(
        check.objects, key=lambda each: (each.name not in flagged, 100 if each.accuracy is None else each.accuracy)
    )
    shown = sorted(worst[:MOST_OBJECTS], key=lambda each: each.name)
    columns = max(4, min(MOST_VIEWS, max(each.shots for each in shown)))
    save_picture(np.vstack([_strip(gallery, each, doubtful, columns) for each in shown]), path)


def _strip(gallery: Gallery, each: ObjectCheck, doubtful: set[tuple[str, str]], columns: int) -> np.ndarray:
    strip = np.full((2 * _LINE + _TILE, _GAP + columns * (_TILE + _GAP), 3), 255, np.uint8)
    accuracy = "" if each.right is None else f", {each.right:.0f}% named rightly"
    _write(strip, f"{each.name}  ({each.shots} views{accuracy})", _GAP, 0, _LINE)
    digests = sorted(gallery.digests(Member(each.name)), key=lambda digest: (each.name, digest) not in doubtful)
    for column, digest in enumerate(digests[:columns]):
        jpeg = gallery.picture(digest)
        picture = highlighted(read_photo(io.BytesIO(jpeg), min_side=_TILE), outline_of(jpeg))
        height, width = (max(1, side * _TILE // max(picture.shape[:2])) for side in picture.shape[:2])
        left, top = _GAP + column * (_TILE + _GAP), _LINE + (_TILE - height) // 2
        strip[top : top + height, left : left + width] = resize_to(picture, width, height)
        if (each.name, digest) in doubtful:
            cv2.rectangle(strip, (left, _LINE), (left + _TILE - 1, _LINE + _TILE - 1), _RED, 4)
        _write(strip, digest[:8], left, _LINE + _TILE + 2, _LINE * 2 // 3)
    return strip


def _write(strip: np.ndarray, text: str, left: int, top: int, height: int) -> None:
    letters = render_text(text, height)[:, : strip.shape[1] - left]
    strip[top : top + height, left : left + letters.shape[1]] = 255 - letters[..., None]
