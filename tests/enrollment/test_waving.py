"""Teaching from a clip learns the object, not the room."""

import numpy as np

from edgefsl import Recognizer
from edgefsl_runtime.enrollment.session import NOTHING_MOVED
from edgefsl_runtime.imaging.outline import outline_of
from tests.detection.waved import held, room, waved
from tests.pictures import save_clip


def labels(recognizer, *frames):
    return [each.label for each in recognizer.predict_batch(frames)]


def test_the_name_follows_the_object_and_leaves_with_it(recognizer):
    assert recognizer.enroll("ball", [waved("ball")]).advice is None
    assert labels(recognizer, room(), held(None, 150, 120), held("crate", 150, 120)) == [None] * 3
    assert labels(recognizer, held("ball", 90, 150), held("ball", 230, 90, arm=False)) == ["ball"] * 2
    recognizer.enroll("crate", [waved("crate")])
    assert labels(recognizer, room(), held("crate", 90, 150), held("ball", 90, 150)) == [None, "crate", "ball"]


def test_outlines_survive_embedding_again(tiny, tmp_path):
    """The archive is of another model, so only its pictures are of use."""
    tiny.enroll("ball", [waved("ball")])
    tiny.export_gallery(tmp_path / "ball.db")
    with Recognizer(device="cpu") as other:
        other.import_gallery(tmp_path / "ball.db")
        assert labels(other, room(), held("crate", 150, 120), held("ball", 90, 150)) == [None, None, "ball"]


def test_only_an_object_in_a_clip_is_outlined(tiny):
    tiny.enroll("clip", [waved("ball")])
    tiny.enroll("photos", waved("crate")[:3])
    assert all(outline_of(jpeg) is not None for jpeg in tiny.gallery.pictures("clip"))
    assert all(outline_of(jpeg) is None for jpeg in tiny.gallery.pictures("photos"))
    negative = tiny.enroll_negative(None, [waved("orange")])
    assert all(outline_of(tiny.gallery.picture(digest)) is None for digest in negative.kept)


def test_a_still_scene_is_learnt_whole_with_advice(edgefsl, tiny_model, tmp_path):
    clip = save_clip(tmp_path / "still.mp4", np.stack([held("ball", 150, 120)] * 10))
    assert NOTHING_MOVED in edgefsl("enroll", "ball", clip, "--model", tiny_model).out
    [boxed] = edgefsl("enroll", "boxed", clip, "--roi", "90,60,210,180", "--json").records
    assert (boxed["views"], boxed["advice"]) == (1, None)


def test_being_in_its_own_room_does_not_count_against_an_outlined_object(recognizer):
    recognizer.enroll("ball", [waved("ball")])
    head = recognizer._head()
    [match] = head.matches(head.rank(recognizer.embed([held("ball", 90, 150)])))
    alone, in_its_room, close_call = (
        head.decide(match._replace(negative=share * match.scores[0])).confidence for share in (0, 0.6, 0.99)
    )
    assert alone == in_its_room > close_call
