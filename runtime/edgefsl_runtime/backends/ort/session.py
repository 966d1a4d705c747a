"""Starting onnxruntime, and what its backends share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgefsl_runtime.common.parallel import core_count
from edgefsl_runtime.common.repairs import explain_failure
from edgefsl_runtime.errors import DeviceError
from edgefsl_runtime.model.layout import BATCH

if TYPE_CHECKING:
    import onnx


def import_onnxruntime() -> Any:
    """onnxruntime, imported late because TensorRT works without it."""
    # Its releases report each session to Microsoft, with a lasting device number, unless this is set as they load.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # for Windows, and where the caller has imported it first
        onnxruntime.set_default_logger_severity(4)  # its failures reach the user as exceptions
    except Exception as error:  # the files of two variants, mixed, raise anything
        raise DeviceError(explain_failure("onnxruntime", error)) from error
    return onnxruntime


def session_options(*, threads: int, batch: int | None = None) -> Any:
    """With a `batch`, the nodes that compute shapes fold away."""
    options = import_onnxruntime().SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Workers spin between a frame's layers, which is fast, but not between frames, where they would only make heat.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Left to guess, it takes a file with certain bytes at its start for its own format, which nothing here has checked.
    options.add_session_config_entry("session.load_model_format", "ONNX")
    if batch:
        options.add_free_dimension_override_by_name(BATCH, batch)
    return options


def cpu_session(
    graph: "onnx.ModelProto | Path | bytes", *, threads: int = 0, batch: int | None = None, optimise: bool = True
) -> Any:
    """A session on the CPU. With no `threads` it uses every core."""
    onnxruntime, options = import_onnxruntime(), session_options(threads=threads or core_count(), batch=batch)
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = graph if isinstance(graph, Path | bytes) else graph.SerializeToString()
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def first_line(error: Exception) -> str:
    """onnxruntime's messages run to pages, and quote whatever names a file holds."""
    line = (str(error).strip().splitlines() or [type(error).__name__])[0][-300:].rstrip(".")
    return "".join(character if character.isprintable() else " " for character in line)
