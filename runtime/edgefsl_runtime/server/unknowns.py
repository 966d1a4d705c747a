"""Recent things that had no name, kept in memory so that each can be taught afterwards."""

import logging
import secrets
import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgefsl_runtime.detection.cutout import picture_of
from edgefsl_runtime.embedding.views import Shot
from edgefsl_runtime.errors import EdgeFSLError
from edgefsl_runtime.gallery.store import EMPTY_SCENE, Member
from edgefsl_runtime.recognizer import Recognizer
from edgefsl_runtime.results.predictions import Prediction, Result, Status

log = logging.getLogger(__name__)

MOST = 12
NAMELESS_FOR = 0.8
"""Seconds without a name that make an unknown. Less is an object on its way in or out."""
_LOOK_EVERY = 2.0
_SAME_THING = 0.85  # the cosine between two embeddings from which they show one thing


@dataclass(frozen=True, eq=False)
class Unknown:
    id: str
    source: str
    timestamp: float
    picture: np.ndarray
    """uint8 BGR: the region alone."""
    embedding: np.ndarray
    nearest: tuple[str, ...] = ()
    status: Status = "unknown"
    """`ambiguous` for a taught object that could be any of the first few of `nearest`."""

    def to_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("id", "source", "timestamp", "nearest", "status")}


class RecentUnknowns:
    """The frame loop only hands pictures over. Comparing them is done beside it, and skipped while that is busy."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="edgefsl-unknowns")
        self._task: Future[None] | None = None
        self._due: dict[int, dict[int, float]] = {}
        self._recent: list[Unknown] = []
        self._dismissed: deque[np.ndarray] = deque(maxlen=4 * MOST)
        self._revision: str | None = None
        self._empty_scenes: list[np.ndarray] = []

    def close(self) -> None:
        self._worker.shutdown()

    def update(self, result: Result) -> None:
        earlier, due = self._due.get(result.lane, {}), {}
        for index, prediction in enumerate(result.predictions):
            if prediction.label is None:
                key = index if prediction.track is None else prediction.track
                due[key] = earlier.get(key, result.time + NAMELESS_FOR)
                if result.time >= due[key] and (self._task is None or self._task.done()):
                    due[key] = result.time + _LOOK_EVERY
                    self._task = self._worker.submit(self._consider, result, prediction)
        self._due[result.lane] = due

    def recent(self) -> list[Unknown]:
        """Newest first. Those that have got a name since are gone."""
        with self._lock:
            self._follow_gallery()
            return self._recent[::-1]

    def get(self, identity: str) -> Unknown | None:
        return next((each for each in self._recent if each.id == identity), None)

    def remove(self, unknown: Unknown, *, for_good: bool = False) -> None:
        with self._lock:
            self._recent = [each for each in self._recent if each.id != unknown.id]
            if for_good:
                self._dismissed.append(unknown.embedding)

    def _consider(self, result: Result, prediction: Prediction) -> None:
        try:
            x1, y1, x2, y2 = prediction.box
            found = prediction.detection
            pixels = picture_of(result.image, found) if found else result.image[y1:y2, x1:x2]
            shot = Shot.of(pixels, self._recognizer.model.manifest.size)
            embedding = self._recognizer.embedder.embed([shot.plain])[0]
            with self._lock:
                self._follow_gallery()
                self._keep(Unknown(secrets.token_hex(8), result.source, time.time(), shot.picture.copy(), embedding))
        except EdgeFSLError as error:
            log.debug("No unknown was kept: %s", error)  # the frame loop meets the same error, and reports it

    def _keep(self, new: Unknown) -> None:
        for position, each in enumerate(self._recent):
            if each.embedding @ new.embedding >= _SAME_THING:
                # The picture stays, as someone may be about to teach the one they are looking at.
                self._recent[position] = replace(each, timestamp=new.timestamp)
                return
        self._recent = [*self._recent, *self._still_unknown([new])][-MOST:]

    def _still_unknown(self, unknowns: list[Unknown]) -> list[Unknown]:
        unknowns = [each for each in unknowns if not self._is_ruled_out(each.embedding)]
        answers = self._recognizer.predict_batch([each.picture for each in unknowns]) if unknowns else []
        return [
            replace(each, nearest=tuple(candidate.label for candidate in answer.candidates), status=answer.status)
            for each, answer in zip(unknowns, answers, strict=True)
            if answer.label is None
        ]

    def _is_ruled_out(self, embedding: np.ndarray) -> bool:
        return any(each @ embedding >= _SAME_THING for each in (*self._dismissed, *self._empty_scenes))

    def _follow_gallery(self) -> None:
        gallery = self._recognizer.gallery
        if (revision := gallery.revision()) in (None, self._revision):
            return
        empty_scene = Member(EMPTY_SCENE, negative=True)
        self._empty_scenes = list(gallery.plain_vectors(empty_scene, self._recognizer.model.manifest.dimension))
        self._recent, self._revision = self._still_unknown(self._recent), revision
