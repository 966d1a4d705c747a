"""Counting on real and rendered belts, and the rate with a finder: python -m benchmarks.counting DATA [PART]

PART is `clips`, `development`, `composites`, `poses`, `untaught`, `touching` or `rate`. Left out:
all but `development`.
"""

import itertools
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from benchmarks.tasks import Task
from edgefsl import ObjectCounter, Recognizer
from edgefsl_runtime.pipeline.events import EventDebouncer
from edgefsl_runtime.sources.folders import list_photos
from edgefsl_runtime.sources.photos import read_photo
from edgefsl_runtime.sources.source import Kind, Source, parse_sources
from tests.tables import cut_out, iou, lay, table

CLIPS = {
    "apples-fast.mp4": {"apple": 10},
    "bolt.mp4": {"bolt": 1},
    "fruit.mp4": {"apple": 1, "broccoli": 1, "cauliflower": 1, "orange": 1},
}
SPEEDS = (0.1, 0.25, 0.5, 0.8, 1.2)
"""In sizes of an object for each frame."""
_BELTS = ("steel", "cloth", "paper", "wood")
_FRAME, _SIZE = np.array([480, 300]), 70
Totals = Counter[str | None]


@dataclass(frozen=True)
class Goods:
    """uint8 BGRA cut-outs of each object: some to teach, and others to show. Untaught ones have none to teach."""

    taught: Mapping[str, Sequence[np.ndarray]]
    shown: Mapping[str, Sequence[np.ndarray]]

    @classmethod
    def load(cls, data: Path, task_name: str) -> "Goods":
        """The rules were developed on `robot`. Of look-alikes only one takes part, since this measures counting."""
        task = Task.load(data, task_name)
        if task_name == "robot":
            names, cut = ["bball", "lemon", "ocup", "pear", "plego", "ycup", "wball", "ylego"], cut_out
        else:
            names, cut = [name for name in task.support if name.endswith("1")], _off_blue

        def cutouts(paths: Sequence[Path]) -> list[np.ndarray]:
            """One that is as wide as its photo has taken the edge of the table along."""
            return [each for photo in map(read_photo, paths) if (each := cut(photo)).shape[1] < 0.97 * photo.shape[1]]

        shown = {name: cutouts(list_photos(data / task_name / "query" / name)) for name in names}
        return cls({name: cutouts(task.support[name]) for name in names}, shown)

    def without_last_two(self) -> "Goods":
        return Goods(dict(list(self.taught.items())[:-2]), self.shown)

    def as_taught(self) -> "Goods":
        """Each object lies in one of the poses that were taught, so that few errors are recognition's."""
        return Goods(self.taught, self.taught)

    def teach(self, recognizer: Recognizer) -> None:
        rng = np.random.default_rng(0)
        photos = {name: [table("steel", rng, (480, 300)) for _ in views] for name, views in self.taught.items()}
        for name, views in self.taught.items():
            for photo, view in zip(photos[name], views, strict=True):
                lay(photo, _scaled(view, _SIZE), _FRAME / 2)
        recognizer.enroll_many(photos, find=True, allow_twin=True)


@dataclass(frozen=True)
class Belt:
    """Three objects pass at any angle. One belt in four stops with an object on the line, and runs back a little."""

    frames: Iterator[np.ndarray]
    line: list[float]
    truth: Totals
    speed: float

    @classmethod
    def of(cls, goods: Goods, seed: int, *, touching: bool = False) -> "Belt":
        rng, speed = np.random.default_rng(seed), SPEEDS[seed % len(SPEEDS)]
        angle = rng.uniform(0, 2 * np.pi)
        along, across = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
        names = [str(each) for each in rng.choice(list(goods.shown), 3)]
        views = [goods.shown[name][rng.integers(len(goods.shown[name]))] for name in names]
        cutouts = [_scaled(each, _SIZE * rng.uniform(0.85, 1.15)) for each in views]
        behind = np.cumsum([0, *(rng.uniform(0.75, 0.85, 2) if touching else rng.uniform(1.7, 3, 2))]) * _SIZE
        aside = rng.uniform(-1, 1, 3) * (8 if touching else 60)
        half, step = (_FRAME / 2 / np.maximum(abs(along), 1e-3)).min() + 2 * _SIZE, speed * _SIZE
        mark = rng.uniform(-40, 40)
        travel = np.arange(-half, half + behind[-1], step)
        if seed % 4 == 3:
            stop = mark + behind[1]
            back = stop - min(step, _SIZE / 4) * np.array([1, 2, 3, 4, 4, 4])
            onward = np.arange(back[-1], half + behind[-1], step)
            travel = np.concatenate([travel[travel < stop], stop + rng.normal(0, 1, 25), back, onward])
        places = _FRAME / 2 + (travel[:, None] - behind)[..., None] * along + aside[:, None] * across
        blurred = [_blurred(each, along * step / 8) for each in cutouts]
        frames = _film(table(str(rng.choice(_BELTS)), rng, (480, 300)), blurred, places, rng)
        ends = [_FRAME / 2 + mark * along + side * 200 * across for side in (-1, 1)]
        truth: Totals = Counter(name if name in goods.taught else None for name in names)
        return cls(frames, np.ravel(ends).tolist(), truth, speed)


