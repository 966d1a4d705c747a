"""Building TensorRT engines. Precision is in the graph, so one path serves TensorRT 10, 11 and TensorRT for RTX."""

import functools
import hashlib
import importlib
import importlib.util
import logging
from collections import deque
from dataclasses import dataclass
from typing import Any

from edgefsl_runtime.backends.contract import Network
from edgefsl_runtime.backends.gpus import TENSORRT_MODULES
from edgefsl_runtime.common.repairs import explain_missing_tensorrt, pip
from edgefsl_runtime.errors import DeviceError

log = logging.getLogger(__name__)

_RTX = TENSORRT_MODULES[-1]


@dataclass(frozen=True)
class EngineSpec:
    """All that an engine is built from."""

    graph: bytes
    profile: dict[str, tuple]
    """The least, usual and greatest shape of each input."""

    @classmethod
    def of(cls, network: Network, *, half: bool) -> "EngineSpec":
        from edgefsl_runtime.model.graph.int8 import centre_activations, float_biases  # `onnx` is slow to load

        graph = network.graph(half=half)
        if network.precision == "int8":
            float_biases(graph)
            centre_activations(graph)
        batches = tuple((batch, *network.input.shape) for batch in (1, 1, network.largest_batch))
        return cls(graph.SerializeToString(), {network.input.name: batches, **network.residents})

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(self.profile).encode() + self.graph).hexdigest()


class TensorRt:
    """An installed TensorRT."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.portable = module.__name__ == _RTX
        """TensorRT for RTX builds without a GPU, for any RTX card, and finishes compiling where the engine loads."""
        self.version = f"{'TensorRT for RTX' if self.portable else 'TensorRT'} {module.__version__}"
        errors = self._errors = deque[str](maxlen=100)

        class Logger(module.ILogger):
            def log(self, severity: Any, message: str) -> None:
                log.debug("TensorRT: %s", message)
                if severity in (module.ILogger.Severity.INTERNAL_ERROR, module.ILogger.Severity.ERROR):
                    errors.append(message)

        self.logger = Logger()

    def require(self, outcome: Any, action: str) -> Any:
        """TensorRT reports a failure by returning None or False, and tells the cause to its logger."""
        cause = self._errors[0].strip().partition("\n")[0][:300].rstrip(".") if self._errors else "it gives no reason"
        self._errors.clear()
        if outcome is None or outcome is False:
            raise DeviceError(f"{self.version} cannot {action}: {cause}. Use --device cuda or cpu.")
        return outcome

    def build(self, spec: EngineSpec) -> bytes:
        """A serialised engine, for this thread's current GPU unless the library is `portable`."""
        trt = self.module
        try:
            builder = trt.Builder(self.logger)
        except TypeError:  # how the bindings report a constructor that failed
            builder = None
        self.require(builder, "start")
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, self.logger)
        if not (parsed := parser.parse(spec.graph)) and parser.num_errors:
            self._errors.appendleft(parser.get_error(0).desc())
        self.require(parsed, "read the model")
        config, profile = builder.create_builder_config(), builder.create_optimization_profile()
        config.clear_flag(trt.BuilderFlag.TF32)  # scores keep FP32's digits
        for name, shapes in spec.profile.items():
            profile.set_shape(name, *shapes)
        config.add_optimization_profile(profile)
        return bytes(self.require(builder.build_serialized_network(network, config), "build the engine"))


def import_tensorrt(*, without_gpu: bool = False) -> TensorRt:
    """TensorRT, or else TensorRT for RTX, which alone can build `without_gpu`."""
    for name in (_RTX,) if without_gpu else TENSORRT_MODULES:
        if importlib.util.find_spec(name):
            return _load(name)
    if without_gpu:
        raise DeviceError(
            f"With no GPU, only TensorRT for RTX builds engines. Run {pip('install tensorrt-rtx-cu13')}, or leave "
            "--format out: --device tensorrt builds an engine on the device itself."
        )
    raise DeviceError(explain_missing_tensorrt())


@functools.cache  # TensorRT keeps the first logger that it is given, for the life of the process
def _load(name: str) -> TensorRt:
    try:
        module = importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise DeviceError(f"{name} does not load ({error}). Install it again.") from None
    if name != _RTX and tuple(map(int, module.__version__.split(".")[:2])) < (10, 3):
        raise DeviceError(f"TensorRT {module.__version__} is too old. Install 10.3 or later (JetPack 6.1).")
    return TensorRt(module)
