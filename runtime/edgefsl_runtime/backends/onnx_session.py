"""Starting onnxruntime, and what its backends share."""

from typing import TYPE_CHECKING, Any

from edgefsl_runtime.errors import DeviceError
from edgefsl_runtime.parallel import core_count

if TYPE_CHECKING:
    import onnx


def import_onnxruntime() -> Any:
    """onnxruntime, imported late because TensorRT works without it."""
    try:
        import onnxruntime

        onnxruntime.set_default_logger_severity(4)  # its failures reach the user as exceptions
    except (ImportError, AttributeError) as error:
        raise DeviceError(f"onnxruntime does not load ({error}). `edgefsl doctor` gives the repair.") from None
    return onnxruntime


def session_options(*, threads: int) -> Any:
    options = import_onnxruntime().SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Workers spin between a frame's layers, which is fast, but not between frames, where they would only make heat.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def cpu_session(graph: "onnx.ModelProto", *, threads: int = 0, optimise: bool = True) -> Any:
    """A plain session, for examining a graph. With no `threads` it uses every core."""
    onnxruntime, options = import_onnxruntime(), session_options(threads=threads or core_count())
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(graph.SerializeToString(), options, providers=["CPUExecutionProvider"])


def first_line(error: Exception) -> str:
    """onnxruntime's messages run to pages."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][-300:].rstrip(".")
