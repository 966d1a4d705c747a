"""Adding a TensorRT engine to a model folder."""

import hashlib
import logging
from contextlib import ExitStack, closing

from edgefsl_runtime.backends import gpus
from edgefsl_runtime.backends.tensorrt.backend import TensorRtBackend
from edgefsl_runtime.backends.tensorrt.cuda_driver import Gpu
from edgefsl_runtime.backends.tensorrt.engine_builder import EngineSpec, TensorRt, import_tensorrt
from edgefsl_runtime.backends.tensorrt.engine_files import BuildKey, EngineFile, build_into
from edgefsl_runtime.common.cache import trust
from edgefsl_runtime.embedding.embedder import Embedder, embedding_network
from edgefsl_runtime.embedding.selftest import self_test
from edgefsl_runtime.errors import DeviceError
from edgefsl_runtime.model.folder import ENGINE_FILE, Model

log = logging.getLogger(__name__)


def find_builder() -> TensorRt:
    return import_tensorrt(without_gpu=not gpus.count_gpus())


def add_engine(model: Model) -> tuple[str, str | None]:
    """Build the folder's engine, and test it if it runs here. Returns the TensorRT, and the GPU that verified it."""
    library, file, half = find_builder(), EngineFile(model.folder / ENGINE_FILE), model.manifest.precision == "fp16"
    spec = EngineSpec.of(network := embedding_network(model), half=half)
    with ExitStack() as resources:
        gpu = None if library.portable else resources.enter_context(closing(Gpu(0)))
        if gpu:
            resources.enter_context(gpu.current())
        key = BuildKey(spec.digest, library.version, gpu.name if gpu else None)
        trust("engine", hashlib.sha256(build_into(file, library, spec, key)).hexdigest())
    if gpus.count_gpus():
        try:
            backend = TensorRtBackend(network, half=half, shipped=True)
        except DeviceError as error:
            log.warning("The engine does not run on this machine's GPU. %s", error)
        else:
            with Embedder(model, backend) as embedder:
                self_test(embedder)
                embedder.check()
                backend.mark_verified()
    return library.version, file.verified_on
