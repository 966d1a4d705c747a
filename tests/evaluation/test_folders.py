"""Class folders and class lists."""

import pytest

from edgefsl.evaluation.folders import ClassPhotos, read_class_list
from edgefsl_runtime.errors import InputError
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
        "./Greek/alpha\ncafe\u0301, large\nmug\n",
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
        pytest.param(b"mug\n" + b"x" * 2**20, "Line 2 .* at most 200 characters", id="megabyte"),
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


def test_composed_and_decomposed_names_are_one_class(tmp_path):
    write_classes(tmp_path, ["Ka\u0308se/alt", "café", "cafe\u0301"], photos=2)
    assert ClassPhotos.find(tmp_path).names == ("Käse", "café")
    assert ClassPhotos.find(tmp_path, ["Käse/alt"]).names == ("Käse/alt",)
    rest = ClassPhotos.find(tmp_path, without=["Käse"])
    assert (rest.names, set(rest.paths)) == (("café",), set(tmp_path.glob("caf*/*")))


@pytest.mark.parametrize(("name", "message"), [("../b", "no subfolder"), (".", "no subfolder"), ("a/x", "inside")])
def test_a_listed_class_is_a_folder_of_its_own_inside_the_data(name, message, tmp_path):
    write_classes(tmp_path, ["data/a/x", "b"], photos=1)
    with pytest.raises(InputError, match=message):
        ClassPhotos.find(tmp_path / "data", ["a", name])


@pytest.mark.parametrize("parts", [["test", "train", "valid"], ["Train", "labels", "val"], ["train"]])
@pytest.mark.parametrize("command", [["enroll", "--folders"], ["train", "--out", "m.pt"], ["eval"]])
def test_a_split_data_set_is_refused_with_the_folder_to_give(
    command, parts, edgefsl, tiny_model, tmp_path, monkeypatch
):
    monkeypatch.setenv("EDGEFSL_MODEL", str(tiny_model))
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "set", [f"{part}/{name}" for part in parts for name in ("orange", "pear")], photos=1)
    assert "further down. give set/train" in edgefsl(*command, "set", status=1).err.lower()


@pytest.mark.parametrize("names", [["car/monday", "train/monday"], ["test", "train"]])
def test_an_object_may_be_called_train(names, tmp_path):
    assert "train" in ClassPhotos.find(write_classes(tmp_path, names, photos=1)).names


def test_eval_says_what_to_type_for_a_gallerys_objects(edgefsl, tiny, tmp_path):
    data = write_classes(tmp_path / "data", ["a", "b"], photos=2)
    tiny.enroll_many(data)
    gallery = tmp_path / "gallery.db"
    assert (
        f"`edgefsl gallery test {data} --gallery {gallery}`"
        in edgefsl("eval", data, "--gallery", gallery, status=2).err
    )
    assert "There is no gallery" in edgefsl("eval", data, "--gallery", tmp_path / "typo.db", status=2).err
    assert "Using tiny" in edgefsl("eval", data, "--episodes", 1).err  # the usual gallery still says which model
