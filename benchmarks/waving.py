"""Composite clips of a real object, waved in a real hand before a real scene, with a webcam's flaws."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from edgefsl_runtime.imaging.preprocess import rescale, resize_to
from edgefsl_runtime.sources.folders import list_class_folders, list_photos
from edgefsl_runtime.sources.photos import read_photo
from edgefsl_runtime.sources.reader import read
from edgefsl_runtime.sources.source import parse_source

WIDTH, HEIGHT = 480, 360
RATE = 15
_TASKS = ("turntable", "snacks", "office", "fridge", "cards")
_SKIN_TONES = ((1.0, 1.0, 1.0), (1.45, 1.3, 1.15), (0.6, 0.58, 0.6), (1.15, 1.15, 1.1))  # BGR gains


def cut_outs(data: Path) -> dict[str, np.ndarray]:
    """A uint8 BGRA picture of one object of each kind in five tasks, cut from its photo by GrabCut."""
    found = {}
    for task in _TASKS:
        for folder in list_class_folders(data / task / "enroll"):
            if task == "turntable" and folder.name[-1] not in "13":  # the rest are look-alikes of these
                continue
            photo = read_photo(list_photos(folder)[0])
            photo = rescale(photo, 200 / max(photo.shape[:2]))
            labels = np.full(photo.shape[:2], cv2.GC_BGD, np.uint8)
            labels[3:-3, 3:-3] = cv2.GC_PR_FGD
            if task == "turntable":  # its blue cloth
                labels[photo[..., 0] > photo[..., 1:].max(axis=2) + np.int16(35)] = cv2.GC_BGD
            cv2.setRNGSeed(0)
            cv2.grabCut(photo, labels, None, None, None, 2, cv2.GC_INIT_WITH_MASK)
            outline = max(cv2.findContours(labels & 1, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
            x, y, width, height = cv2.boundingRect(outline)
            if cv2.contourArea(outline) > 0.4 * width * height > 2000:
                alpha = cv2.fillPoly(np.zeros_like(labels), [outline], 255)
                found[f"{task}/{folder.name}"] = np.dstack([photo, alpha])[y : y + height, x : x + width]
    return found


def real_arm(data: Path) -> np.ndarray:
    """uint8 BGRA: the hand and forearm in `cup.mp4`, with the fingertips at the left edge's middle."""
    frame = next(each.image for each in read(parse_source(data / "videos" / "cup.mp4")) if each.index == 83)
    skin = (cv2.cvtColor(frame, cv2.COLOR_BGR2YCrCb)[..., 1] > 139).astype(np.uint8)
    outline = max(cv2.findContours(skin, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=cv2.contourArea)
    x, y, width, height = cv2.boundingRect(outline)
    arm = np.dstack([frame, cv2.fillPoly(np.zeros_like(skin), [outline], 255)])[y : y + height, x : x + width - 4]
    return np.hstack([arm, resize_to(arm[:, :-60:-1].copy(), 600, height)])  # long enough to leave any frame


@dataclass(frozen=True)
class Pose:
    x: float
    """Of the object's middle, as a share of the frame."""
    y: float
    area: float
    turn: float = 0.0  # degrees
    tilt: float = 1.0  # how much narrower it looks


@dataclass(frozen=True)
class Setting:
    """A room, and the person in it."""

    room: np.ndarray
    arm: np.ndarray | None
    reach: float
    """The direction from the object to the shoulder, in degrees from the right, clockwise."""
    shake: float
    """Pixels by which the camera trembles."""
    sway: float
    """Pixels by which a part of the scene moves, as someone sitting there does."""

    @classmethod
    def draw(cls, room: Path, arm: np.ndarray, rng: np.random.Generator) -> "Setting":
        arm = arm.copy()
        arm[..., :3] = np.clip(arm[..., :3] * _SKIN_TONES[rng.integers(len(_SKIN_TONES))], 0, 255)
        if rng.random() < 0.35:
            arm[:, 260:, :3] = arm[:, 260:, 1:2] / 255 * rng.uniform(20, 255, 3)  # a sleeve
        return cls(
            resize_to(read_photo(room), WIDTH, HEIGHT),
            arm if rng.random() < 0.8 else None,
            rng.uniform(-10, 190),
            rng.choice([0, 0, 1.0]),
            rng.choice([0, 0, 3.0]),
        )

    def frame(
        self, thing: np.ndarray | None, pose: Pose | None, rng: np.random.Generator, *, gain: float = 1.0
    ) -> np.ndarray:
        """A uint8 BGR frame. With no thing the hand is empty; with no pose, away."""
        image = self._room(rng)
        if pose is not None:
            centre = np.array([pose.x * WIDTH, pose.y * HEIGHT])
            radius = (pose.area * WIDTH * HEIGHT / np.pi) ** 0.5
            if thing is not None:
                scale = (pose.area * WIDTH * HEIGHT / (thing[..., 3] > 0).sum()) ** 0.5
                linear = _turn(pose.turn) * (scale * pose.tilt, scale)
                _lay(image, thing, linear, np.array(thing.shape[1::-1]) / 2, centre)
            if self.arm is not None:
                turn = _turn(self.reach + pose.turn / 2)
                linear = turn * (0.62, 0.62 if self.reach < 90 else -0.62)
                grip = centre + turn[:, 0] * radius * 0.45
                _lay(image, self.arm, linear, np.array([0, len(self.arm) * 0.6]), grip)
        if self.shake:
            jolt = np.column_stack([np.eye(2), rng.normal(0, self.shake, 2)])
            image = cv2.warpAffine(image, jolt, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)
        noise = np.empty(image.shape, np.int16)
        cv2.setRNGSeed(int(rng.integers(2**31)))
        cv2.randn(noise, (0, 0, 0), (3, 3, 3))
        return cv2.addWeighted(image, gain, noise, 1, 0, dtype=cv2.CV_8U)

    def _room(self, rng: np.random.Generator) -> np.ndarray:
        if not self.sway:
            return self.room.copy()
        columns, rows = np.meshgrid(np.arange(WIDTH, dtype=np.float32), np.arange(HEIGHT, dtype=np.float32))
        body = np.exp(-(((columns / WIDTH - 0.35) / 0.2) ** 4) - ((rows / HEIGHT - 0.8) / 0.5) ** 4)
        columns += body * np.float32(rng.uniform(-self.sway, self.sway))
        return cv2.remap(self.room, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def wave(setting: Setting, thing: np.ndarray, middle: Pose, span: float, rng: np.random.Generator) -> list[np.ndarray]:
    """Three seconds of frames. The object strays from `middle` by up to `span` of the frame's width."""
    speeds, phases, drift = rng.uniform(1.5, 4.5, 5), rng.uniform(0, 2 * np.pi, 5), rng.uniform(-0.12, 0.12)
    frames = []
    for time in np.arange(3 * RATE) / RATE:
        x, y, area, turn, tilt = np.sin(speeds * time + phases)
        pose = replace(
            middle,
            x=middle.x + span * x,
            y=middle.y + span * y / 2,
            area=middle.area * (1 + 0.15 * area),
            turn=middle.turn + 12 * turn,
            tilt=0.92 + 0.08 * tilt,
        )
        frames.append(setting.frame(thing, pose, rng, gain=1 + drift * time / 3))
    return frames


def _turn(degrees: float) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def _lay(image: np.ndarray, sprite: np.ndarray, linear: np.ndarray, anchor: np.ndarray, at: np.ndarray) -> None:
    """Paint a BGRA `sprite` and its shadow on `image`, with its point `anchor` at `at`."""
    laid = cv2.warpAffine(sprite, np.column_stack([linear, at - linear @ anchor]), (WIDTH, HEIGHT))
    cover = cv2.GaussianBlur(cv2.erode(laid[..., 3], None), (3, 3), 0)
    shadow = cv2.blur(cv2.warpAffine(cover, np.array([[1.0, 0, 10], [0, 1, 14]]), (WIDTH, HEIGHT)), (21, 21))
    shaded = cv2.multiply(image, cv2.cvtColor(255 - shadow // 4, cv2.COLOR_GRAY2BGR), scale=1 / 255)
    weight = cover / np.float32(255)
    image[:] = cv2.blendLinear(cv2.cvtColor(laid, cv2.COLOR_BGRA2BGR), shaded, weight, 1 - weight)
