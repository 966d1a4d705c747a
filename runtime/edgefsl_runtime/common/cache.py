"""The cache folder, and its record of the graphs and engines that this account trusts."""

import os
from pathlib import Path
from typing import Literal

import platformdirs

Kind = Literal["graph", "engine"]

_trusted: set[str] = set()  # by this process, for a cache that cannot be written


def cache_folder() -> Path:
    return Path(os.environ.get("EDGEFSL_CACHE") or platformdirs.user_cache_path("edgefsl"))


def trust(kind: Kind, sha256: str) -> bool:
    """Trust the bytes with this hash from now on. Returns whether other processes will know."""
    _trusted.add((mark := _mark(kind, sha256)).name)
    try:
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    except OSError:
        return False
    return True


def is_trusted(kind: Kind, sha256: str) -> bool:
    return (mark := _mark(kind, sha256)).name in _trusted or os.path.exists(mark)  # noqa: PTH110 (Path's can raise)


def _mark(kind: Kind, sha256: str) -> Path:
    return cache_folder() / "trusted" / f"{kind}-{sha256}"
