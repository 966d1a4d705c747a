"""Fetching published weights from huggingface.co, anonymously, and without a long wait where there is no network."""

import errno
import hashlib
import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy

from edgefsl_runtime.errors import ModelError

log = logging.getLogger(__name__)

_FILE = "model.safetensors"
_READ_AHEAD = 2**23  # bytes


@dataclass(frozen=True)
class Weights:
    """Where a preset's weights are published, and what they must hash to."""

    repository: str
    revision: str
    sha256: str
    megabytes: int
    prefix: str
    """What the graph puts before each of their names."""
    part: str = ""
    """If the file also holds what the graph has no use for, how the names of the wanted tensors start."""

    def fetch(self, *, remedy: str) -> bytes:
        """The safetensors file. `remedy` is the advice for a machine that cannot reach it."""
        hub = import_hub()
        for force in (False, True):  # a damaged copy in the hub's own cache is fetched afresh
            with self._explained(remedy):
                if force or not is_downloaded(self.repository, self.revision):
                    self._announce()
                # These are public, so the user's token stays at home.
                options = {"revision": self.revision, "token": False, "force_download": force}
                data = Path(hub.hf_hub_download(self.repository, _FILE, **options)).read_bytes()
            if hashlib.sha256(data).hexdigest() == self.sha256:
                return data
        raise ModelError(f"The download of {self.repository} does not have the expected hash. {remedy}")

    def fetch_part(self, prefixes: tuple[str, ...], *, remedy: str) -> dict[str, np.ndarray]:
        """The float32 tensors whose names start so, and no other byte of the file. `sha256` is `digest_of` them."""
        hub = import_hub()
        with self._explained(remedy):
            if isinstance(whole := hub.try_to_load_from_cache(self.repository, _FILE, revision=self.revision), str):
                file = Path(whole).open("rb")  # noqa: SIM115
            else:
                self._announce()
                address = f"{self.repository}@{self.revision}/{_FILE}"
                file = hub.HfFileSystem(token=False).open(address, block_size=_READ_AHEAD)
            with file:
                tensors = _read_tensors(file, prefixes)
        if digest_of(tensors) != self.sha256:
            raise ModelError(f"The download of {self.repository} does not have the expected hash. {remedy}")
        return tensors

    def tensors(self, *, remedy: str) -> dict[str, np.ndarray]:
        """By the publisher's names."""
        if self.part:
            return self.fetch_part((self.part,), remedy=remedy)
        return safetensors.numpy.load(self.fetch(remedy=remedy))

    def _announce(self) -> None:
        log.info("Fetching %s (%d MB) from huggingface.co, once", self.repository, self.megabytes)
        require_answer(self.repository, self.revision)

    @contextmanager
    def _explained(self, remedy: str) -> Iterator[None]:
        constants = import_hub().constants
        try:
            yield
        except Exception as error:  # the client's HTTP library, and so its errors, differ between versions
            if isinstance(error, OSError) and (error.filename or error.errno == errno.ENOSPC):
                raise ModelError(
                    f"Cannot write the download to {constants.HF_HUB_CACHE}: {error.strerror}. "
                    "Set HF_HOME to a writable folder."
                ) from None
            cause = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else type(error).__name__
            raise ModelError(f"Cannot fetch {self.repository} from huggingface.co ({cause}). {remedy}") from None


def digest_of(tensors: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(f"{name} {tensors[name].shape}".encode())
        digest.update(tensors[name].data)
    return digest.hexdigest()


def _read_tensors(file: BinaryIO, prefixes: tuple[str, ...]) -> dict[str, np.ndarray]:
    """safetensors' own reader takes only a whole file."""
    header = json.loads(file.read(length := int.from_bytes(file.read(8), "little")))
    wanted = {name: entry for name, entry in header.items() if name.startswith(prefixes) and entry["dtype"] == "F32"}
    tensors = {}
    for name, entry in sorted(wanted.items(), key=lambda item: item[1]["data_offsets"]):
        start, end = entry["data_offsets"]
        file.seek(8 + length + start)
        tensors[name] = np.frombuffer(file.read(end - start), "<f4").reshape(entry["shape"])
    return tensors


def import_hub() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # or it reports what else is installed and running
    import huggingface_hub.constants

    return huggingface_hub


def is_downloaded(repository: str, revision: str | None = None) -> bool:
    """Whether the hub's own cache has the file, or knows that the repository keeps its weights in another."""
    return import_hub().try_to_load_from_cache(repository, _FILE, revision=revision) is not None


def require_answer(repository: str, revision: str | None = None) -> None:
    """Ask once, and raise if nothing answers. A download would go on trying a silent network for six minutes."""
    hub = import_hub()
    url = hub.hf_hub_url(repository, _FILE, revision=revision)
    try:
        hub.get_hf_file_metadata(url, token=False, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
    except Exception as error:
        if getattr(error, "response", None) is None:  # a refusal is the download's to retry or to report
            raise
