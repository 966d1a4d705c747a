"""The container of checkpoints and unfinished runs: only tensors and plain values, in torch's own archive."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.errors import ModelError

FORMAT_VERSION = 2  # adds presets as backbones, and comparisons; nothing of format 1 has changed


def write_file(path: Path, kind: str, contents: dict[str, Any]) -> None:
    """Replace `path` in one step, so that a kill or a full disk leaves the old file whole."""
    try:
        with replacing(path) as draft, draft.open("wb") as file:
            torch.save({"format": f"edgefsl {kind}", "version": FORMAT_VERSION, **contents}, file)
    except (OSError, RuntimeError) as error:
        raise ModelError(f"Cannot write {path}: {getattr(error, 'strerror', 'the disk may be full')}.") from None


@contextmanager
def reading(path: Path, kind: str) -> Iterator[dict[str, Any]]:
    """The file's contents, which nobody vouches for: whatever the block trips over is reported as damage."""
    if not path.is_file():
        raise ModelError(f"There is no {kind} file at {path}.")
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True) if _is_whole(path) else None
    except PermissionError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception:  # a damaged archive or pickle can raise nearly anything
        contents = None
    version = contents.get("version") if isinstance(contents, dict) else None
    if contents is None or not isinstance(version, int) or contents.get("format") != f"edgefsl {kind}":
        raise ModelError(f"{path} is damaged, or is not a {kind} that `edgefsl train` wrote.")
    if not 1 <= version <= FORMAT_VERSION:
        raise ModelError(f"{path} was written by a newer edgefsl (format {version}). Upgrade edgefsl.")
    try:
        yield contents
    except ImportError:
        raise
    except Exception as error:
        cause = f" ({error})" if isinstance(error, ModelError) else ""
        raise ModelError(f"The contents of {path} do not fit together. Restore it or train again.{cause}") from None


def check_weights(module: nn.Module, state: dict[str, torch.Tensor]) -> None:
    """Raise unless all of `state` would load into `module`, and holds numbers."""
    expected = {name: value.shape for name, value in module.state_dict().items()}
    if {name: value.shape for name, value in state.items()} != expected:
        raise ValueError("other layers")
    if any(value.isnan().any() for value in state.values()):
        raise ValueError("not numbers")


def _is_whole(path: Path) -> bool:
    # torch writes checksums but never reads them. It does not compress, and would unpack what is to any size.
    with zipfile.ZipFile(path) as archive:
        return sum(entry.file_size for entry in archive.infolist()) <= path.stat().st_size and not archive.testzip()
