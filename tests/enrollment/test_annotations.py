import json

import cv2
import pytest

from edgefsl import SourceError
from edgefsl_runtime.enrollment.annotations import MOST_CROPS, read_annotations
from edgefsl_runtime.enrollment.collecting import folder_objects
from tests.detection.scenery import laid
from tests.pictures import photos, save_photos

IMAGE, BOXES = laid("wood", ("can", 150, 200), ("gear", 450, 200))
NAMES = ["007", "no"]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content) if isinstance(content, str) else cv2.imwrite(str(path), content)


def coco(folder, file="annotations.json", photo="a.png", listed="a.png", boxes=BOXES):
    write(folder / photo, IMAGE)
    annotations = [
        {"image_id": 5, "category_id": 1 + at % 2, "bbox": [x, y, right - x, low - y]}
        for at, (x, y, right, low) in enumerate(boxes)
    ]
    categories = [{"id": at, "name": name} for at, name in enumerate(["unused", *NAMES])]
    content = {"images": [{"id": 5, "file_name": listed}], "categories": categories, "annotations": annotations}
    write(folder / file, json.dumps(content))


def yolo(folder, names=("data.yaml", "names: [007, no]"), photo="images/a.png", labels="labels/a.txt", polygons=False):
    write(folder / names[0], names[1])
    write(folder / photo, IMAGE)
    lines = []
    for at, (x, y, right, low) in enumerate(BOXES):
        points = (
            [(x, y), (right, y), (x, low)] if polygons else [((x + right) / 2, (y + low) / 2), (right - x, low - y)]
        )
        lines.append(" ".join([str(at), *(f"{across / 640} {down / 400}" for across, down in points)]))
    write(folder / labels, "\n".join(lines) + "\n\n")


def split(folder):
    for part in ("train", "valid"):
        coco(folder, f"{part}/_annotations.coco.json", f"{part}/a.png")


LAYOUTS = {
    "coco": coco,
    "coco apart": lambda folder: coco(folder, "annotations/instances.json", "photos/a.png", "C:\\shots\\a.png"),
    "coco split": split,
    "yolo": yolo,
    "yolo polygons": lambda folder: yolo(folder, ("set.yml", "names:\n  0: 007\n  1: no"), polygons=True),
    "yolo split": lambda folder: [
        yolo(folder, photo=f"images/{part}/a.png", labels=f"labels/{part}/a.txt") for part in ("train", "val")
    ],
    "darknet": lambda folder: yolo(folder, ("classes.txt", "007\nno\n"), "a.png", "a.txt"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_training_boxes(tmp_path, layout):
    LAYOUTS[layout](tmp_path)
    objects = folder_objects(tmp_path)
    assert list(objects) == NAMES
    for (x, y, right, low), (crop,) in zip(BOXES, objects.values(), strict=True):
        across, down = round(0.04 * (right - x)), round(0.04 * (low - y))
        assert (crop == IMAGE[y - down : low + down, x - across : right + across]).all()


def test_the_command_and_python_teach_them(edgefsl, tiny, tiny_model, tmp_path):
    coco(tmp_path / "set")
    assert [report.name for report in tiny.enroll_many(tmp_path / "set")] == NAMES
    assert [each.candidates[0].label for each in tiny.predict_regions(IMAGE, roi=BOXES)] == NAMES
    command = "enroll", "--folders", tmp_path / "set", "--model", tiny_model, "--gallery", tmp_path / "other.db"
    assert [each["name"] for each in edgefsl(*command, "--json").records] == NAMES
    assert "leave out" in edgefsl(*command, "--find", status=2).err


def test_a_large_set_is_sampled_and_specks_are_left_out(tmp_path):
    coco(tmp_path, boxes=[BOXES[0], (700, 0, 800, 90)] * (MOST_CROPS + 10))
    assert [len(list(crops)) for crops in folder_objects(tmp_path).values()] == [MOST_CROPS, 0]


def test_class_folders_stay_so_beside_other_files(tmp_path):
    save_photos(tmp_path / "can", photos("can", 1))
    for name, content in {"classes.txt": "can", "notes.json": "{", "settings.yaml": "a: [b"}.items():
        write(tmp_path / name, content)
    assert folder_objects(tmp_path) == {"can": [tmp_path / "can"]}


@pytest.mark.parametrize("line", ["2 0.5 0.5 0.1 0.1", "0 0.5 0.5", "0 320 200 50 50", "0 nan 0.5 0.1 0.1", "can"])
def test_a_bad_line_is_shown(tmp_path, line):
    yolo(tmp_path)
    write(tmp_path / "labels/a.txt", line)
    with pytest.raises(SourceError, match=f"a.txt has the line '{line}'"):
        folder_objects(tmp_path)


def test_a_cut_file_is_reported_and_no_photo_outside_the_folder_is_read(tmp_path):
    coco(tmp_path / "set", photo="../outside.png", listed="../outside.png")
    with pytest.raises(SourceError, match="no such photos"):
        folder_objects(tmp_path / "set")
    (file := tmp_path / "set/annotations.json").write_text(file.read_text()[:-9])
    with pytest.raises(SourceError, match="COCO"):
        folder_objects(tmp_path / "set")


def test_coco_numbers_may_be_text(tmp_path):
    coco(tmp_path)
    text = (file := tmp_path / "annotations.json").read_text()
    file.write_text(text.replace('"image_id": 5', '"image_id": "5", "iscrowd": "0"'))
    assert list(folder_objects(tmp_path)) == NAMES


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("annotations.json", lambda text: text.encode("utf-16"), "not UTF-8"),
        ("annotations.json", lambda text: text.replace('"no"', "null").encode(), "class called None"),
        ("annotations.json", lambda text: b"", "is empty"),
        ("data.yaml", lambda text: "names: [Käse, no]".encode("cp1252"), "not UTF-8"),
        ("data.yaml", lambda text: b"names:\n\t0: can", "YAML on line 2"),
        ("data.yaml", lambda text: b"", "is empty"),
    ],
)
def test_a_spoilt_file_is_named_and_never_misread(tmp_path, name, change, message):
    (yolo if name == "data.yaml" else coco)(tmp_path, photo="images/a.png")
    (tmp_path / name).write_bytes(change((tmp_path / name).read_text()))
    with pytest.raises(SourceError, match=f"{name} .*{message}"):
        folder_objects(tmp_path)


def test_a_split_set_is_taught_from_one_part_and_tested_on_the_other(tmp_path):
    split(tmp_path)
    for held_out, part in ((False, "train"), (True, "valid")):
        assert {each.photo.parent.name for each in read_annotations(tmp_path, held_out=held_out)} == {part}
