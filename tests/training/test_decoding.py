"""Training and evaluation see a photo as the device does, and name those that they cannot read."""

import struct
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from torch.nn.functional import normalize

from edgefsl import Recognizer
from edgefsl.evaluation.deployed import RuntimeLearner
from edgefsl.evaluation.folders import ClassPhotos
from edgefsl.evaluation.run import evaluate
from edgefsl.training.data import decoding
from edgefsl.training.data.decoding import allocate, decode
from edgefsl.training.learner import CheckpointLearner
from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.sources.photos import read_photo
from tests.pictures import encoded
from tests.training.generated import SIZE, write_classes


@pytest.mark.parametrize("memory", [0, 2**30])
def test_photos_are_decoded_as_the_runtime_does_in_memory_or_on_disk(memory, monkeypatch, tmp_path):
    monkeypatch.setattr(decoding, "_MOST_BYTES_IN_MEMORY", memory)
    paths = ClassPhotos.find(write_classes(tmp_path, ["a", "b"], photos=40)).paths
    assert np.array_equal(decode(paths, 12), [resize(read_photo(path), 12) for path in paths])


def test_a_full_disk_is_named_before_decoding(monkeypatch):
    monkeypatch.setattr(decoding.shutil, "disk_usage", lambda folder: SimpleNamespace(free=10**9))
    with pytest.raises(InputError, match=r"3\.0 GB .* TMPDIR"):
        allocate(20_000, 224)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_fine_stripes_embed_alike_in_training_and_on_the_device(suffix, dynamic, exported, tmp_path):
    stripes, path = np.zeros((1080, 1920, 3), np.uint8), tmp_path / f"stripes{suffix}"
    stripes[:, ::3] = (255, 180, 90)
    Image.fromarray(stripes).save(path)
    assert np.ptp(decode([path], SIZE)[0], axis=(0, 1)).max() < 8
    ours = normalize(CheckpointLearner(dynamic, device="cpu").show([path]).features)[0].numpy()
    with Recognizer(exported, device="cpu") as recognizer:
        assert recognizer.embed([path])[0] @ ours > 0.999


def test_every_kind_of_photo_is_found_and_gives_its_plain_copys_pixels(tmp_path):
    grey = np.add.outer(np.arange(64), 3 * np.arange(64)).astype(np.uint8)
    plain, folder = Image.fromarray(grey).convert("RGB"), tmp_path / "class"
    folder.mkdir()
    plain.save(folder / "0-plain.png")
    (folder / "a.heic").write_bytes(encoded(plain, "HEIF"))
    for name, mode in {"grey.png": "L", "alpha.png": "RGBA", "cmyk.JPG": "CMYK"}.items():
        plain.convert(mode).save(folder / name)
    for name in ("a.webp", "a.avif"):
        plain.save(folder / name)
    plain.quantize().save(folder / "palette.png")
    plain.save(folder / "really-png.jpg", "PNG")
    Image.fromarray(grey.astype(np.uint16) * 257).save(folder / "deep.png")
    pixels = decode(ClassPhotos.find(tmp_path).paths, SIZE).astype(int)
    assert len(pixels) == 10
    assert np.abs(pixels - pixels[0]).max() <= 4


def test_all_unreadable_photos_are_named_at_once(tmp_path):
    paths = ClassPhotos.find(write_classes(tmp_path, ["a"], photos=4)).paths
    paths[1].write_bytes(b"")
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54, 54, 40, 30_000, 30_000, 1, 24)
    paths[2].write_bytes(header)
    with pytest.raises(SourceError, match=r"001\.png.*002\.png.*120 megapixels"):
        decode(paths, SIZE)


def test_an_unreadable_shot_is_named_when_a_model_folder_is_evaluated(tiny, tmp_path):
    shots, queries = (write_classes(tmp_path / name, ["a", "b"], photos=2) for name in ("shots", "queries"))
    (shots / "a" / "000.png").write_bytes(b"")
    with pytest.raises(SourceError, match=r"000\.png"):
        evaluate(RuntimeLearner(tiny), shots, protocol="qi", query_folder=queries)
