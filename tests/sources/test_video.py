import io

import av
import numpy as np
import pytest
from PIL import Image

from edgefsl import SourceError
from edgefsl_runtime.display.recorder import Recorder
from edgefsl_runtime.sources.frames import Frame
from edgefsl_runtime.sources.reader import read
from edgefsl_runtime.sources.source import parse_source
from tests.pictures import encode_video, save_clip, scene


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
        assert (container.streams[0].codec_context.name, container.streams[0].codec_context.pix_fmt) == (
            "h264",
            "yuv420p",
        )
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


def test_a_cover_picture_is_not_the_video(tmp_path):
    Image.new("RGB", (32, 32)).save(cover := io.BytesIO(), "JPEG")
    data = encode_video(tmp_path / "clip.mp4", [scene(0)] * 5).read_bytes()

    def atom(name, content):
        return (len(content) + 8).to_bytes(4, "big") + name + content

    tags = atom(b"ilst", atom(b"covr", atom(b"data", bytes([0, 0, 0, 13, 0, 0, 0, 0]) + cover.getvalue())))
    tags = atom(b"udta", atom(b"meta", bytes(4) + atom(b"hdlr", bytes(8) + b"mdirappl" + bytes(9)) + tags))
    movie = data.rindex(b"moov")
    (tmp_path / "clip.mp4").write_bytes(data[: movie - 4] + atom(b"moov", tags + data[movie + 4 :]))
    assert [frame.size_wh for frame in frames_of(tmp_path / "clip.mp4")] == [(64, 64)] * 5


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "mpeg4"), ("a.avi", "mpeg4"), ("a.flv", "flv")])
def test_every_format_that_states_its_length_says_when_it_is_cut(tmp_path, name, codec):
    clip = encode_video(tmp_path / name, [scene(seed) for seed in range(10)] * 5, codec)
    assert [type(frame) for frame in frames_of(clip)] == [Frame] * 50
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    assert "cut short" in frames_of(clip)[-1].message


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_sound_that_outlasts_the_picture_is_no_cut(tmp_path, name):
    clip = encode_video(tmp_path / name, [scene(0)] * 5, sound=2)
    assert [type(frame) for frame in frames_of(clip)] == [Frame] * 5


@pytest.mark.parametrize("starts", [(0, 86_400), (100, 0), (0, 0)])
def test_time_goes_on_across_joined_recordings(tmp_path, starts):
    parts = [encode_video(tmp_path / "part.ts", [scene(0)] * 10, start=start).read_bytes() for start in starts]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    assert [frame.time for frame in frames_of(tmp_path / "joined.ts")] == pytest.approx(np.arange(20) / 25, abs=1e-3)


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.mov"])
def test_a_huge_video_is_refused_by_the_limit(tmp_path, name):
    Image.new("RGB", (16, 16)).save(small := io.BytesIO(), "JPEG")
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_mux_stream("mjpeg", rate=1, width=16_000, height=16_000)
        packet = av.Packet(small.getvalue().replace(b"\x08\x00\x10\x00\x10", b"\x08\x3e\x80\x3e\x80") + bytes(2**20))
        packet.stream, packet.pts, packet.dts = stream, 0, 0
        container.mux(packet)
    with pytest.raises(SourceError, match="120 megapixels"):
        frames_of(tmp_path / name)
