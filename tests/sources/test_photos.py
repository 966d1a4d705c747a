import io

import cv2
import numpy as np
import pytest
from PIL import Image

from edgefsl import InputError, SourceError
from edgefsl_runtime.sources.folders import list_photos
from edgefsl_runtime.sources.photos import load_image, read_photo, read_photo_and_size
from tests.pictures import difference, encoded, photos, save_photos

BGR = photos("can", 1)[0][:, 40:]
RGB = Image.fromarray(BGR[..., ::-1])
GREY = np.asarray(RGB.convert("L"))
STORED_AS = [None, *(Image.Transpose(code) for code in (0, 3, 1, 5, 2, 6, 4))]  # for orientations 1 to 8


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".tif", ".webp"])
def test_every_exif_orientation_comes_out_upright(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"photo{suffix}"
    exif[0x0112] = orientation
    (RGB if orientation == 1 else RGB.transpose(STORED_AS[orientation - 1])).save(path, exif=exif)
    assert difference(read_photo(path), BGR) < 3
    with Image.open(path) as opened:
        assert difference(load_image(opened)[0], BGR) < 3
    assert read_photo_and_size(path, min_side=90)[1] == (600, 400)


@pytest.mark.parametrize(
    ("name", "mode", "kind"),
    [
        *[("a.JPG", "RGB", "JPEG"), ("a.jpg", "CMYK", "JPEG"), ("wrong.jpg", "RGB", "PNG"), ("a.png", "P", "PNG")],
        *[("a.png", "RGBA", "PNG"), ("a.webp", "RGB", "WEBP"), ("a.avif", "RGB", "AVIF"), ("a.heic", "RGB", "HEIF")],
    ],
)
def test_formats_give_the_plain_picture(tmp_path, name, mode, kind):
    (tmp_path / name).write_bytes(encoded(RGB.quantize() if mode == "P" else RGB.convert(mode), kind))
    assert list_photos(tmp_path) == [tmp_path / name]
    assert difference(read_photo(tmp_path / name), BGR) < 3


@pytest.mark.parametrize("pixels", [GREY, GREY.astype(np.uint16) * 257])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_grey_at_8_and_16_bits(tmp_path, pixels, suffix):
    Image.fromarray(pixels).save(tmp_path / f"a{suffix}")
    assert (read_photo(tmp_path / f"a{suffix}") == GREY[..., None]).all()


def test_what_lies_under_transparency_does_not_show():
    assert (load_image(Image.new("RGBA", (4, 4), (200, 0, 0, 0)))[0] == 255).all()


def test_a_large_jpeg_is_decoded_small(tmp_path):
    RGB.resize((2400, 1600)).save(tmp_path / "a.jpg")
    image, size_wh = read_photo_and_size(tmp_path / "a.jpg", min_side=300)
    assert size_wh == (2400, 1600)
    assert difference(image, BGR) < 3


@pytest.mark.parametrize("side", [12_000, 30_000])
def test_a_huge_photo_is_refused_from_its_header(tmp_path, side):
    (tmp_path / "huge.ppm").write_bytes(f"P6 {side} {side} 255\n".encode())
    with pytest.raises(SourceError, match="120 megapixels"):
        read_photo(tmp_path / "huge.ppm")


def test_a_cut_photo_is_an_error_not_a_grey_picture(tmp_path):
    (path,) = save_photos(tmp_path, [BGR], ".jpg")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(SourceError, match="truncated"):
        read_photo(path)


def test_a_link_back_up_the_tree_lists_each_photo_once(tmp_path):
    paths = save_photos(tmp_path / "a", [BGR])
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    assert list_photos(tmp_path) == paths


@pytest.mark.parametrize("name", ["a.dng", "a.nef", "renamed.tif"])
def test_a_raw_file_is_refused_and_not_read_as_its_thumbnail(tiny, tmp_path, name):
    RGB.save(tmp_path / name, "TIFF", tiffinfo={254: 1})
    with pytest.raises(SourceError, match="raw file"):
        tiny.enroll("can", tmp_path / name)
    with pytest.raises(SourceError, match="raw file"):
        read_photo(io.BytesIO((tmp_path / name).read_bytes()))
    with Image.open(tmp_path / name) as opened, pytest.raises(InputError, match="raw file"):
        tiny.predict(opened)


def test_a_sliver_is_refused_by_every_route(tiny, tmp_path):
    sliver = Image.new("L", (3, 70_000))
    sliver.save(tmp_path / "thin.png")
    for image in (tmp_path / "thin.png", sliver, np.asarray(sliver)):
        with pytest.raises((SourceError, InputError), match="65,535 pixels a side"):
            tiny.predict(image)


@pytest.mark.parametrize("step", ["cvtColor", "resize"])
def test_a_lack_of_memory_is_named(edgefsl, tiny_model, tmp_path, monkeypatch, step):
    def allocate_too_much(*arguments, **options):
        resize(BGR, (2**30, 2**30))

    resize, (path,) = cv2.resize, save_photos(tmp_path, [BGR])
    edgefsl("predict", path, "--model", tiny_model)
    monkeypatch.setattr(cv2, step, allocate_too_much)
    message = edgefsl("predict", path, "--model", tiny_model, status=1).err
    assert "not enough memory" in message or "Out of memory" in message
