"""Folders as cameras, data tools and file servers leave them."""

import pytest

from edgefsl import SourceError
from tests.pictures import encode_video, photos, save_photos, scene


@pytest.mark.parametrize(
    ("folders", "advice"),
    [(["train/can", "train/dice", "test"], "Give .*train"), (["train", "valid", "test"], "no classes")],
)
def test_a_split_whose_photos_have_no_classes_is_refused_too(tiny, tmp_path, folders, advice):
    for folder in folders:
        save_photos(tmp_path / "data" / folder, [scene(0)])
    with pytest.raises(SourceError, match=f"split data set.*{advice}"):
        tiny.enroll_many(tmp_path / "data")


def test_folders_that_systems_make_are_passed_over(tiny, tmp_path):
    for name in ("can", "recycled", "#recycle", "$RECYCLE.BIN", "$Recycle.Bin", "@Recycle", "can/#snapshot"):
        save_photos(tmp_path / "share" / name, [scene(len(name))])
    for name in ("System Volume Information", "lost+found"):
        (tmp_path / "share" / name).mkdir()
    assert [(each.name, each.views) for each in tiny.enroll_many(tmp_path / "share")] == [("can", 1), ("recycled", 1)]


@pytest.mark.parametrize(
    ("name", "container", "codec"),
    [
        *[("a.MTS", "mpegts", "libx264"), ("a.ts", None, "mpeg2video"), ("a.mpg", None, "mpeg2video")],
        *[("a.wmv", None, "wmv2"), ("a.h264", None, "libx264")],
    ],
)
def test_a_video_in_a_folder_teaches_as_it_does_when_named(tiny, tmp_path, name, container, codec):
    (folder := tmp_path / "all" / "can").mkdir(parents=True)
    encode_video(folder / name, [photo[::4, ::4].copy() for photo in photos("can", 4)], codec, container=container)
    named = tiny.enroll("named", folder / name).views
    assert tiny.enroll("folder", folder).views == tiny.enroll_many(folder.parent)[0].views == named


def test_what_a_folder_holds_is_used_or_named(tiny, edgefsl, tmp_path):
    folder = tmp_path / "can"
    for path, name in zip(save_photos(folder, photos("can", 4)), ("a.HIF", "b", "c.dng", "d.THM"), strict=True):
        path.rename(folder / name)
    for name in ("broken.ts", "film.rm", "notes.txt", "Thumbs.db"):
        (folder / name).write_bytes(b"?")
    report = tiny.enroll("can", folder)
    predicted = edgefsl("predict", folder, "--json")
    assert report.views == len(predicted.records) == 2
    for said in (" ".join(report.skipped), predicted.err):
        assert sorted(path.name for path in folder.iterdir() if path.name + ":" in said or path.name + "," in said) == [
            "broken.ts",
            "c.dng",
            "film.rm",
        ]


def test_a_folder_with_nothing_usable_changes_nothing(tiny, tmp_path):
    (tmp_path / "can").mkdir()
    (tmp_path / "can" / "a.CR2").write_bytes(b"?")
    with pytest.raises(SourceError, match=r"no readable photo.*a\.CR2"):
        tiny.enroll("can", tmp_path / "can")
    assert tiny.labels == []
