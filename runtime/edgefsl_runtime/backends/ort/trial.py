"""A graph from elsewhere runs in a process of its own first, where a crash, a hang or a huge tensor does no harm.

Reading the graph could not tell: a few nodes can compute any size or any number of turns.
"""

import contextlib
import faulthandler
import pickle
import subprocess
import sys
import time

import numpy as np

from edgefsl_runtime.backends.contract import Network
from edgefsl_runtime.backends.ort.session import cpu_session, first_line, import_onnxruntime
from edgefsl_runtime.common.cache import is_trusted, trust
from edgefsl_runtime.errors import ModelError

# What loading a graph and running it on one picture may take. Both grow with the file and with the picture.
_LEAST_SECONDS, _SECONDS_PER_BYTE, _SECONDS_PER_PIXEL = 20.0, 1e-6, 1e-4
_LEAST_BYTES, _BYTES_PER_BYTE, _BYTES_PER_PIXEL = 1e9, 16, 4000
_READY = b"ready\n"
# The paths are this process's. Python's own would begin with the current folder, which may be the model's.
_SCRIPT = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _run; _run(sys.argv[1])"


def require_trial_run(network: Network) -> None:
    """Raise unless the network's file was made here, or has run on a picture within the limits."""
    if is_trusted("graph", network.sha256):
        return
    graph = network.graph(half=False).SerializeToString()  # its refusals need no process
    with contextlib.suppress(OSError):
        if fault := _find_fault(network, graph):
            raise ModelError(f"Cannot load {network.file}: {fault}. Export or pull the model again.")
        trust("graph", network.sha256)


def _find_fault(network: Network, graph: bytes) -> str | None:
    """Raises OSError where no trial can be made, as without onnxruntime. The file has no say in that."""
    import psutil

    inputs = {name: np.zeros(least, np.float32) for name, (least, _, _) in network.residents.items()}
    noise = np.random.default_rng(0).integers(256, size=(1, *network.input.shape), dtype=np.uint8)
    inputs[network.input.name] = noise.astype(network.input.dtype)
    size, pixels = len(graph), noise.size / 3
    seconds = _LEAST_SECONDS + _SECONDS_PER_BYTE * size + _SECONDS_PER_PIXEL * pixels
    memory = min(_LEAST_BYTES + _BYTES_PER_BYTE * size + _BYTES_PER_PIXEL * pixels, 0.8 * psutil.virtual_memory().total)
    if getattr(sys, "frozen", False) or not sys.executable:  # the executable is then not Python
        raise ChildProcessError
    command = [sys.executable, "-c", _SCRIPT, str(seconds), *map(str, sys.path)]
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        family: list[psutil.Process] = [child]
        try:
            if _READY not in child.stdout:
                raise ChildProcessError
            pickle.dump((graph, inputs), child.stdin)
            child.stdin.close()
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


def _run(seconds: str) -> None:
    faulthandler.dump_traceback_later(20 * float(seconds) + 60, exit=True)  # in case the watching process is killed
    import_onnxruntime()
    output = sys.stdout.buffer
    output.write(_READY)
    output.flush()
    try:
        graph, inputs = pickle.load(sys.stdin.buffer)
        cpu_session(graph, threads=1).run(None, inputs)
    except Exception as error:  # onnxruntime's errors have no common base
        output.write(first_line(error).encode())
        sys.exit(1)
