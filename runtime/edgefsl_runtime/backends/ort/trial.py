"""A graph from elsewhere runs in a process of its own first, where a crash, a hang or a huge tensor does no harm.

Reading the graph could not tell: a few nodes can compute any size or any number of turns.
"""

import contextlib
import faulthandler
import subprocess
import sys
import time
from pathlib import Path

from edgefsl_runtime.backends.ort.session import cpu_session, first_line, import_onnxruntime
from edgefsl_runtime.backends.scoring_layout import head_inputs
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.common.cache import is_trusted, trust
from edgefsl_runtime.errors import ModelError
from edgefsl_runtime.model.folder import GRAPH_FILE, Model, read_file
from edgefsl_runtime.model.layout import IMAGES
from edgefsl_runtime.model.reference import reference_images

# What loading a graph and embedding one picture may take. Both grow with the file and with the picture.
_LEAST_SECONDS, _SECONDS_PER_BYTE, _SECONDS_PER_PIXEL = 20.0, 1e-6, 1e-4
_LEAST_BYTES, _BYTES_PER_BYTE, _BYTES_PER_PIXEL = 1e9, 16, 4000
_READY = b"ready\n"
# The paths are this process's. Python's own would begin with the current folder, which may be the model's.
_SCRIPT = f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import _run; _run(*sys.argv[1:3])"


def require_tame(model: Model) -> None:
    """Raise unless the model's graph was made here, or has embedded a picture within the limits."""
    graph = read_file(model.folder, GRAPH_FILE)
    if is_trusted("graph", graph):
        return
    model.read_graph()  # its refusals need no process
    with contextlib.suppress(OSError):
        if fault := _find_fault(model, len(graph)):
            raise ModelError(f"Cannot load the model in {model.folder}: {fault}. Export or pull the model again.")
        trust("graph", graph)


def _find_fault(model: Model, size: int) -> str | None:
    """Raises OSError where no trial can be made, as without onnxruntime. The folder has no say in that."""
    import psutil

    pixels = model.manifest.size**2
    seconds = _LEAST_SECONDS + _SECONDS_PER_BYTE * size + _SECONDS_PER_PIXEL * pixels
    memory = min(_LEAST_BYTES + _BYTES_PER_BYTE * size + _BYTES_PER_PIXEL * pixels, 0.8 * psutil.virtual_memory().total)
    if getattr(sys, "frozen", False) or not sys.executable:  # the executable is then not Python
        raise ChildProcessError
    command = [sys.executable, "-c", _SCRIPT, str(model.folder), str(seconds), *map(str, sys.path)]
    with psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        family: list[psutil.Process] = [child]
        try:
            if _READY not in child.stdout:
                raise ChildProcessError
            with contextlib.suppress(psutil.Error):  # it has ended
                family += child.children()  # on Windows, a virtual environment's Python is a launcher
                worker = family[-1]
                seconds += sum(worker.cpu_times()[:2])  # processor time, which a busy machine does not lengthen
                while child.poll() is None:
                    if worker.memory_info().rss > memory:
                        return f"its graph needs more than {memory / 1e9:.1f} GB of memory for one picture"
                    if sum(worker.cpu_times()[:2]) > seconds:
                        return f"its graph takes more than {seconds:.0f} seconds for one picture"
                    time.sleep(0.01)
            reason = child.stdout.read().decode(errors="replace").strip() or "it crashes"
            return f"its graph does not run ({reason})" if child.wait() else None
        finally:
            for process in family:
                with contextlib.suppress(psutil.Error):
                    process.kill()


def _run(folder: str, seconds: str) -> None:
    from edgefsl_runtime.backends.ort.cpu_graphs import build_cpu_graph

    faulthandler.dump_traceback_later(20 * float(seconds) + 60, exit=True)  # in case the watching process is killed
    import_onnxruntime()
    output = sys.stdout.buffer
    output.write(_READY)
    output.flush()
    try:
        model = Model.load(Path(folder))
        head = head_inputs(Head.empty(model.manifest.dimension), 1, doubling=False)
        session = cpu_session(build_cpu_graph(model, top=1), threads=1)
        session.run(None, {IMAGES: reference_images(model.manifest.size)[:1], **head})
    except Exception as error:  # onnx's and onnxruntime's errors have no common base
        output.write(first_line(error).encode())
        sys.exit(1)
