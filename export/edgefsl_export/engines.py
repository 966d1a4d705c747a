"""Building TensorRT engines ahead of time."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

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


@contextmanager
def _builder() -> Iterator[tuple[TensorRt, str | None]]:
    """TensorRT, and the name of the GPU that it builds for, if it needs one."""
    if (library := find_builder()).portable:
        yield library, None
    else:
        with closing(Gpu(0)) as gpu, gpu.current():
            yield library, gpu.name


def build_engine(spec: EngineSpec) -> bytes:
    with _builder() as (library, _):
        return library.build(spec)


def add_engine(model: Model) -> tuple[str, str | None]:
    """Build the folder's engine, and test it if it runs here. Returns the TensorRT, and the GPU that verified it."""
    file, half = EngineFile(model.folder / ENGINE_FILE), model.manifest.precision == "fp16"
    spec = EngineSpec.of(network := embedding_network(model), half=half)
    with _builder() as (library, gpu):
        key = BuildKey(spec.digest, library.version, gpu)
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
