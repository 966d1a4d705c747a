"""Pictures and clips that the tests render for themselves."""

import io

import av
import cv2
import numpy as np

from edgefsl.demo import belt
from edgefsl_runtime.display.recorder import Recorder
from edgefsl_runtime.imaging.synthetic import everyday_scenes


def photos(name, count=3, *, seed=0):
    """BGR photos of one of the demo's objects (orange, can, dice, gear), or with None of the bare belt."""
    rng = np.random.default_rng(seed)
    return [
        belt.render(name, rng.uniform(0.35, 0.65), rng.uniform(-30, 30), rng.uniform(0.85, 1.05)) for _ in range(count)
    ]


def scene(seed, size=64):
    """A small picture that no other seed gives."""
    return everyday_scenes(1, size, seed=seed)[0]


def save_photos(folder, images, suffix=".png"):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:03}{suffix}" for number in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        path.write_bytes(cv2.imencode(suffix, image)[1].tobytes())
    return paths


def save_clip(path, frames, fps=30):
    with Recorder(path) as recorder:
        for index, frame in enumerate(frames):
            recorder.write(frame, index / fps)
    return path


def encoded(photo, kind, **options):
    """A PIL image as a file's bytes. The HEIF encoder is not registered, so that edgefsl's own decoder reads them."""
    content = io.BytesIO()
    if kind == "HEIF":
        import pillow_heif

        pillow_heif.from_pillow(photo).save(content, **options)
    else:
        photo.save(content, kind, **options)
    return content.getvalue()


def encode_video(path, images, codec="mpeg2video", *, start=0, fps=25, sound=0, container=None, **settings):
    """BGR `images` in any format. `start` is the first one's time, and `sound` the length of a silent track."""
    with av.open(str(path), "w", container) as file:
        stream = file.add_stream(codec, rate=fps, width=images[0].shape[1], height=images[0].shape[0], **settings)
        if sound:
            audio, silence = file.add_stream("aac", rate=8000), np.zeros((1, 8000 * sound), np.float32)
            samples = av.AudioFrame.from_ndarray(silence, format="fltp", layout="mono")
            samples.sample_rate, samples.pts = 8000, 0
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, format="bgr24")
            frame.pts = round(start * fps) + index
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
        if sound:
            file.mux([*audio.encode(samples), *audio.encode(None)])
    return path


def difference(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()
