"""Engines on disk: the one that a model folder may hold, and the cache of those built on this device."""

import contextlib
import hashlib
import json
import logging
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from edgefsl_runtime.backends.tensorrt.engine_builder import EngineSpec, TensorRt
from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.common.cache import cache_folder, is_trusted, trust
from edgefsl_runtime.errors import DeviceError, ModelError
from edgefsl_runtime.model.folder import ENGINE_FILE, read_file

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BuildKey:
    """What an engine was built from and for. It is used only where all of this is the same."""

    recipe: str
    """A hash of the graph, with its weights and precision, and of the shapes."""
    tensorrt: str
    gpu: str | None
    """None for an engine that TensorRT for RTX built for any card."""


@dataclass(frozen=True)
class EngineFile:
    """A plain TensorRT engine, and beside it a label: its build key, its hash, and the GPU that has verified it."""

    path: Path

    def read(self, key: BuildKey) -> bytes | None:
        """The engine, if it is whole and has this key."""
        label = self._label()
        if all(label.get(field) == value for field, value in asdict(key).items()):
            with contextlib.suppress(ModelError):
                plan = read_file(self.path.parent, self.path.name)
                return plan if hashlib.sha256(plan).hexdigest() == label.get("sha256") else None
        return None

    def write(self, plan: bytes, key: BuildKey) -> None:
        with replacing(self.path) as path:
            path.write_bytes(plan)
        self._write_label({**asdict(key), "sha256": hashlib.sha256(plan).hexdigest(), "verified_on": None})

    @property
    def verified_on(self) -> str | None:
        return self._label().get("verified_on")

    def mark_verified(self, gpu: str) -> None:
        if (label := self._label()) and label.get("verified_on") is None:
            with contextlib.suppress(OSError):  # a model folder may be read-only; every start checks the engine anyway
                self._write_label({**label, "verified_on": gpu})

    def _label(self) -> dict[str, Any]:
        try:
            return {**json.loads(read_file(self.path.parent, f"{self.path.name}.json"))}
        except (ModelError, ValueError, TypeError, RecursionError):
            return {}

    def _write_label(self, label: dict[str, Any]) -> None:
        with replacing(Path(f"{self.path}.json")) as path:
            path.write_text(json.dumps(label, indent=2) + "\n")


def trust_engine(folder: Path) -> None:
    """Let this account run a model folder's engine, as it is now."""
    if not (folder / ENGINE_FILE).exists():
        raise ModelError(f"{folder} has no {ENGINE_FILE}. Only an engine needs to be trusted.")
    if not trust("engine", hashlib.sha256(read_file(folder, ENGINE_FILE)).hexdigest()):
        raise DeviceError(f"Cannot write the cache {cache_folder()}. Set EDGEFSL_CACHE to a writable folder.")


def build_into(file: EngineFile, library: TensorRt, spec: EngineSpec, key: BuildKey) -> bytes:
    log.info(
        "Building an engine with %s for %s. This can take minutes, and is done once.",
        library.version,
        key.gpu or "RTX cards",
    )
    plan = library.build(spec)
    file.write(plan, key)
    return plan


def load_engine(
    library: TensorRt, spec: EngineSpec, gpu: str, deserialise: Callable[[bytes], Any], *, shipped: Path | None = None
) -> tuple[Any, EngineFile]:
    """The `shipped` engine if it fits and is trusted, else the cache's, else a new one. `deserialise` may give None."""
    from filelock import FileLock

    def load(file: EngineFile) -> Any:
        plan = file.read(key)
        return None if plan is None else deserialise(plan)

    key = BuildKey(spec.digest, library.version, gpu)
    if shipped is not None:
        file = EngineFile(shipped)
        plan = file.read(replace(key, gpu=None) if library.portable else key)
        # Loading an engine runs the native code in it, and whoever made the folder wrote its label too.
        if plan is not None and not is_trusted("engine", hashlib.sha256(plan).hexdigest()):
            log.warning(
                "%s was built elsewhere, and is not run until `edgefsl models trust %s`.", shipped, shipped.parent
            )
        elif plan is not None and (engine := deserialise(plan)) is not None:
            return engine, file
        else:
            log.info("%s is damaged, or for another TensorRT, GPU or number of candidates. It is not used.", shipped)
    folder = cache_folder() / "engines"
    file = EngineFile(folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.engine")
    if (engine := load(file)) is not None:  # a read-only cache serves what it has
        return engine, file
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()  # better to fail now than after the build
        lock = FileLock(f"{file.path}.lock")
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(lock.acquire(timeout=0))
            except TimeoutError:
                log.info("Waiting for another process that is building the same engine.")
                held.enter_context(lock.acquire())
            if (engine := load(file)) is None:
                engine = library.require(deserialise(build_into(file, library, spec, key)), "load the engine")
    except OSError as error:
        raise DeviceError(
            f"Cannot write the engine cache {folder}: {error.strerror}. Set EDGEFSL_CACHE to a writable folder."
        ) from None
    return engine, file
