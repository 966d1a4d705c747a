"""Names, edits and undo."""

import unicodedata

import numpy as np
import pytest

from edgefsl import Gallery, InputError, Recognizer
from edgefsl_runtime.gallery import history
from edgefsl_runtime.gallery.store import Member
from edgefsl_runtime.results.names import find_twin
from tests.pictures import scene


def scores(recognizer, seeds=range(100, 104)):
    predictions = recognizer.predict_batch(map(scene, seeds))
    return [{each.label: each.score for each in prediction.candidates} for prediction in predictions]


def shots(recognizer):
    return {each.name: each.shots for each in recognizer.gallery.objects()}


def test_names_hold_through_edits_and_reopening(tiny):
    for seed, name in enumerate(["B", "A", "10", "2"]):
        assert tiny.enroll(name, scene(seed)).is_new
    tiny.forget("A")
    tiny.enroll("C", scene(4))
    again = tiny.enroll("B", scene(5))

    assert (again.is_new, again.views, again.shots) == (False, 1, 2)
    assert "Added 1 view to B" in str(again)
    with Recognizer(gallery=tiny.gallery.path) as reopened:
        assert shots(reopened) == {"10": 1, "2": 1, "B": 2, "C": 1}
        assert [reopened.predict(scene(seed)).candidates[0].label for seed in (2, 3, 4)] == ["10", "2", "C"]


def test_order_of_enrolment_does_not_matter(tiny, tiny_model):
    lessons = [(f"object {seed % 4}", seed) for seed in range(12)]
    for name, seed in lessons:
        tiny.enroll(name, scene(seed))
    with Recognizer(tiny_model) as other:
        other.enroll_many(
            {name: [scene(seed) for owner, seed in lessons[::-1] if owner == name] for name, _ in lessons[::-1]}
        )
        assert scores(other) == scores(tiny)


def test_the_same_photo_is_kept_once_and_is_no_step_to_undo(tiny):
    tiny.enroll("mug", [scene(0), scene(0)])
    assert "Nothing added" in str(tiny.enroll("mug", scene(0)))
    assert shots(tiny) == {"mug": 1}
    assert tiny.undo() == "enroll mug"
    assert shots(tiny) == {}


@pytest.mark.parametrize(
    "edit",
    [
        lambda recognizer: recognizer.enroll("new", scene(9)),
        lambda recognizer: recognizer.enroll("a", scene(9)),
        lambda recognizer: recognizer.enroll_many({"a": scene(8), "new": scene(9)}),
        lambda recognizer: recognizer.forget("a"),
        lambda recognizer: recognizer.rename("a", "z"),
        lambda recognizer: recognizer.rename("a", "b", merge=True),
    ],
)
def test_undo_restores_the_earlier_answers_exactly(tiny, edit):
    tiny.enroll_many({"a": [scene(0), scene(1)], "b": [scene(1), scene(2)], "c": scene(3)})
    before = scores(tiny)
    edit(tiny)
    assert scores(tiny) != before
    tiny.undo()
    assert scores(tiny) == before


def test_renaming_changes_no_score(tiny):
    tiny.enroll_many({"a": scene(0), "b": scene(1), "c": scene(2)})
    before = scores(tiny)
    tiny.rename("a", "z")
    assert [list(each.values()) for each in scores(tiny)] == [list(each.values()) for each in before]


def test_purge_erases_the_pictures_and_names_from_the_file(tiny):
    tiny.enroll("kept", scene(0))
    tiny.enroll("first secret", [scene(1), scene(2)])
    tiny.rename("first secret", "second secret")
    traces = [b"secret", *(jpeg[-200:] for jpeg in tiny.gallery.pictures("second secret"))]
    tiny.forget("second secret")
    assert all(trace in tiny.gallery.path.read_bytes() for trace in traces[:1])

    tiny.forget("second secret", purge=True)

    assert not any(trace in tiny.gallery.path.read_bytes() for trace in traces)
    assert tiny.undo() is None
    assert shots(tiny) == {"kept": 1}


def test_purge_keeps_a_picture_that_another_object_uses(tiny):
    tiny.enroll_many({"a": scene(0), "b": scene(0)})
    tiny.forget("a", purge=True)
    assert len(tiny.gallery.pictures("b")) == 1


def test_purge_follows_renames_and_spares_an_earlier_holder_of_the_name(tiny):
    tiny.enroll("mug", scene(0))
    tiny.rename("mug", "cup")
    tiny.enroll("secret", [scene(1), scene(2)])
    traces = [b"secret", *(jpeg[-200:] for jpeg in tiny.gallery.pictures("secret"))]
    tiny.gallery.forget("secret", view=tiny.gallery.digests(Member("secret"))[0])
    tiny.rename("secret", "mug")

    tiny.forget("mug", purge=True)

    assert not any(trace in tiny.gallery.path.read_bytes() for trace in traces)
    assert [tiny.undo(), tiny.undo()] == [None, "rename mug to cup"]
    assert shots(tiny) == {"mug": 1}


