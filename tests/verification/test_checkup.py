import pytest
from PIL import Image

from edgefsl import InputError, Recognizer
from edgefsl_runtime.gallery.store import Member
from tests.pictures import photos, save_photos, scene


@pytest.fixture
def taught(recognizer):
    recognizer.enroll_many({name: photos(name, 4) for name in ("can", "dice", "gear")})
    return recognizer


def kinds(check):
    return {(warning.kind, warning.names) for warning in check.warnings if warning.kind != "alike views"}


def test_a_sound_gallery_is_right_on_its_own_views(taught):
    check = taught.check()
    assert [(each.name, each.shots, each.accuracy) for each in check.objects] == [
        (name, 4, 100) for name in ("can", "dice", "gear")
    ]
    assert kinds(check) == set()


def test_a_mislabelled_view_is_named_and_can_be_removed(taught, tmp_path):
    before = set(taught.gallery.digests(Member("can")))
    taught.enroll("can", photos("dice", 1, seed=7))
    (stray,) = set(taught.gallery.digests(Member("can"))) - before

    check = taught.check(sheet=tmp_path / "sheet.png")

    assert kinds(check) == {("mislabelled", ("can", "dice"))}
    assert check.warnings[0].view == stray
    assert check.objects[0].accuracy == 80
    assert [each.label for each in taught.predict_batch(photos("dice", seed=4))] == ["dice"] * 3
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert (220, 40, 40) in {colour for _, colour in sheet.getcolors(2**24)}
    taught.gallery.forget("can", view=stray)
    assert kinds(taught.check()) == set()


def test_twins_are_reported_when_taught_and_when_checked(taught):
    report = taught.enroll("tin", photos("can", 4, seed=3))
    assert (report.rival, report.at_risk) == ("can", ("can",))
    assert ("confusable", ("can", "tin")) in kinds(taught.check())


def test_a_lone_view_has_no_estimate_and_more_are_asked_for(taught):
    assert taught.enroll("orange", photos("orange", 1)).at_risk == ()
    check = taught.check()
    assert check.objects[-1].accuracy is None
    assert kinds(check) == {("few views", ("orange",))}


def test_an_object_that_would_seldom_get_its_name_is_asked_more_views_of(taught):
    taught.enroll("mix", [scene(seed) for seed in range(3)])
    check = taught.check()
    assert check.objects[-1].right < 50
    assert kinds(check) == {("few views", ("mix",))}


def test_the_most_similar_view_of_a_taught_photo_is_itself(taught):
    nearest, second = taught.similar_views(photos("gear", 4)[2], "gear", count=2)
    assert nearest.score == pytest.approx(1, abs=1e-4)
    assert second.score < 0.999
    with pytest.raises(InputError, match="No object"):
        taught.similar_views(photos("gear")[0], "cog")


@pytest.mark.parametrize(("name", "forget"), [("can", ["can", "--not"]), (None, ["--empty"])])
def test_a_negative_that_silences_an_object_is_reported_and_can_be_forgotten(edgefsl, tmp_path, name, forget):
    for each in ("can", "dice"):
        save_photos(tmp_path / "shop" / each, photos(each))
    edgefsl("enroll", "--folders", tmp_path / "shop")
    with Recognizer(gallery=tmp_path / "gallery.db", device="cpu", metric=False) as recognizer:
        assert "rule out" not in str(recognizer.enroll_negative(name, photos("gear", 1)))
        near_copies = [photo ^ 1 for photo in photos("can")]  # the photos themselves would stop being views
        assert "rule out most views of can." in str(recognizer.enroll_negative(name, near_copies))
    assert "4" in edgefsl("gallery", "list").err
    assert "rules out most views of can." in edgefsl("gallery", "check", "--no-metric").out

    edgefsl("gallery", "forget", *forget)

    assert {each["predictions"][0]["label"] for each in edgefsl("predict", tmp_path / "shop", "--json").records} == {
        "can",
        "dice",
    }
    assert "no view of" in edgefsl("gallery", "forget", *forget, status=1).err


def test_labels_are_estimated_and_not_only_ranks(taught):
    taught.enroll("tin", photos("can", 4, seed=3))
    check = taught.check()
    can, dice, _, tin = check.objects
    assert (dice.right, dice.misnamed) == (100, 0)
    assert can.right + tin.right < can.accuracy + tin.accuracy
    assert "untaught" in check.summary
