"""Fetching published weights from huggingface.co, anonymously, and without a long wait where there is no network."""

import errno
import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgefsl_runtime.errors import ModelError

log = logging.getLogger(__name__)

_FILE = "model.safetensors"


@dataclass(frozen=True)
class Weights:
    """Where a preset's weights are published, and what they must hash to."""

    repository: str
    revision: str
    sha256: str
    megabytes: int
    prefix: str
    """What the graph puts before each of their names."""

    def fetch(self, *, remedy: str) -> bytes:
        """The safetensors file. `remedy` is the advice for a machine that cannot reach it."""
        hub = import_hub()
        for force in (False, True):  # a damaged copy in the hub's own cache is fetched afresh
            try:
                if force or not is_downloaded(self.repository, self.revision):
                    log.info("Fetching %s (%d MB) from huggingface.co, once", self.repository, self.megabytes)
                    require_answer(self.repository, self.revision)
                # These are public, so the user's token stays at home.
                options = {"revision": self.revision, "token": False, "force_download": force}
                data = Path(hub.hf_hub_download(self.repository, _FILE, **options)).read_bytes()
            except Exception as error:  # the client's HTTP library, and so its errors, differ between versions
                if isinstance(error, OSError) and (error.filename or error.errno == errno.ENOSPC):
                    raise ModelError(
                        f"Cannot write the download to {hub.constants.HF_HUB_CACHE}: {error.strerror}. "
                        "Set HF_HOME to a writable folder."
                    ) from None
                cause = "HF_HUB_OFFLINE is set" if hub.constants.HF_HUB_OFFLINE else type(error).__name__
                raise ModelError(f"Cannot fetch {self.repository} from huggingface.co ({cause}). {remedy}") from None
            if hashlib.sha256(data).hexdigest() == self.sha256:
                return data
        raise ModelError(f"The download of {self.repository} does not have the expected hash. {remedy}")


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
