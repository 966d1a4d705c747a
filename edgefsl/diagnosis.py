"""What is wrong with an installation, and the repair. It has to run when the libraries it checks do not load."""

import importlib
import importlib.util
import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from typing import TYPE_CHECKING, Literal

from edgefsl_runtime.errors import EdgeFSLError

if TYPE_CHECKING:
    from edgefsl_runtime.model.folder import Model

_VARIANTS = {
    "onnxruntime": ("onnxruntime-gpu", "onnxruntime", "onnxruntime-directml", "onnxruntime-openvino"),
    "cv2": ("opencv-python", "opencv-contrib-python", "opencv-python-headless", "opencv-contrib-python-headless"),
}
_TRAINING_MODULES = ("torch", "torchvision", "timm", "onnxscript", "matplotlib", "tensorboard")


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "note", "problem"]
    subject: str
    detail: str


def explain_import_error(error: ImportError) -> str:
    module = (error.name or "").partition(".")[0]
    if module in _TRAINING_MODULES and isinstance(error, ModuleNotFoundError):
        return f"This command needs {module}. Install the `train` extra: pip install '.[train]'"
    if any(library in str(error) for library in ("libGL", "libglib", "libgthread", "libxcb")):
        return (
            f"OpenCV does not load ({str(error).partition(':')[0]} is missing). Run `apt install libgl1 libglib2.0-0`, "
            "or, if no window is needed, `pip uninstall -y opencv-python && pip install opencv-python-headless`."
        )
    return (
        find_clash(module) or f"A library does not load ({error}). Install edgefsl again; `edgefsl doctor` says more."
    )


def find_clash(module: str) -> str | None:
    """The repair, if several packages have installed `module` over each other."""
    found = [name for name in _VARIANTS.get(module, ()) if _is_installed(name)]
    if len(found) < 2:
        return None
    repair = f"pip uninstall -y {' '.join(found)} && pip install {found[0]}"
    return f"{' and '.join(found)} overwrite each other. Run `{repair}`."


def diagnose(*, model: str | None, gallery: str | None, device: str) -> Iterator[Finding]:
    yield Finding("ok", "python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    libraries = [_check_library(module) for module in ("numpy", "cv2", "onnx", "av", "PIL")]
    if with_onnxruntime := not device.startswith("tensorrt") or importlib.util.find_spec("onnxruntime") is not None:
        libraries.append(_check_library("onnxruntime"))
    yield from libraries
    if any(finding.status == "problem" for finding in libraries):
        return
    has_torch = _is_installed("torch") and _is_installed("timm")
    yield (
        Finding("ok", "training", "installed") if has_torch else Finding("note", "training", "needs the `train` extra")
    )
    yield from _check_recognition(model, gallery, device, with_onnxruntime=with_onnxruntime)
    yield from _check_cameras_and_window()


def _check_library(module: str) -> Finding:
    if clash := find_clash(module):
        return Finding("problem", module, clash)
    try:
        return Finding("ok", module, importlib.import_module(module).__version__)
    except ImportError as error:
        return Finding("problem", module, explain_import_error(error))
    except AttributeError:  # what is left when one of two variants is uninstalled
        return Finding("problem", module, f"Its files are incomplete. Reinstall {_VARIANTS.get(module, [module])[0]}.")


def _check_recognition(
    asked: str | None, path: str | None, device: str, *, with_onnxruntime: bool
) -> Iterator[Finding]:
    from edgefsl_runtime.gallery.binding import choose_model, default_gallery_path
    from edgefsl_runtime.gallery.store import Gallery

    with Gallery(path or default_gallery_path()) as gallery:

        def read_gallery() -> str:
            gallery.verify()
            views = sum(gallery.counts().values())
            return f"{gallery.path}: {len(gallery.objects())} objects, {views} views"

        yield (readable := _attempt("gallery", read_gallery))
        try:
            model, identity = choose_model(asked, gallery.model() if readable.status == "ok" else None)
            if readable.status == "ok":
                gallery.require_model(identity)
        except EdgeFSLError as error:
            yield Finding("problem", "model", str(error))
            return
    yield Finding("ok", "model", f"{model.manifest.name} in {model.folder}")
    yield from _check_devices(model, device, with_onnxruntime=with_onnxruntime)


def _check_devices(model: "Model", asked: str, *, with_onnxruntime: bool) -> Iterator[Finding]:
    """Every backend that could run here goes through the self-test. Beside a named device, others only get notes."""
    from edgefsl_runtime.backends import gpus, select
    from edgefsl_runtime.backends.engine_builder import has_tensorrt
    from edgefsl_runtime.backends.selftest import exercise

    def try_device(name: str) -> str:
        with select.open_backend(model, name) as backend:
            return exercise(backend)

    kind, has_gpu = asked.partition(":")[0], gpus.count_gpus()
    others = [name for name in (("cpu", "cuda", "tensorrt") if with_onnxruntime else ()) if name != kind]
    working = []
    for name in others if asked == "auto" else [*others, asked]:
        if name not in ("cpu", asked) and not has_gpu:
            yield Finding("note", name, "no NVIDIA GPU with a working driver")
        elif name == "tensorrt" != asked and not has_tensorrt():
            yield Finding("note", name, "needs the `tensorrt` extra")
        elif (finding := _attempt(name, partial(try_device, name))).status == "ok":
            working.append(name)
            yield finding
        else:
            needed = name in ("cpu", asked) or (asked == "auto" and name == "cuda")
            yield finding if needed else replace(finding, status="note")
    if asked == "auto" and working:
        yield Finding("ok", "auto", f"uses {min(working, key=['cuda', 'tensorrt', 'cpu'].index)}")


def _check_cameras_and_window() -> Iterator[Finding]:
    from edgefsl_runtime.live.lettering import can_draw
    from edgefsl_runtime.live.window import window_problem
    from edgefsl_runtime.sources.camera import has_gstreamer, list_cameras

    def optional(subject: str, good: str, lack: str | None) -> Finding:
        return Finding("note", subject, lack) if lack else Finding("ok", subject, good)

    cameras = ", ".join(f"{source} ({name})" for source, name in list_cameras().items())
    yield optional("cameras", cameras, None if cameras else "none found under /dev/video*")
    yield optional(
        "gstreamer", "in OpenCV", None if has_gstreamer() else "csi:// and pipelines need the system's OpenCV"
    )
    yield optional("window", "--show works", window_problem())
    lack = "some scripts cannot be drawn. On Debian: apt install fonts-noto"
    yield optional("fonts", "Latin, Cyrillic, Arabic, Indic and CJK", None if can_draw("äяعक果") else lack)


def _attempt(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding("ok", subject, check())
    except EdgeFSLError as error:
        return Finding("problem", subject, str(error))


def _is_installed(package: str) -> bool:
    return any(True for _ in metadata.distributions(name=package))
