"""What the page has taught."""

import io

import cv2

from edgefsl_runtime.sources.photos import read_photo


def stored(server, name):
    return [read_photo(io.BytesIO(each)) for each in server.service.recognizer.gallery.pictures(name)]


def is_about(image, other):
    """Whether two pictures are the same but for their size and compression."""
    small = [cv2.resize(each, (16, 16), interpolation=cv2.INTER_AREA) for each in (image, other)]
    return cv2.absdiff(*small).mean() < 6
