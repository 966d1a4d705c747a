"""Photos decoded once, into one array that all epochs and episodes read."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgefsl.evaluation.messages import progress, some
from edgefsl_runtime.common.parallel import map_ahead
from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.sources.photos import read_photo

_MOST_BYTES_IN_MEMORY = 2 * 2**30


def decode(paths: Sequence[Path], size: int) -> np.ndarray:
    """Photos as uint8 (N, size, size, 3) BGR, resized as the runtime does. Unreadable ones are named together."""
    images, side = allocate(len(paths), size), Regions().decode_side(size)

    def fill(rows: range) -> list[str]:
        problems = []
        for row in rows:
            try:
                images[row] = resize(read_photo(paths[row], min_side=side), size)
            except SourceError as error:
                problems.append(str(error).rstrip("."))
        bar.update(len(rows))
        return problems

    chunks = [range(start, min(start + 64, len(paths))) for start in range(0, len(paths), 64)]
    with progress("Reading photos", total=len(paths)) as bar:
        problems = [problem for found in map_ahead(fill, chunks) for problem in found]
    if problems:
        raise SourceError(f"{some(problems, separator='. ')}. Replace or remove what cannot be read.")
    return images


def allocate(count: int, size: int) -> np.ndarray:
    """Room for uint8 (count, size, size, 3) images: in memory, or in a temporary file when they are many."""
    shape = (count, size, size, 3)
    if (needed := count * size * size * 3) <= _MOST_BYTES_IN_MEMORY:
        return np.empty(shape, np.uint8)
    if needed > shutil.disk_usage(folder := tempfile.gettempdir()).free:  # a full disk would end in a bus error
        raise InputError(f"The decoded photos need {needed / 1e9:.1f} GB in {folder}. Set TMPDIR, or lower --size.")
    with tempfile.TemporaryFile() as file:  # the mapping outlives the handle
        return np.memmap(file, np.uint8, "w+", shape=shape)
