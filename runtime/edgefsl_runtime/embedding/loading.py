"""Opening a model on a device, and fetching a preset that is proved to work."""

import shutil
from pathlib import Path

from edgefsl_runtime.backends.registry import open_backend
from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.embedding.embedder import LEAST_TOP, Embedder, embedding_network
from edgefsl_runtime.errors import DeviceError, ModelError
from edgefsl_runtime.model import presets
from edgefsl_runtime.model.folder import Model, check_replaceable


def open_embedder(model: Model, device: str = "auto", *, top: int = LEAST_TOP) -> Embedder:
    """An embedder that has reproduced the model's reference vectors. It ranks the `top` best classes, or more."""
    network = embedding_network(model, top=top)
    backend = open_backend(network, device, check=lambda backend: Embedder(model, backend, top=top).check())
    return Embedder(model, backend, top=top)


def pull_preset(name: str, out: Path | None = None) -> Path:
    """Make sure that a preset is in the cache and whole, copy it to `out` if given, and return its folder."""
    if not presets.is_preset(preset := presets.PRESETS.get(name, name)):
        raise ModelError(f"There is no preset {name!r}. The presets are: {', '.join(presets.PRESETS)}.")
    if out is not None:
        check_replaceable(out)
    folder = presets.cached_folder(preset)
    if not presets.is_cached(preset):
        presets.assemble(preset)  # not `again`, which would replace what another process has just made, and is reading
    try:
        for stage in filter(None, (model := Model.load(folder), model.large)):
            open_embedder(stage, "cpu").close()
    except (ModelError, DeviceError):
        presets.assemble(preset, again=True)
    if out is not None:
        with replacing(out) as copy:
            shutil.copytree(folder, copy)
    return out or folder
