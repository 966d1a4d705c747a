"""However its colours are stored, a picture gives what its plain copy does."""

import io
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

from edgefsl_runtime.sources.photos import load_image, read_photo
from edgefsl_runtime.sources.reader import read
from edgefsl_runtime.sources.source import parse_source
from tests.pictures import difference, encoded, photos

BGR = np.ascontiguousarray(photos("orange", 1)[0][100:292, 200:456])
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RED_FOR_BLUE = SRGB.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
PQ, HLG = 16, 18


def by_every_route(path):
    """As a path, an upload, a source, and a PIL image that is used twice."""
    with Image.open(path) as opened:
        pillow = [load_image(opened)[0], load_image(opened)[0]]
    return [read_photo(path), read_photo(io.BytesIO(path.read_bytes())), next(read(parse_source(path))).image, *pillow]


def as_hdr(transfer):
    """RGB signals from 0 to 1, by BT.2100's formulas, with white at 203 nits as in BT.2408."""
    nits = 203 * (BGR[..., ::-1] / 255) ** 2.2 @ TO_BT2020.T + 1e-6
    if transfer == PQ:
        power = (nits / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    scene = nits / 1000 * (nits / 1000 @ [0.2627, 0.6780, 0.0593])[..., None] ** (1 / 1.2 - 1)
    bright = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [*((kind, "RGB") for kind in ("PNG", "JPEG", "TIFF", "WEBP", "AVIF", "HEIF")), ("PNG", "RGBA"), ("PNG", "P")],
)
def test_a_colour_profile_is_applied(tmp_path, kind, mode):
    stored = Image.fromarray(BGR).quantize() if mode == "P" else Image.fromarray(BGR).convert(mode)
    stored.info["icc_profile"] = RED_FOR_BLUE
    (tmp_path / "photo").write_bytes(encoded(stored, kind, icc_profile=RED_FOR_BLUE))
    assert max(difference(image, BGR) for image in by_every_route(tmp_path / "photo")) < 3


@pytest.mark.parametrize("profile", [SRGB, SRGB[:200], b"rubbish"], ids=["srgb", "cut", "rubbish"])
def test_srgb_and_broken_profiles_change_nothing(profile):
    content = encoded(Image.fromarray(BGR[..., ::-1]), "PNG", icc_profile=profile)
    assert difference(read_photo(io.BytesIO(content)), BGR) == 0


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_hdr_video_is_mapped_to_srgb(tmp_path, transfer):
    with av.open(str(tmp_path / "clip.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=30, width=256, height=192, pix_fmt="yuv420p10le")
        context = stream.codec_context
        context.color_primaries, context.color_trc, context.colorspace = 9, transfer, 9
        frame = av.VideoFrame.from_ndarray((as_hdr(transfer) * 65535).astype(np.uint16), format="rgb48le")
        graph = av.filter.Graph()
        graph.link_nodes(
            graph.add_buffer(width=256, height=192, format=frame.format, time_base=Fraction(1, 30)),
            graph.add("scale", "out_color_matrix=bt2020:out_range=tv"),
            graph.add("format", "yuv420p10le"),
            graph.add("buffersink"),
        ).push(frame)
        container.mux([*stream.encode(graph.pull()), *stream.encode(None)])
    (frame,) = read(parse_source(tmp_path / "clip.mp4"))
    assert difference(frame.image, BGR) < 5


def test_an_hdr_photo_is_mapped_to_srgb(tmp_path):
    stored = Image.fromarray(np.rint(as_hdr(PQ) * 255).astype(np.uint8))
    tags = {"color_primaries": 9, "transfer_characteristics": PQ, "matrix_coefficients": 9, "full_range_flag": 1}
    (tmp_path / "a.HIF").write_bytes(encoded(stored, "HEIF", quality=90, **tags))
    assert max(difference(image, BGR) for image in by_every_route(tmp_path / "a.HIF")) < 4


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("channels", [1, 3])
def test_any_depth_in_16_bits_with_a_hot_pixel(tmp_path, bits, suffix, channels):
    levels = BGR[..., :channels].astype(np.uint16) << bits - 8
    levels[5, 5] = 65535
    cv2.imwrite(str(path := tmp_path / f"a{suffix}"), levels)
    plain = np.broadcast_to(BGR[..., :channels], BGR.shape)
    assert max(difference(image, plain) for image in by_every_route(path)) < 1


def test_deep_colour_keeps_its_orientation_profile_and_transparency(tmp_path):
    exif, alpha = Image.Exif(), np.full((*BGR.shape[:2], 1), 255, np.uint8)
    exif[0x0112], alpha[:9] = 6, 0
    tagged = encoded(Image.new("RGB", (1, 1)), "PNG", exif=exif, icc_profile=RED_FOR_BLUE)
    deep = cv2.imencode(".png", np.rot90(np.dstack([BGR[..., ::-1], alpha])).astype(np.uint16) << 4)[1].tobytes()
    (tmp_path / "a.png").write_bytes(deep[:33] + tagged[33 : tagged.index(b"IDAT") - 4] + deep[33:])
    assert max(difference(image, np.where(alpha, BGR, 255)) for image in by_every_route(tmp_path / "a.png")) < 1
