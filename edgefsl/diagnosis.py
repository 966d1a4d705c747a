"""What is wrong with an installation, and the repair. It has to run when the libraries it checks do not load."""

import importlib
import importlib.util
import io
import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from edgefsl_runtime.backends import gpus
from edgefsl_runtime.backends.ort.session import import_onnxruntime
from edgefsl_runtime.common.repairs import (
    explain_failure,
    find_clash,
    find_cudnn_clash,
    install_extra,
    installed_version,
)
from edgefsl_runtime.errors import EdgeFSLError

if TYPE_CHECKING:
    from edgefsl_runtime.model.folder import Model

_LISTED = ("numpy", "cv2", "onnx", "av", "PIL.Image", "onnxruntime")
_ESSENTIAL = ("safetensors.numpy", "platformdirs", "filelock", "psutil", "tqdm")
_FOR_SOME_COMMANDS = ("huggingface_hub", "pi_heif", "fastapi", "uvicorn", "paho.mqtt.client", "prometheus_client")


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "note", "problem"]
    subject: str
    detail: str


def find_repair(error: Exception) -> str | None:
    """What `diagnose` would say, if a broken library is to blame for an `error` that nothing expected."""
    if isinstance(error, ModuleNotFoundError):
        return explain_failure(error.name or "A library", error)
    problems = (each.detail for each in _check_libraries(_LISTED + _ESSENTIAL) if each.status == "problem")
    otherwise = explain_failure(error.name or "A library", error) if isinstance(error, ImportError) else None
    return next(problems, otherwise)


def diagnose(*, model: str | None, gallery: str | None, device: str) -> Iterator[Finding]:
    yield Finding("ok", "python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    has_onnxruntime = importlib.util.find_spec("onnxruntime") is not None
    only_tensorrt = not has_onnxruntime and (
        device.startswith("tensorrt") or (device == "auto" and _can_use_tensorrt())
    )
    needed = [module for module in _LISTED + _ESSENTIAL if module != "onnxruntime" or not only_tensorrt]
    usable = True
    for finding in _check_libraries(needed):
        yield finding
        usable = usable and finding.status == "ok"
        if (finding.subject, finding.status) == ("numpy", "problem"):  # the others then fail for its sake
            return
    yield from _check_libraries(_FOR_SOME_COMMANDS)
    if clash := find_cudnn_clash():
        yield Finding("problem", "cudnn", clash)
    if not usable:
        return
    has_torch = installed_version("torch") and installed_version("timm")
    yield Finding("ok", "training", "installed") if has_torch else Finding("note", "training", install_extra("train"))
    yield from _check_recognition(model, gallery, device, with_onnxruntime=not only_tensorrt)
    yield from _check_cameras_and_window()


def _can_use_tensorrt() -> bool:
    return gpus.has_tensorrt() and gpus.count_gpus() > 0


def _check_libraries(modules: Iterable[str]) -> Iterator[Finding]:
    """Each problem, and the versions of the `_LISTED`."""
    for module in modules:
        name = module.partition(".")[0]
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # some print pages as they fail
                loaded = import_onnxruntime() if module == "onnxruntime" else importlib.import_module(module)
            # What is left when one of two variants is uninstalled imports, and has nothing in it.
            version, problem = loaded.__version__ if module in _LISTED else None, find_clash(name)
        except Exception as error:  # a library built for another NumPy or protobuf raises anything
            version, problem = None, str(error) if isinstance(error, EdgeFSLError) else explain_failure(name, error)
        if problem or version:
            yield Finding("problem" if problem else "ok", name, problem or str(version))


def _check_recognition(
    asked: str | None, path: str | None, device: str, *, with_onnxruntime: bool
) -> Iterator[Finding]:
    from edgefsl_runtime.enrollment.binding import choose_model, default_gallery_path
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
    """Every backend that could run here goes through the self-test. One that nothing would use only gets a note."""
    from edgefsl_runtime.backends.registry import BACKENDS
    from edgefsl_runtime.embedding.loading import open_embedder
    from edgefsl_runtime.embedding.selftest import self_test

    def try_device(name: str) -> str:
        with open_embedder(model, name) as embedder:
            return self_test(embedder)

    kinds = [kind for kind in BACKENDS if with_onnxruntime or kind not in ("cpu", "cuda")]
    others = sorted(kind for kind in kinds if kind != asked.partition(":")[0])
    found: dict[str, Finding] = {}
    for name in others if asked == "auto" else [*others, asked]:
        absence = name != asked and BACKENDS[name].absence()
        found[name] = Finding("note", name, absence) if absence else _attempt(name, partial(try_device, name))
    used = next((name for name in BACKENDS if name in found and found[name].status == "ok"), None)
    for name, finding in found.items():
        # Left to itself, edgefsl should find some way to use a GPU.
        matters = name in ("cpu", asked) or (asked == "auto" and used in ("cpu", None))
        yield replace(finding, status="note") if finding.status == "problem" and not matters else finding
    if asked == "auto" and used:
        yield Finding("ok", "auto", f"uses {used}")


def _check_cameras_and_window() -> Iterator[Finding]:
    from edgefsl_runtime.display.window import window_problem
    from edgefsl_runtime.imaging.lettering import can_draw
    from edgefsl_runtime.sources.camera import list_cameras
    from edgefsl_runtime.sources.gstreamer import has_gstreamer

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