def test_history_is_bounded(tiny, monkeypatch):
    monkeypatch.setattr(history, "UNDO_DEPTH", 2)
    tiny.enroll("old", scene(0))
    (picture,) = tiny.gallery.pictures("old")
    tiny.forget("old")
    for seed in (1, 2):
        tiny.enroll("new", scene(seed))
    assert picture[-200:] not in tiny.gallery.path.read_bytes()
    assert [tiny.undo(), tiny.undo()] == ["enroll new"] * 2
    with pytest.raises(InputError, match="nothing to undo"):
        tiny.undo()


@pytest.mark.parametrize("name", ["苹果", "Käse", "M6/20 #2+", "<b>x</b>", "=1+1", "'; DROP TABLE members; --", "007"])
def test_any_name_is_kept_intact_in_either_unicode_form(tiny, name):
    tiny.enroll(name, scene(0))
    tiny.enroll(unicodedata.normalize("NFD", name) + " ", scene(1))
    assert shots(tiny) == {name: 2}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda r: r.enroll("", scene(5)), "empty"),
        (lambda r: r.enroll("x" * 10**6, scene(5)), "200 characters"),
        (lambda r: r.enroll("a\nb", scene(5)), "control character"),
        (lambda r: r.enroll("\u200b", scene(5)), "visible"),
        (lambda r: r.rename("mug", "\u3164 \u2060"), "visible"),
        (lambda r: r.enroll(7, scene(5)), "must be text"),
        (lambda r: r.enroll("c", []), "nothing to enrol"),
        (lambda r: r.enroll("c", [scene(5), np.zeros((4, 4, 3))]), "uint8"),
        (lambda r: r.enroll("c", scene(5), roi=(5, 5, 5, 9)), "no area"),
        (lambda r: r.enroll("c", scene(5), roi=(500, 5, 600, 9)), "outside"),
        (lambda r: r.enroll_many({"c": scene(5), "d": []}), "nothing to enrol"),
        (lambda r: r.enroll_many(["mug/", "cup/"]), "dict of names"),
        (lambda r: r.enroll_negative("mugs", scene(5)), "Did you mean 'mug'"),
        (lambda r: r.forget("mugs"), "Did you mean 'mug'"),
        (lambda r: r.forget("mugs", purge=True), "No object"),
        (lambda r: r.rename("mug", "cup"), "--merge"),
        (lambda r: r.rename("pan", "pot"), "No object"),
    ],
)
def test_bad_input_changes_nothing(tiny, edit, message):
    tiny.enroll_many({"mug": scene(0), "cup": scene(1)})
    before = tiny.gallery.path.read_bytes()
    with pytest.raises(InputError, match=message):
        edit(tiny)
    assert tiny.gallery.path.read_bytes() == before


def test_no_file_is_made_until_something_is_taught(tiny):
    tiny.predict(scene(0))
    with pytest.raises(InputError):
        tiny.enroll("mug", [])
    with pytest.raises(InputError), Gallery(tiny.gallery.path) as gallery:
        gallery.undo()
    assert list(tiny.gallery.path.parent.iterdir()) == []
    tiny.enroll("mug", scene(0))
    assert list(tiny.gallery.path.parent.iterdir()) == [tiny.gallery.path]
    assert tiny.gallery.path.stat().st_mode & 0o077 == 0


def test_redo_brings_back_what_undo_took_though_something_was_edited_in_between(tiny, edgefsl):
    tiny.enroll_many({"a": scene(0), "b": scene(1)})
    assert tiny.gallery.objects_lost_by_undo() == 2
    assert "redo" in edgefsl("gallery", "undo").out
    tiny.enroll("a", scene(2))
    assert edgefsl("gallery", "redo").out == "Redid: enroll 2 objects.\n"
    assert (shots(tiny), tiny.gallery.objects_lost_by_undo()) == ({"a": 2, "b": 1}, 1)
    assert "nothing to redo" in edgefsl("gallery", "redo", status=1).err
    tiny.undo()
    assert shots(tiny) == {"a": 1}


def test_a_redone_view_goes_to_its_object_under_the_name_that_it_has_now(tiny):
    tiny.enroll("cup", scene(0))
    tiny.enroll("cup", scene(1))
    tiny.undo()
    tiny.rename("cup", "mug")
    tiny.gallery.redo()
    assert shots(tiny) == {"mug": 2}


def test_a_purge_reaches_what_was_undone_and_what_was_joined(tiny):
    tiny.enroll_many({"secret": [scene(0), scene(1)], "other": scene(2)})
    tiny.enroll("secret", scene(3))
    traces = [b"secret", *(jpeg[-200:] for jpeg in tiny.gallery.pictures("secret"))]
    tiny.undo()
    tiny.gallery.set_fields({"secret": {"code": "secret too"}})
    tiny.gallery.forget("secret", view=tiny.gallery.digests(Member("secret"))[0])
    tiny.rename("secret", "other", merge=True)
    tiny.rename("other", "last")
    tiny.forget("last", purge=True)
    assert not any(trace in tiny.gallery.path.read_bytes() for trace in traces)
    assert tiny.gallery.last_change("redo") is None


