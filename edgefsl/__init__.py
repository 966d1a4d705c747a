"""Show a camera an object for a few frames and it recognises it from then on."""

import importlib
from typing import TYPE_CHECKING, Any

from edgefsl_runtime.errors import (
    DeviceError,
    EdgeFSLError,
    GalleryError,
    InputError,
    ModelError,
    SourceError,
    TwinNameError,
)

if TYPE_CHECKING:
    from edgefsl_export import export_model, export_recognizer
    from edgefsl_runtime.enrollment.binding import reembed
    from edgefsl_runtime.enrollment.report import EnrollReport
    from edgefsl_runtime.gallery.calibration import Calibration
    from edgefsl_runtime.gallery.store import Gallery
    from edgefsl_runtime.pipeline.counting import ObjectCounter
    from edgefsl_runtime.recognizer import Recognizer
    from edgefsl_runtime.results.events import Event
    from edgefsl_runtime.results.predictions import Candidate, Prediction, Result
    from edgefsl_runtime.sources.frames import Notice
    from edgefsl_runtime.verification.report import GalleryTest

# Loaded on first use, so that `edgefsl --help` is quick and `edgefsl doctor` runs on a broken installation.
_MODULES = {
    "Calibration": "edgefsl_runtime.gallery.calibration",
    "Candidate": "edgefsl_runtime.results.predictions",
    "EnrollReport": "edgefsl_runtime.enrollment.report",
    "Event": "edgefsl_runtime.results.events",
    "Gallery": "edgefsl_runtime.gallery.store",
    "GalleryTest": "edgefsl_runtime.verification.report",
    "Notice": "edgefsl_runtime.sources.frames",
    "ObjectCounter": "edgefsl_runtime.pipeline.counting",
    "Prediction": "edgefsl_runtime.results.predictions",
    "Recognizer": "edgefsl_runtime.recognizer",
    "Result": "edgefsl_runtime.results.predictions",
    "export_model": "edgefsl_export",
    "export_recognizer": "edgefsl_export",
    "reembed": "edgefsl_runtime.enrollment.binding",
}

__all__ = [
    "Calibration",
    "Candidate",
    "DeviceError",
    "EdgeFSLError",
    "EnrollReport",
    "Event",
    "Gallery",
    "GalleryError",
    "GalleryTest",
    "InputError",
    "ModelError",
    "Notice",
    "ObjectCounter",
    "Prediction",
    "Recognizer",
    "Result",
    "SourceError",
    "TwinNameError",
    "export_model",
    "export_recognizer",
    "reembed",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("edgefsl")
    if name not in _MODULES:
        raise AttributeError(f"module 'edgefsl' has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(_MODULES[name]), name)
    except ModuleNotFoundError:
        raise
    except ImportError as error:  # a library that is there and does not load, as OpenCV without libGL
        from edgefsl_runtime.common.repairs import explain_failure

        raise ImportError(explain_failure(error.name or "A library", error), name=error.name) from error
