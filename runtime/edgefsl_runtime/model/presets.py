"""Ready-made models. The package holds their graphs without weights; the publisher's are fetched on first use."""

import difflib
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

from edgefsl_runtime.common.atomic import expand_home, replacing
from edgefsl_runtime.common.cache import cache_folder
from edgefsl_runtime.errors import ModelError
from edgefsl_runtime.model.folder import LARGE_FOLDER, MANIFEST_FILE, Model
from edgefsl_runtime.model.hub import Weights

PRESET_FOLDER = Path(__file__).with_name("preset_graphs")
WEIGHTS_FILE = "weights.json"

# A released preset never changes and is never removed, because galleries name it. A better model gets a new
# folder, and the short name here moves to it.
PRESETS = {
    "fast": "mobilenetv4-160",
    "default": "mobilenetv3-192",
    "accurate": "siglip2-mobilenetv3-192",
    "oriented": "mobilenetv3-oriented-192",
}


def weights_of(preset: str) -> list[Weights]:
    """Those of a cascade's small network come first."""
    folder = PRESET_FOLDER / preset
    return [each for stage in (folder, folder / LARGE_FOLDER) if stage.exists() for each in _listed_weights(stage)]


def locate(model: str | os.PathLike[str]) -> str:
    """What `model` stands for from anywhere and for good: a preset's full name, or a folder's absolute path."""
    if isinstance(model, str) and (model in PRESETS or is_preset(model)):
        return PRESETS.get(model, model)
    path = expand_home(model)
    if os.fspath(model) and path.is_dir():
        return str(path.resolve())
    if path.is_file() and (path.parent / MANIFEST_FILE).is_file():
        raise ModelError(f"A model is the whole folder. Give {path.parent} in place of {model}.")
    if path.suffix in (".pt", ".onnx") or str(model).startswith("timm:"):
        raise ModelError(f"{model} is not a model folder. Make one with `edgefsl export {model} --out DIR`.")
    if path.suffix == ".db":
        raise ModelError(f"{model} is not a model. Name a gallery with --gallery, or in Python with gallery=.")
    close = difflib.get_close_matches(str(model), PRESETS, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Give a model folder or one of: {', '.join(PRESETS)}."
    raise ModelError(f"There is no model {str(model)!r}. {hint}")


def load_model(model: str | os.PathLike[str]) -> Model:
    """Load a preset or a model folder. A preset is fetched if this is its first use."""
    location = locate(model)
    if not is_preset(location):
        return Model.load(Path(location))
    if not is_cached(location):
        assemble(location)
    return Model.load(cached_folder(location))


def is_cached(preset: str) -> bool:
    return (cached_folder(preset) / MANIFEST_FILE).exists()


def is_preset(name: str) -> bool:
    return any(name == folder.name for folder in PRESET_FOLDER.iterdir())


def cached_folder(preset: str) -> Path:
    return cache_folder() / "models" / preset


def assemble(preset: str, *, again: bool = False) -> None:
    """Fill a preset's graph with the publisher's weights, into the cache."""
    from filelock import FileLock

    folder = cached_folder(preset)
    remedy = (
        f"Connect once, or run `edgefsl models pull {preset} --out DIR` elsewhere and give the copy as --model DIR."
    )
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / ".lock"):  # two first uses at once fetch once
            if is_cached(preset) and not again:
                return
            for leftover in folder.parent.glob(".*.*"):  # of a process that was killed as it wrote
                shutil.rmtree(leftover, ignore_errors=True)
            with replacing(folder) as new_folder:
                # An installer may have made the package's files links, which a model folder cannot have.
                copy = new_folder.with_name("skeleton")
                shutil.copytree(PRESET_FOLDER / preset, copy, copy_function=shutil.copyfile)
                _fill(skeleton := Model.load(copy), new_folder, remedy)
                if skeleton.large:
                    _fill(skeleton.large, new_folder / LARGE_FOLDER, remedy)
    except OSError as error:
        raise ModelError(
            f"Cannot write the model cache {folder.parent}: {error.strerror}. Set EDGEFSL_CACHE to a writable folder."
        ) from None


def _listed_weights(stage: Path) -> list[Weights]:
    return [Weights(**entry) for entry in json.loads((stage / WEIGHTS_FILE).read_bytes())]


def _fill(skeleton: Model, folder: Path, remedy: str) -> None:
    from onnx import numpy_helper

    from edgefsl_runtime.model.graph.editing import fold_batch_norm

    weights = {
        source.prefix + key: array
        for source in _listed_weights(skeleton.folder)
        for key, array in source.tensors(remedy=remedy).items()
    }
    graph = skeleton.read_graph()
    for tensor in graph.graph.initializer:
        if tensor.name in weights:
            tensor.CopyFrom(numpy_helper.from_array(weights.pop(tensor.name), tensor.name))
    fold_batch_norm(graph.graph)
    replace(skeleton, folder=folder).save(graph)
