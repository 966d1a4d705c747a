"""Recent things that had no name, kept in memory so that each can be taught afterwards."""

import logging
import secrets
import threading
import time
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
from edgefsl_runtime.server.appearances import MOST_DISMISSED, SAME_THING, Appearance, DismissedFile

log = logging.getLogger(__name__)

MOST = 12
NAMELESS_FOR = 0.8
"""Seconds without a name that make an unknown. Less is an object on its way in or out."""
_LOOK_EVERY = 0.3  # seconds, in which an object that is turned by hand stays recognisably the same
_LOOKS_A_SECOND = 8  # at all nameless things together


@dataclass(frozen=True, eq=False)
class Unknown:
    id: str
    source: str
    timestamp: float
    picture: np.ndarray
    """uint8 BGR: the region alone."""
    appearance: Appearance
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
        self._file = DismissedFile(recognizer.gallery.path, recognizer.model)
        self._dismissed = self._file.read()
        self._revision: str | None = None
        self._empty_scenes: list[np.ndarray] = []

    def close(self) -> None:
        self._worker.shutdown()

    @property
    def dismissed(self) -> int:
        return len(self._dismissed)

    def update(self, result: Result) -> None:
        earlier, due = self._due.get(result.lane, {}), {}
        for index, prediction in enumerate(result.predictions):
            if prediction.label is None:
                key = index if prediction.track is None else prediction.track
                due[key] = earlier.get(key, result.time + NAMELESS_FOR)
                if result.time >= due[key] and (self._task is None or self._task.done()):
                    nameless = sum(map(len, self._due.values()))
                    due[key] = result.time + max(_LOOK_EVERY, nameless / _LOOKS_A_SECOND)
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
                self._dismissed = [*self._dismissed, unknown.appearance][-MOST_DISMISSED:]
                self._file.write(self._dismissed)

    def forget_dismissals(self) -> None:
        with self._lock:
            self._dismissed = []
            self._file.write([])

    def _consider(self, result: Result, prediction: Prediction) -> None:
        try:
            x1, y1, x2, y2 = prediction.box
            found = prediction.detection
            pixels = picture_of(result.image, found) if found else result.image[y1:y2, x1:x2]
            shot = Shot.of(pixels, self._recognizer.model.manifest.size)
            embedding = self._recognizer.embedder.embed([shot.plain])[0]
            look = Appearance.of(shot.picture, embedding)
            with self._lock:
                self._follow_gallery()
                if not self._is_empty_scene(embedding) and not self._recognise(look):
                    new = Unknown(secrets.token_hex(8), result.source, time.time(), shot.picture.copy(), look)
                    self._recent = [*self._recent, *self._still_unknown([new])][-MOST:]
        except EdgeFSLError as error:
            log.debug("No unknown was kept: %s", error)  # the frame loop meets the same error, and reports it

    def _recognise(self, look: Appearance) -> bool:
        """Whether this is a thing that is listed or was dismissed, which then learns the new side."""
        dismissed = [each for each in self._dismissed if each.shows(look)]
        listed = [each.appearance for each in self._recent if each.appearance.shows(look)]
        if not (things := [*dismissed, *listed]):
            return False
        # A look that lies between two things shows that they are one, seen from two sides.
        thing, *others = things
        copies = [each for each in others if each in listed and not thing.is_settled and thing.may_be(each)]
        if sum(map(thing.extend, [look, *copies])) and dismissed:
            self._file.write(self._dismissed)
        # The picture stays, as someone may be about to teach the one they are looking at.
        self._recent = [
            replace(each, timestamp=time.time()) if each.appearance is thing else each
            for each in self._recent
            if each.appearance not in copies
        ]
        return True

    def _still_unknown(self, unknowns: list[Unknown]) -> list[Unknown]:
        unknowns = [each for each in unknowns if not self._is_empty_scene(each.appearance.sides[0])]
        answers = self._recognizer.predict_batch([each.picture for each in unknowns]) if unknowns else []
        return [
            replace(each, nearest=tuple(candidate.label for candidate in answer.candidates), status=answer.status)
            for each, answer in zip(unknowns, answers, strict=True)
            if answer.label is None
        ]

    def _is_empty_scene(self, embedding: np.ndarray) -> bool:
        return any(each @ embedding >= SAME_THING for each in self._empty_scenes)

    def _follow_gallery(self) -> None:
        gallery = self._recognizer.gallery
        if (revision := gallery.revision()) in (None, self._revision):
            return
        empty_scene = Member(EMPTY_SCENE, negative=True)
        self._empty_scenes = list(gallery.plain_vectors(empty_scene, self._recognizer.model.manifest.dimension))
        self._recent, self._revision = self._still_unknown(self._recent), revision
