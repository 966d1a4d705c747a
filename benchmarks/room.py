"""Whether teaching from a clip learns the object or the room: `python -m benchmarks.room DATA`."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.waving import HEIGHT, RATE, WIDTH, Pose, Setting, cut_outs, real_arm, wave
from edgefsl import Recognizer
from edgefsl_runtime.display.recorder import Recorder
from edgefsl_runtime.imaging.preprocess import resize_to
from edgefsl_runtime.sources.folders import list_photos
from edgefsl_runtime.sources.photos import read_photo
from edgefsl_runtime.sources.reader import read
from edgefsl_runtime.sources.source import parse_source

SPLITS = ("development", "held-out")
_TOGETHER = 3
_SPANS = (0.04, 0.12, 0.22)  # the smallest wave never uncovers what is behind the object
_OF_THE_OBJECT = ("moved", "put down", "other room", "later frames")

Answers = defaultdict[str, list[bool]]


@dataclass(frozen=True)
class Trial:
    name: str
    clip: list[np.ndarray]
    queries: dict[str, list[np.ndarray]]


def trials(data: Path, split: str, rooms: int) -> Iterator[list[Trial]]:
    """For each room, a trial for each of three objects. The splits share no object and no room."""
    half = SPLITS.index(split)
    things, arm = dict(list(cut_outs(data).items())[half::2]), real_arm(data)
    scenes = list_photos(data / "strangers")[half::2]
    for number in range(rooms):
        rng = np.random.default_rng([half, number])
        here, *elsewhere = (Setting.draw(scenes[index], arm, rng) for index in rng.permutation(len(scenes))[:5])
        names = [str(name) for name in rng.permutation(list(things))]
        taught, group = names[:_TOGETHER], []
        for name, span in zip(taught, _SPANS, strict=True):
            untaught = rng.permutation(names[_TOGETHER:])
            others = [things[each] for each in untaught if _kind(each) not in map(_kind, taught)][:6]
            alike = [things[each] for each in untaught if _kind(each) == _kind(name)][:2]
            group.append(_trial(name, things[name], others, alike, here, elsewhere, span, rng))
        yield group


def _kind(name: str) -> str:
    """Crisp packets are one kind, and playing cards another."""
    task = name.split("/")[0]
    return task if task in ("snacks", "cards") else name.rstrip("0123456789")


def _trial(
    name: str,
    thing: np.ndarray,
    others: list[np.ndarray],
    alike: list[np.ndarray],
    here: Setting,
    elsewhere: list[Setting],
    span: float,
    rng: np.random.Generator,
) -> Trial:
    middle = Pose(*rng.uniform(0.4, 0.6, 2), area=rng.uniform(0.1, 0.2))
    clip = wave(here, thing, middle, span, rng)

    def show(setting: Setting, shown: np.ndarray | None, pose: Pose | None) -> np.ndarray:
        return setting.frame(shown, pose, rng, gain=rng.uniform(0.85, 1.15))

    def anywhere() -> Pose:
        x, y = rng.uniform(0.22, 0.78), rng.uniform(0.3, 0.7)
        return Pose(x, y, middle.area * rng.uniform(0.8, 1.25), rng.uniform(-20, 20), rng.uniform(0.85, 1))

    queries = {
        "bare room": [show(here, None, None) for _ in range(2)],
        "empty hand": [show(here, None, pose) for pose in (middle, anywhere())],
        "other object": [show(here, other, middle) for other in others],
        "look-alike": [show(here, other, middle) for other in alike],
        "moved": [show(here, thing, anywhere()) for _ in range(4)],
        "put down": [show(replace(here, arm=None), thing, anywhere()) for _ in range(2)],
        "other room": [show(there, thing, anywhere()) for there in elsewhere],
        "other both": [show(there, other, anywhere()) for there, other in zip(elsewhere, others, strict=False)],
    }
    return Trial(name, clip, queries)


def ask(recognizer: Recognizer, name: str, queries: dict[str, list[np.ndarray]], answers: Answers) -> None:
    """Note whether pictures of the object get its name, and whether the others get any name."""
    for kind, images in queries.items():
        labels = [each.label for each in recognizer.predict_batch(images)]
        answers[kind] += [label == name if kind in _OF_THE_OBJECT else label is not None for label in labels]


def composites(data: Path, split: str, rooms: int, model: str) -> dict[str, Answers]:
    """Each object is taught alone from an H.264 clip. Then the three of a room are imported into one gallery."""
    alone, together = Answers(list), Answers(list)
    for group in trials(data, split, rooms):
        with tempfile.TemporaryDirectory() as folder, Recognizer(model) as shared:
            for number, trial in enumerate(group):
                with Recorder(clip := Path(folder, f"{number}.mp4")) as recorder:
                    for index, frame in enumerate(trial.clip):
                        recorder.write(frame, index / RATE)
                with Recognizer(model) as recognizer:
                    recognizer.enroll(trial.name, clip)
                    ask(recognizer, trial.name, trial.queries, alone)
                    recognizer.export_gallery(clip.with_suffix(".db"))
                shared.import_gallery(clip.with_suffix(".db"))
            for trial in group:
                ask(shared, trial.name, trial.queries, together)
    return {"one object": alone, "three objects": together}


def real_clips(data: Path, model: str) -> dict[str, Answers]:
    """`box.mp4` and `cup.mp4`, taught from three seconds and whole. Other objects are pasted where theirs was."""
    things, rng, results = list(cut_outs(data).values()), np.random.default_rng(0), {}
    for name, pose in (("box", Pose(0.66, 0.26, 0.12)), ("cup", Pose(0.53, 0.52, 0.08))):
        path = data / "videos" / f"{name}.mp4"
        frames = [(each.time, resize_to(each.image, WIDTH, HEIGHT)) for each in read(parse_source(path))][::3]
        if name == "box":
            held = resize_to(read_photo(data / "faults" / "box-painted-out.png"), WIDTH, HEIGHT)
            bare = [held]
        else:  # the wall is brighter than all that passes it, and the cup has no colour
            first, wall = frames[0][1], np.percentile([image for _, image in frames], 95, axis=0).astype(np.uint8)
            cup = cv2.dilate((first[..., 2] < 70).astype(np.uint8), None, iterations=5)
            held = np.where(cup[..., None], wall, first)
            bare = [wall, held]
        queries = {
            "bare room": bare,
            "other object": [Setting(held, None, 0, 0, 0).frame(thing, pose, rng) for thing in things],
            "later frames": [image for time, image in frames if time > 3],
        }
        for title, seconds in ((f"{name}.mp4, 3 s", 3), (f"{name}.mp4, whole", None)):
            with Recognizer(model) as recognizer:
                recognizer.enroll(name, path, seconds=seconds)
                ask(recognizer, name, queries, results.setdefault(title, Answers(list)))
    return results


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--split", type=click.Choice(SPLITS), default="held-out", help="Constants were chosen on `development`.")
@click.option("--rooms", default=16, help="Each has three clips.")
@click.option("--model", default="default")
def main(data: Path, split: str, rooms: int, model: str) -> None:
    for title, answers in (composites(data, split, rooms, model) | real_clips(data, model)).items():
        shares = (f"{kind} {100 * np.mean(named):.1f}% of {len(named)}" for kind, named in answers.items() if named)
        print(f"{title}, named:", *shares, sep="\n  ")


if __name__ == "__main__":
    main()
