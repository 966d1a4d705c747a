"""Choosing a few sharp, varied views from a run of frames."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from edgefsl_runtime.classifier.view import PLAIN
from edgefsl_runtime.detection.motion.outlines import outline_waved
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.embedding.views import Shot, embed_shots

MOST_VIEWS = 8
_MOST_CANDIDATES = 40
_SAME_VIEW = 0.99  # the cosine from which a frame adds nothing to a view that is already kept
_DARK = 12  # grey levels: a lens cap, or a camera that has not woken up


@dataclass(frozen=True)
class _RatedShot:
    shot: Shot
    brightness: float
    sharpness: float


class ViewPicker:
    """Watches any number of frames in bounded memory, by keeping the sharpest of each stretch of time."""

    def __init__(self, embedder: Embedder, *, allow_dark: bool = False, stretch: int = 1) -> None:
        self.frames = 0
        self.saw_no_motion = False
        """Whether `pick` looked for a moving object, and found the scene still."""
        self._embedder = embedder
        self._allow_dark = allow_dark
        self._candidates: list[_RatedShot] = []
        self._stretch = stretch  # frames for each candidate

    def add(self, image: np.ndarray) -> None:
        """Consider one uint8 BGR frame."""
        shot = Shot.of(image, self._embedder.model.manifest.size)
        grey = cv2.cvtColor(shot.plain, cv2.COLOR_BGR2GRAY)
        detail = float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item())
        candidate = _RatedShot(shot, float(grey.mean()), detail)
        if self.frames % self._stretch:
            self._candidates[-1] = _sharpest([self._candidates[-1], candidate])
        else:
            if len(self._candidates) == _MOST_CANDIDATES:
                self._candidates = [_sharpest(self._candidates[at : at + 2]) for at in range(0, _MOST_CANDIDATES, 2)]
                self._stretch *= 2
            self._candidates.append(candidate)
        self.frames += 1

    def embed_ahead(self) -> None:
        """If the last frame has ended a stretch, embed the sharpest of that now, in case it is picked."""
        if self.frames % self._stretch == 0 and (last := self._candidates[-1]).shot.vectors is None:
            [view] = embed_shots([last.shot], self._embedder)
            self._candidates[-1] = replace(last, shot=replace(last.shot, stored=view.jpeg, vectors=view.vectors))

    def pick(self, *, outline: bool = False) -> list[Shot]:
        """The views worth keeping, in the order seen. None, if every frame is black.

        With `outline`, an object that moves before a still scene is outlined, and frames without it are left out.
        """
        lit = [each for each in self._candidates if self._allow_dark or np.percentile(each.shot.plain, 99.9) > _DARK]
        if not lit:
            return []
        settled = _after_exposure_settles(lit)
        enough = 0.6 * np.percentile([each.sharpness for each in settled], 75)
        sharp = [index for index, each in enumerate(settled) if each.sharpness >= enough]
        outlines: dict[int, np.ndarray] = {}
        if outline:
            waving = outline_waved([each.shot.picture for each in settled], sharp)
            outlines, self.saw_no_motion = waving.outlines, waving.still
        shots = [settled[index].shot for index in outlines or sharp]
        waiting = [shot.plain for shot in shots if shot.vectors is None]
        new = iter(self._embedder.embed(waiting) if waiting else ())
        embeddings = np.stack([next(new) if shot.vectors is None else shot.vectors[PLAIN] for shot in shots])
        # The room makes outlined frames look alike, but each gets copies of its own.
        chosen = sorted(_covering(embeddings @ embeddings.T, 1.0 if outlines else _SAME_VIEW))
        corners = list(outlines.values())
        return [shots[index].outlined(corners[index]) if corners else shots[index] for index in chosen]


def _sharpest(candidates: list[_RatedShot]) -> _RatedShot:
    return max(candidates, key=lambda candidate: candidate.sharpness)


def _after_exposure_settles(candidates: list[_RatedShot]) -> list[_RatedShot]:
    """Without the frames at the start that are much darker or brighter than the run ends up."""
    brightness = np.array([candidate.brightness for candidate in candidates])
    final = np.sort(brightness[-max(1, len(brightness) // 4) :])
    level = final[len(final) // 2]
    if abs(brightness[0] - level) < 0.25 * level:
        return candidates
    first = int(np.argmax(np.abs(brightness - level) <= 0.05 * level))
    steps = np.diff(brightness[: first + 1]) * np.sign(level - brightness[0])
    # Exposure moves one way. A brightness that wanders belongs to the object, and those frames are wanted.
    return candidates[first:] if (steps > -0.02 * level).all() else candidates


def _covering(similarity: np.ndarray, same: float) -> list[int]:
    """Greedily, the views that bring the most frames close to a kept one. A stray frame helps few, so it comes last."""
    chosen: list[int] = []
    nearest = np.full(len(similarity), -1.0)
    while len(chosen) < MOST_VIEWS and nearest.min() < same:
        gain = np.maximum(similarity, nearest).sum(axis=1)
        chosen.append(int(np.where(nearest < same, gain, -np.inf).argmax()))
        nearest = np.maximum(nearest, similarity[chosen[-1]])
        nearest[chosen[-1]] = 1
    return chosen
