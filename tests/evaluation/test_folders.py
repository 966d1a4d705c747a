"""Class folders and class lists."""

import numpy as np
import pytest

from edgefsl.evaluation import folders
from edgefsl.evaluation.folders import ClassPhotos, decode, read_class_list
from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.model.preprocess import resize
from edgefsl_runtime.sources.photos import read_photo
from tests.training.generated import write_classes

NAMES = ["Greek/alpha", "café, large", "mug"]


@pytest.mark.parametrize(
    "text",
    [
        "Greek/alpha\ncafé, large\nmug\n",
        "\ufeffGreek\\alpha\r\ncafé, large\r\nmug",
        "\n Greek/alpha/ \n\ncafé, large\t\nmug\nmug\n\n",
        '"Greek/alpha"\r"café, large"\r"mug"\r',
        'Greek/alpha,,\n"café, large",,\n,,\nmug,,\n',
        "Greek/alpha;;\ncafé, large;;\n;;\nmug;;\n",
    ],
)
def test_class_lists_as_editors_and_spreadsheets_save_them(text, tmp_path):
    (tmp_path / "list.txt").write_bytes(text.encode())
    assert read_class_list(tmp_path / "list.txt") == NAMES


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("café".encode("cp1252"), "UTF-8"),
        ("mug".encode("utf-16"), "UTF-8"),
        ("mug".encode("utf-16-le"), "UTF-8"),
        (b"\n", "empty"),
    ],
)
def test_unusable_class_lists_name_the_cause(contents, message, tmp_path):
    (tmp_path / "list.txt").write_bytes(contents)
    with pytest.raises(InputError, match=message):
        read_class_list(tmp_path / "list.txt")


def test_listed_classes_may_be_nested_and_their_order_does_not_matter(tmp_path):
    write_classes(tmp_path, ["mug", "Greek/alpha", "Greek/beta"], photos=2)
    (tmp_path / "mug" / "notes.txt").write_text("not a photo")
    found = ClassPhotos.find(tmp_path, ["mug", "Greek/beta"])
    assert found.names == ("Greek/beta", "mug")
    assert found.labels.tolist() == [0, 0, 1, 1]
    assert ClassPhotos.find(tmp_path, without=["Greek/beta"]).names == ("mug",)
    with pytest.raises(InputError, match="Did you mean 'mug'"):
        ClassPhotos.find(tmp_path, ["mugs"])


@pytest.mark.parametrize("memory", [0, 2**30])
def test_photos_are_decoded_as_the_runtime_does_in_memory_or_on_disk(memory, monkeypatch, tmp_path):
    monkeypatch.setattr(folders, "_MOST_BYTES_IN_MEMORY", memory)
    paths = ClassPhotos.find(write_classes(tmp_path, ["a", "b"], photos=40)).paths
    assert np.array_equal(decode(paths, 12), [resize(read_photo(path), 12) for path in paths])


def test_all_unreadable_photos_are_named_at_once(tmp_path):
    paths = ClassPhotos.find(write_classes(tmp_path, ["a"], photos=4)).paths
    for path in paths[1:3]:
        path.write_bytes(b"")
    with pytest.raises(SourceError, match=r"001\.png.*002\.png"):
        decode(paths, 16)