def test_fields_follow_their_object_and_settings_stay_with_the_gallery(tiny, tmp_path):
    gallery = tiny.gallery
    tiny.enroll("cup", scene(0))
    gallery.set_fields({"cup": {"sku": "00123", "note": "fragile"}})
    gallery.set_setting("calibration", {"level": 0.5})
    tiny.rename("cup", "mug")
    tiny.export_gallery(tmp_path / "out.db")
    with Gallery(tmp_path / "out.db") as archive:
        assert archive.fields("mug") == {"sku": "00123", "note": "fragile"}
        assert archive.settings() == {"calibration": {"level": 0.5}}
    tiny.forget("mug")
    assert [gallery.all_fields(), tiny.undo(), len(gallery.fields("mug"))] == [{}, "forget mug", 2]
    assert [tiny.undo(), tiny.undo(), gallery.fields("cup")] == ["rename cup to mug", "edit the fields of cup", {}]
    gallery.redo()
    assert (gallery.fields("cup")["sku"], gallery.settings()) == ("00123", {"calibration": {"level": 0.5}})


def test_the_latest_teaching_of_a_picture_wins(tiny):
    tiny.enroll("mug", [scene(0), scene(1)])
    for name in ("mug", None):
        tiny.enroll_negative(name, scene(1))
        assert tiny.gallery.counts() == {Member("mug"): 1, Member(name or "", negative=True): 1}
        tiny.enroll("mug", scene(1))
        assert tiny.gallery.counts() == {Member("mug"): 2}


def test_joining_two_objects_drops_the_negatives_that_told_them_apart(tiny):
    tiny.enroll_many({"mug": scene(0), "cup": scene(1)})
    tiny.enroll_negative("mug", scene(1))
    tiny.rename("cup", "mug", merge=True)
    assert tiny.gallery.counts() == {Member("mug"): 2}


def test_a_view_moves_to_another_object_in_one_step(tiny):
    tiny.enroll_many({"mug": [scene(0), scene(1)], "cup": scene(2)})
    view = tiny.gallery.view(tiny.gallery.digests(Member("mug"))[0], 48)
    tiny.gallery.add([(Member("cup"), view)], tiny.identity, remove=[(Member("mug"), view.digest)])
    assert shots(tiny) == {"mug": 1, "cup": 2}
    tiny.undo()
    assert shots(tiny) == {"mug": 2, "cup": 1}


def test_an_object_goes_whole_with_its_last_view(tiny):
    tiny.enroll("mug", scene(0))
    tiny.enroll_negative("mug", scene(1))
    before = tiny.gallery.counts()
    tiny.gallery.forget("mug", view=tiny.gallery.digests(Member("mug"))[0])
    assert tiny.gallery.counts() == {}
    tiny.undo()
    assert tiny.gallery.counts() == before


@pytest.mark.parametrize("twin", ["granny smith", "GrannySmith", "\uff27ranny\u00a0 Smith", "Granny\u200b Smith\ufe0f"])
def test_renaming_points_out_a_near_twin(tiny, twin):
    tiny.enroll_many({"Granny Smith": scene(0), "pear": scene(1)})
    with pytest.raises(InputError, match="'Granny Smith', nearly the same"):
        tiny.rename("pear", twin)
    tiny.rename("Granny Smith", twin)  # its own spelling may change
    with pytest.raises(InputError, match="nearly the same"):
        tiny.rename("pear", "Granny Smith")


def test_names_that_differ_to_a_reader_are_no_twins():
    assert find_twin("M6 20", ["M62 0", "M6 2O", "M6 20"]) is None
    assert find_twin("Käse", ["Kase"]) is None


def test_redo_says_when_it_brings_a_twin_back(tiny):
    tiny.enroll("q", scene(0))
    tiny.undo()
    tiny.enroll("Q", scene(1))
    assert tiny.redo() == "enroll q. 'q' now stands beside 'Q', nearly the same: rename one"


def test_what_is_redone_for_a_forgotten_object_comes_back_with_it(tiny):
    tiny.enroll("mug", scene(0))
    tiny.enroll_negative("mug", scene(1))
    tiny.set_data("mug", sku="007")
    tiny.undo(), tiny.undo(), tiny.forget("mug")
    assert all("'mug' has been forgotten since" in tiny.redo() for _ in range(2))
    assert (tiny.gallery.counts(), tiny.gallery.all_fields()) == ({}, {})
    assert tiny.undo() == "forget mug"
    assert (tiny.gallery.objects()[0].negatives, tiny.data("mug")) == (1, {"sku": "007"})
    tiny.gallery.verify()


@pytest.mark.parametrize("value", [float("nan"), object()])
def test_a_setting_that_is_not_json_is_refused(value):
    with Gallery() as gallery, pytest.raises(InputError, match="'level' cannot be kept"):
        gallery.set_setting("level", value)
