"""Writing a report's picture."""

import os
from pathlib import Path

import cv2
import numpy as np

from edgefsl_runtime.common.atomic import expand_home, replacing
from edgefsl_runtime.errors import InputError


def picture_path(given: str | os.PathLike[str]) -> Path:
    """Where a PNG or JPEG is to go. Another suffix is refused before any work is done."""
    if (path := expand_home(given)).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"Cannot save {path}: name a file that ends in .png or .jpg.")
    return path


def save_picture(image: np.ndarray, path: Path) -> None:
    """Write a uint8 BGR image, in place of any file of that name."""
    try:
        with replacing(path) as file:
            file.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
    except OSError as error:
        raise InputError(f"Cannot save {path}: {error.strerror}.") from None
