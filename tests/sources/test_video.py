import av
import numpy as np
import pytest

from edgefsl import SourceError
from edgefsl_runtime.display.recorder import Recorder
from edgefsl_runtime.sources.frames import Frame
from edgefsl_runtime.sources.reader import read
from edgefsl_runtime.sources.source import parse_source
from tests.pictures import save_clip, scene


def frames_of(path):
    return list(read(parse_source(path)))


def test_a_saved_video_is_ordinary_h264_with_true_times_and_colours(tmp_path):
    times, image = [0, 0.1, 0.15, 1.0], np.full((721, 1281, 3), (200, 90, 30), np.uint8)
    with Recorder(tmp_path / "a:b.mp4") as recorder:
        for time, frame in zip(times, [image, image, image[:360, :640], image], strict=True):
            recorder.write(frame, time)
    frames = frames_of(tmp_path / "a:b.mp4")
    assert [frame.time for frame in frames] == pytest.approx(times)
    assert all(np.abs(frame.image - image[1:, 1:].astype(int)).max() <= 4 for frame in frames)
    with av.open(str(tmp_path / "a:b.mp4")) as container:
        assert (container.streams[0].codec_context.name, container.streams[0].pix_fmt) == ("h264", "yuv420p")
    data = (tmp_path / "a:b.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")


def test_a_tag_in_another_encoding_does_no_harm(tmp_path):
    save_clip(path := tmp_path / "old.mp4", [scene(0)] * 2)
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Käse".encode("latin-1")))
    assert len(frames_of(path)) == 2


def test_a_recording_with_no_frame_leaves_the_old_file(tmp_path):
    (tmp_path / "old.mp4").write_bytes(b"old")
    save_clip(tmp_path / "old.mp4", [])
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda image: image.swapaxes(0, 1)),
    ],
)
def test_a_phone_video_is_turned_exactly_once(tmp_path, matrix, shown):
    def pack(a, b, c, d):
        return np.array([a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30], ">i4").tobytes()

    image = scene(3, 96)[:48]
    data = save_clip(tmp_path / "clip.mp4", [image]).read_bytes()
    track = data.index(b"tkhd")
    (tmp_path / "clip.mp4").write_bytes(data[:track] + data[track:].replace(pack(1, 0, 0, 1), pack(*matrix), 1))
    (frame,) = frames_of(tmp_path / "clip.mp4")
    assert np.abs(frame.image - shown(image).astype(int)).mean() < 8


def test_non_square_pixels_are_stretched(tmp_path):
    with av.open(str(tmp_path / "wide.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=30, width=64, height=48, options={"x264-params": "sar=2/1"})
        container.mux([*stream.encode(av.VideoFrame(64, 48, "yuv420p")), *stream.encode(None)])
    assert frames_of(tmp_path / "wide.mp4")[0].image.shape == (48, 128, 3)


def test_stamps_in_decoding_order_still_give_rising_times(tmp_path):
    with av.open(str(tmp_path / "clip.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=10, width=64, height=64, options={"bf": "3", "b_strategy": "0"})
        frames = [av.VideoFrame.from_ndarray(scene(0) + np.uint8(step), format="bgr24") for step in range(20)]
        for index, packet in enumerate(packet for frame in [*frames, None] for packet in stream.encode(frame)):
            packet.pts = packet.dts = index
            container.mux(packet)
    assert [frame.time for frame in frames_of(tmp_path / "clip.mp4")] == pytest.approx(np.arange(20) / 10)


def test_an_unknown_codec_is_named(tmp_path):
    clip = save_clip(tmp_path / "clip.mp4", [scene(0)])
    clip.write_bytes(clip.read_bytes().replace(b"avc1", b"zzzz").replace(b"avcC", b"zzzC"))
    with pytest.raises(SourceError, match="codec"):
        frames_of(clip)


def test_a_cut_video_gives_what_is_left_and_says_so(tmp_path):
    clip = save_clip(tmp_path / "clip.mp4", map(scene, range(30)))
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    *frames, notice = frames_of(clip)
    assert len(frames) > 5 and all(isinstance(frame, Frame) for frame in frames)
    assert "cut short" in notice.message


@pytest.mark.parametrize(("name", "content"), [("a.mp4", b""), ("a.mp4", b"rubbish" * 99), ("a.txt", b"words\n" * 999)])
def test_what_is_not_a_video_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SourceError, match="video"):
        frames_of(tmp_path / name)


def test_a_frame_of_another_shape_is_saved_in_its_own_proportions(tmp_path):
    clip = save_clip(tmp_path / "clip.mp4", [np.full(shape, 255, np.uint8) for shape in ((64, 128, 3), (32, 32, 3))])
    _, square = read(parse_source(clip))
    assert np.flatnonzero(square.image[32, :, 0] > 128).tolist() == list(range(32, 96))
