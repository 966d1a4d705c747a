"""Opening a model on a device."""

from edgefsl_runtime.backends.registry import open_embedder

__all__ = ["open_embedder"]
