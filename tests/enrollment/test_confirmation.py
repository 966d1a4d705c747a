import pytest

from edgefsl_runtime.enrollment import confirmation
from edgefsl_runtime.gallery.confirmations import confirmed_digests
from edgefsl_runtime.gallery.store import Member
from tests.pictures import photos, save_photos


@pytest.fixture
def twins(recognizer, monkeypatch):
    """Two objects that cannot be told apart, so that every photo of them has something to teach."""
    monkeypatch.setattr(confirmation, "MOST_CONFIRMED", 2)
    recognizer.enroll_many({"can": photos("can"), "tin": photos("can", seed=1), "dice": photos("dice")})
    return recognizer


def test_a_sure_answer_changes_nothing(twins):
    revision = twins.gallery.revision()
    report = twins.correct(photos("dice")[0] ^ 1, "dice")
    assert (report.confirmed, report.views, twins.gallery.revision()) == (True, 0, revision)
    assert "nothing new" in str(report)


def test_confirmations_are_bounded_and_take_two_steps_of_the_history(twins, monkeypatch):
    monkeypatch.setattr(confirmation, "SURE", 2)
    monkeypatch.setattr(confirmation, "_NEAR_COPY", 2)
    gallery = twins.gallery
    taught, states = gallery.pairings(), []
    for photo in photos("dice", 12, seed=2):
        before = gallery.pairings()
        if (report := twins.correct(photo, "dice")).views:
            states.append(before)
        assert report.confirmed and set(taught) <= set(gallery.pairings())
    assert len(states) > 3 and len(gallery.digests(Member("dice"))) == 3 + 2
    assert len(gallery.stored_digests()) <= len(taught) + 3
    assert (twins.undo(), gallery.pairings()) == ("confirm dice", states[-1])
    assert (twins.undo(), gallery.pairings()) == ("confirm earlier answers", taught)
    assert gallery.last_change() == "enroll 3 objects"
    gallery.verify()


def test_a_tapped_candidate_is_kept_and_teaching_it_on_purpose_protects_it(twins):
    photo = next(each for each in photos("can", 8, seed=2) if twins.predict(each).status == "ambiguous")
    second = twins.predict(photo).candidates[1].label
    report = twins.correct(photo, second)
    assert report.confirmed and confirmed_digests(twins.gallery, second) == set(report.kept) != set()
    twins.enroll(second, photo)
    assert (confirmed_digests(twins.gallery, second), len(twins.gallery.digests(Member(second)))) == (set(), 4)


def test_mending_a_wrong_name_is_taught_on_purpose(twins):
    report = twins.correct(photos("dice", 1, seed=2)[0], "can")
    assert (report.confirmed, report.views, confirmed_digests(twins.gallery, "can")) == (False, 1, set())


def test_the_command(edgefsl, tmp_path):
    [can, dice] = save_photos(tmp_path, [*photos("can", 1), *photos("dice", 1)])
    edgefsl("enroll", "can", can)
    assert "Confirmed can" in edgefsl("correct", can, "can").out
    assert edgefsl("correct", dice, "dice", "--json").records[0]["is_new"]
    assert "dice has lost its last view" in edgefsl("correct", dice, "--none").out
    edgefsl("correct", dice, status=2)
    assert "PHOTO comes first" in edgefsl("correct", "dice", dice, status=2).err
    assert "cna is a new object. If you meant can, undo" in edgefsl("correct", can, "cna").out


@pytest.mark.parametrize("owner", ["dice", None])
def test_an_object_that_loses_all_its_views_to_negatives_is_reported(twins, owner):
    report = twins.enroll_negative(owner, photos("dice"))
    assert (report.removed, twins.labels) == (("dice",), ["can", "tin"])
    assert "dice has lost its last view" in str(report)