def _off_blue(photo: np.ndarray) -> np.ndarray:
    """The object on the turntable's blue ground as uint8 BGRA."""
    blue, green, red = cv2.split(cv2.GaussianBlur(photo, (3, 3), 0).astype(np.float32))
    mask = (blue < 1.2 * np.maximum(green, red) + 8).astype(np.uint8)
    outline = max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=cv2.contourArea)
    x, y, across, down = cv2.boundingRect(outline)
    return np.dstack([photo, cv2.fillPoly(np.zeros_like(mask), [outline], 255)])[y : y + down, x : x + across]


def _scaled(cutout: np.ndarray, longer_side: float) -> np.ndarray:
    scale = longer_side / max(cutout.shape[:2])
    return cv2.resize(cutout, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def _blurred(cutout: np.ndarray, smear: np.ndarray) -> np.ndarray:
    padded = np.pad(cutout, ((8, 8), (8, 8), (0, 0)), "edge")
    padded[..., 3] = np.pad(cutout[..., 3], 8)
    ends = [tuple(np.rint(8 + side * smear / 2).astype(int).tolist()) for side in (-1, 1)]
    kernel = cv2.line(np.zeros((17, 17), np.float32), *ends, 1)
    return cv2.filter2D(padded, -1, kernel / kernel.sum())


def _film(
    ground: np.ndarray, cutouts: Sequence[np.ndarray], places: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """A frame for each row of the (frames, objects, 2) `places`, with sensor noise."""
    noises = itertools.cycle([rng.normal(0, 3, ground.shape).astype(np.int8) for _ in range(5)])
    reach = max(max(each.shape) for each in cutouts) * 3 // 4
    for row in np.rint(places).astype(int):
        image = ground.copy()
        for cutout, (x, y) in zip(cutouts, row.tolist(), strict=True):
            left, top = max(0, x - reach), max(0, y - reach)
            if (window := image[top : max(0, y + reach), left : max(0, x + reach)]).size:
                lay(window, cutout, (x - left, y - top))
        yield cv2.add(image, next(noises), dtype=cv2.CV_8U)


def _count(recognizer: Recognizer, source: object, line: Sequence[float]) -> list[Totals]:
    """Without the line and with it, from one run."""
    sources, counters = parse_sources([source]), [ObjectCounter(), ObjectCounter(line)]
    debouncers = [EventDebouncer(sources, counter=each) for each in counters]
    for item in recognizer.watch(*sources, find=True):
        for debouncer in debouncers:
            debouncer.update(item)
    for debouncer in debouncers:
        debouncer.finish()
    return [+Counter({**each.counts, None: each.unknown}) for each in counters]


def clips(data: Path) -> None:
    with Recognizer(device="cpu") as recognizer:
        recognizer.enroll_many({each.name: each for each in (data / "conveyors" / "enroll").iterdir()}, find=True)
        for name, truth in CLIPS.items():
            plain, lined = _count(recognizer, data / "conveyors" / name, (240, 0, 240, 270))
            verdict = "exact" if plain == lined == Counter(truth) else "WRONG"
            print(f"{name}: {verdict}; {dict(plain)}, and over a line {dict(lined)}")


def composites(goods: Goods, seeds: range, title: str, *, touching: bool = False) -> None:
    """An object is miscounted if it is missed, counted twice, or counted under another name or as unknown."""
    wrong, misnumbered = Counter[tuple[int, float]](), Counter[int]()
    with Recognizer(device="cpu") as recognizer:
        goods.teach(recognizer)
        for seed in seeds:
            belt = Belt.of(goods, seed, touching=touching)
            for at, totals in enumerate(_count(recognizer, belt.frames, belt.line)):
                wrong[at, belt.speed] += max((totals - belt.truth).total(), (belt.truth - totals).total())
                misnumbered[at] += abs(totals.total() - belt.truth.total())
                if totals != belt.truth:
                    print(f"  belt {seed}{' with a line' * at}: {dict(totals)} for {dict(belt.truth)}", file=sys.stderr)
    objects = 3 * len(seeds)
    for at, rule in enumerate(("without a line", "with a line")):
        by_speed = {speed: wrong[at, speed] for speed in SPEEDS}
        print(
            f"{objects} objects, {title}, {rule}: {sum(by_speed.values()) / objects:.1%} miscounted "
            f"(target 1%), {misnumbered[at] / objects:.1%} whatever their names; by speed {by_speed}"
        )


def rate(data: Path, goods: Goods, finder: str, ground_name: str, seconds: int = 12) -> None:
    """A 720p camera at 30 fps sees five objects circle. The fifth is put down anew every two seconds."""
    rng, names = np.random.default_rng(0), list(goods.taught)[:5]
    ground = table("steel", rng, (1280, 720))
    if ground_name == "clutter":
        ground = cv2.resize(read_photo(list_photos(data / "strangers")[0]), (1280, 720))
    turns = np.arange(60)[:, None] * 2 * np.pi / 60 + np.arange(5)
    places = np.dstack([np.cos(turns), np.sin(turns)]) * 40 + [(200 + 220 * at, 220 + at % 2 * 280) for at in range(5)]
    places[:20, 4] = -1000
    frames = list(_film(ground, [_scaled(goods.shown[name][0], 170) for name in names], places, rng))
    put_down: list[float] = []

    def camera() -> Iterator[np.ndarray]:
        start = time.monotonic()
        for index in range(30 * seconds):
            time.sleep(max(0.0, start + index / 30 - time.monotonic()))
            put_down.extend([start + index / 30] * (index % 60 == 20))
            yield frames[index % 60]

    with Recognizer(device="cpu", finder=finder) as recognizer:
        goods.teach(recognizer)
        recognizer.predict_regions(frames[0], find=True)  # opens the finder
        waits, answers, named, used = {}, [], 0, time.process_time()
        for result in recognizer.stream(Source(Kind.MEMORY, "", "camera", camera(), live=True), find=True):
            answers.append(time.monotonic())
            boxes = [(x - 85, y - 85, x + 85, y + 85) for x, y in places[result.frame % 60]]
            right = [
                any(each.label == name and iou(each.box, box) > 0.3 for each in result.predictions)
                for name, box in zip(names, boxes, strict=True)
            ]
            named += sum(right[:4])
            if right[4]:
                waits.setdefault(result.frame // 60, answers[-1] - put_down[result.frame // 60])
        used = time.process_time() - used
    print(
        f"{finder} on {ground_name}: {(len(answers) - 1) / np.ptp(answers):.1f} answers a second (target 30) "
        f"on {used / seconds:.2f} cores, {named / 4 / len(answers):.0%} of the objects named in them; {len(waits)} of "
        f"{len(put_down)} new objects named, the slowest after {max(waits.values(), default=np.nan):.2f} s (target 0.5)"
    )


def main(data: Path, parts: Sequence[str]) -> None:
    if "clips" in parts:
        clips(data)
    if "development" in parts:
        composites(Goods.load(data, "robot"), range(80), "for development")
    goods = Goods.load(data, "turntable")
    if "composites" in parts:
        composites(goods.as_taught(), range(4000, 4067), "in taught poses")
    if "poses" in parts:
        composites(goods, range(5000, 5067), "in other poses")
    if "untaught" in parts:
        composites(goods.as_taught().without_last_two(), range(3000, 3020), "a quarter untaught")
    if "touching" in parts:
        composites(goods.as_taught(), range(2000, 2020), "touching", touching=True)
    if "rate" in parts:
        for finder, ground in (("auto", "steel"), ("auto", "clutter"), ("accurate", "clutter")):
            rate(data, goods, finder, ground)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ("clips", "composites", "poses", "untaught", "touching", "rate"))
