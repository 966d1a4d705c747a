"""Where the finders' arrays are. The package holds the small ones, and OWL-ViT's are fetched on first use."""

import shutil
from pathlib import Path

import numpy as np
import safetensors.numpy

from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.common.cache import cache_folder
from edgefsl_runtime.errors import ModelError
from edgefsl_runtime.model.hub import Weights, digest_of

BOX_HEAD_FILE = Path(__file__).with_name("box_head.safetensors")
"""The light finder's head, and for each of `BOX_HEAD_SIDES` its `reference.SIDE`."""
BOX_HEAD_SIDES = (224, 512)
TRUNK = "mobilenetv3-192"
"""The preset under that head."""
WITH_TRUNK = (TRUNK, "siglip2-mobilenetv3-192")
"""The presets whose own graph it is."""

OWLVIT_FILE = Path(__file__).with_name("owlvit.safetensors")
"""The text embeddings, as `words`, and the `reference`."""
OWLVIT_SIDE = 768
OWLVIT_NAME = "accurate-finder"
"""As `edgefsl models` calls it."""
OWLVIT = Weights(
    "google/owlvit-base-patch32",
    "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    "6b3870f44c09a143c3eb05026f518034b385f1b613190640d15b5308f39fa32c",
    358,
    "",
)
_IMAGE_HALF = ("owlvit.vision_model.", "box_head.", "class_head.", "layer_norm.")
_WEIGHTS_NAME = "owlvit-base-patch32.safetensors"
_REMEDY = f"Connect once, or run `edgefsl models pull {OWLVIT_NAME} --out DIR` elsewhere and give it as --finder DIR."


def owlvit_file(folder: Path | None = None) -> Path:
    """Where its weights are in a copy, or else in the cache."""
    return (folder or cache_folder() / "finders") / _WEIGHTS_NAME


def owlvit_weights(folder: Path | None = None) -> dict[str, np.ndarray]:
    """The image half, with its hash checked. The cache's is fetched if it is missing or damaged."""
    from filelock import FileLock

    file = owlvit_file(folder)
    if folder is not None:
        if (weights := _read_whole(file)) is None:
            raise ModelError(f"{file} is damaged. Make it again with `edgefsl models pull {OWLVIT_NAME} --out DIR`.")
        return weights
    if weights := _read_whole(file):
        return weights
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(file.parent / ".lock"):  # two first uses at once fetch once
            if (weights := _read_whole(file)) is None:
                weights = OWLVIT.fetch_part(_IMAGE_HALF, remedy=_REMEDY)
                with replacing(file) as new:
                    safetensors.numpy.save_file(weights, new)
    except (OSError, safetensors.SafetensorError) as error:
        raise ModelError(f"Cannot write the model cache: {error}. Set EDGEFSL_CACHE to a writable folder.") from None
    return weights


def pull_owlvit(out: Path | None = None) -> Path:
    """Make sure that its weights are in the cache and whole, copy them into `out` if given, and return the folder."""
    owlvit_weights()
    if out is not None:
        with replacing(owlvit_file(out)) as copy:
            shutil.copyfile(owlvit_file(), copy)
    return owlvit_file(out).parent


def _read_whole(file: Path) -> dict[str, np.ndarray] | None:
    try:
        weights = safetensors.numpy.load_file(file) if file.is_file() else {}
    except (OSError, TypeError, safetensors.SafetensorError):
        return None
    return weights if digest_of(weights) == OWLVIT.sha256 else None
