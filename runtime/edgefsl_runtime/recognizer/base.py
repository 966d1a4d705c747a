"""What all of a recogniser's jobs share: the gallery, the model and the head, from opening to closing."""

import ctypes
import functools
import os
import threading
from contextlib import ExitStack, closing
from typing import TypeVar
from weakref import WeakSet

from edgefsl_runtime.backends.registry import parse_device
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.detection.finder import Finder, open_finder, resolve_finder
from edgefsl_runtime.detection.regions import Regions, RegionsLike
from edgefsl_runtime.embedding.cascade import Cascade
from edgefsl_runtime.embedding.loading import open_embedder
from edgefsl_runtime.enrollment.binding import ModelLike, choose_model
from edgefsl_runtime.enrollment.enroller import Enroller
from edgefsl_runtime.enrollment.head_cache import HeadCache
from edgefsl_runtime.errors import EdgeFSLError, InputError
from edgefsl_runtime.gallery.store import Gallery
from edgefsl_runtime.pipeline.predictor import Predictor

MAX_CANDIDATES = 1000
_Self = TypeVar("_Self", bound="RecognizerBase")


class RecognizerBase:
    def __init__(
        self,
        model: ModelLike | None = None,
        gallery: str | os.PathLike[str] | None = None,
        device: str = "auto",
        *,
        weights: str = "auto",
        threshold: float | None = None,
        strictness: float | None = None,
        metric: bool = True,
        augment: bool | None = None,
        turns: bool = True,
        base_classes: bool = True,
        candidates: int = 5,
        finder: str | os.PathLike[str] = "auto",
        smooth: bool = True,
    ) -> None:
        """Open a gallery with its model.

        Args:
            model: a preset's name or a model folder. Left out: the gallery's own model, else `default`.
            gallery: the file that keeps the objects. Left out: they are kept in memory.
            device: `auto`, `cpu`, `cuda[:N]` or `tensorrt[:N]`. A named device is used, or this raises.
            weights: `auto`, `imprint` or `attention`.
            threshold: a cosine that replaces the derived test for unknown objects.
            strictness: from 0, which names more, to 1, which says unknown more. Left out: as calibrated, or else 0.5.
            metric: False gives Qi's exact rule: the plain cosine with the renormalised mean of the views.
            augment: whether augmented copies count in that mean. Left out: only with the metric.
            turns: False knows an object only near the angles at which it was shown.
            base_classes: False hides the classes that the model was trained on.
            candidates: how many of the best classes a prediction lists.
            finder: how `find=True` locates objects: `auto`, `plain`, `light`, `accurate`, or a detector's ONNX file.
            smooth: False answers each frame of a stream by itself, and not from its whole presentation.
        """
        parse_device(device)
        self._finder_name, self._finder_lock = resolve_finder(finder), threading.Lock()
        self._finder: Finder | None = None
        self._smooth, self._process = smooth, os.getpid()
        if not isinstance(candidates, int) or candidates < 1:
            raise InputError(f"candidates must be a whole number of at least 1, not {candidates!r}.")
        top = min(candidates, MAX_CANDIDATES)
        with ExitStack() as resources:
            self.gallery = resources.enter_context(Gallery(gallery))
            self.model, self.identity = choose_model(model, self.gallery.model())
            self.gallery.require_model(self.identity)
            rule = Rule.choose(
                self.model,
                weights=weights,
                metric=metric,
                augment=augment,
                turns=turns,
                base_classes=base_classes,
                threshold=threshold,
                strictness=strictness,
            )
            self.embedder = resources.enter_context(open_embedder(self.model, device, top=top))
            self.cascade = resources.enter_context(closing(Cascade(self.embedder))) if self.model.large else None
            self._head_cache = HeadCache(self.gallery, self.embedder, self.identity, rule, self.cascade)
            resources.callback(self._head_cache.close)
            self._predictor = Predictor(self.embedder, top=top, cascade=self.cascade)
            self._enroller = Enroller(self.gallery, self.embedder, self.identity, self._head_cache)
            self._resources: ExitStack | None = resources.pop_all()
        _kept_in_children().add(self)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if os.getpid() != self._process:  # they are the parent's, and their threads would be waited for
            return
        resources, self._resources = self._resources, None
        if resources is not None:
            resources.close()

    @property
    def device(self) -> str:
        """The device that is really in use."""
        return self.embedder.device

    @property
    def labels(self) -> list[str]:
        """Every name that a prediction can give: enrolled objects and base classes."""
        return sorted(self._head().names)

    @property
    def head(self) -> Head:
        """What turns an embedding into a name, for the gallery as it is now."""
        return self._head()

    def refresh(self) -> None:
        """After an edit made through `gallery`: return once every later answer shows it. Streams go on meanwhile."""
        self._require_open()
        self._head_cache.refresh()

    def wait_for_large_network(self) -> None:
        """Return once a cascade's large network has embedded every view, which it does behind the scenes."""
        if self.cascade:
            self._head().joined_head(wait=True)

    def regions(self, roi: RegionsLike = None, *, find: bool = False) -> Regions:
        """What `roi` and `find` stand for, as one value that can be given as `roi`. The finder opens on first use."""
        resources = self._require_open()
        if isinstance(roi, Regions):
            return roi
        if not find:
            return Regions.of(roi)
        with self._finder_lock:
            if self._finder is None:
                self._finder = open_finder(self._finder_name, self.embedder)
                resources.callback(self._finder.close)
        return Regions.of(roi, self._finder)

    def _head(self, *, wait: bool = True) -> Head:
        self._require_open()
        return self._head_cache.current(wait=wait).head

    def _require_open(self) -> ExitStack:
        if self._resources is None:
            raise EdgeFSLError("This Recognizer has been closed.")
        if os.getpid() != self._process:
            raise EdgeFSLError(
                "This Recognizer was made before a fork, which its threads, device and open gallery do not survive. "
                "Make one in each process: in a Pool's initializer, or in gunicorn's post_fork or without --preload."
            )
        return self._resources


@functools.cache
def _kept_in_children() -> "WeakSet[RecognizerBase]":
    """The recognisers that a forked child never frees: onnxruntime would wait at its exit for the parent's threads."""

    def keep() -> None:
        for recognizer in recognizers:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(recognizer))

    recognizers: WeakSet[RecognizerBase] = WeakSet()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=keep)
    return recognizers
