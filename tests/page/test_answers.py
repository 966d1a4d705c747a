"""Confirming and correcting answers, and naming what was seen earlier."""

import time

from edgefsl import Recognizer
from edgefsl.demo import belt
from edgefsl_runtime.server.appearances import SAME_THING
from tests.page.hands import DOWN, UP
from tests.page.views import is_about, stored
from tests.pictures import photos
from tests.server.rig import FakeCamera, eventually, picture


def test_a_refusal_keeps_the_correction(visit, server, camera, relay):
    server.enroll("mug", picture(1))
    link = relay(server)
    page = visit(link)
    page.press("Wrong?")
    camera.image = picture(2)
    page.type("Its right name", "M ug\n")
    page.press("Cancel")
    link.stop()
    page.type("Its right name", "cup\n")
    page.sees("#toast", "cannot be reached")
    assert page.value("Its right name") == "cup" and page.texts(".evidence")
    link.lead_to(server)
    page.press("Teach")
    page.sees("#report", "Enrolled cup")
    assert [is_about(each, picture(1)) for each in stored(server, "cup")] == [True]


def test_no_refusal_names_an_option(visit, serve):
    server = serve(FakeCamera(photos(None, 1)[0]), find=True)
    page = visit(server)
    page.type("#name", "mug")
    page.press("Hold to teach", seconds=0.5)
    page.sees("#report", "no object that stands out")
    assert page.texts("#report")[0].endswith("Show it alone, with plain surface all around it.")


def test_a_near_tie_offers_its_candidates_and_a_tap_confirms_one(visit, serve, recognizer):
    twin = "<b>tin</b> of peeled tomatoes, 400 g"
    recognizer.enroll_many({"can": photos("can"), twin: photos("can", seed=1), "dice": photos("dice")})
    ties = (each for each in photos("can", 8, seed=2) if recognizer.predict(each).status == "ambiguous")
    camera = FakeCamera(next(ties))
    page = visit(serve(camera, recognizer=recognizer), "phone")
    page.sees_only("#label", "Which one is it?")
    page.sees(".sighting small", twin)
    page.sees(".box", " or ")
    assert page.keeps_its_width()
    page.press(twin)
    page.sees("#toast", f"Learnt from this view of {twin}")
    page.sees((".object", twin), "4 views")

    camera.image = photos("dice")[0]
    page.sees_only("#label", "dice")
    page.sees("#confidence", "% sure")
    page.press("Right")
    page.sees("#toast", "dice")


def test_a_card_stays_under_the_pointer_and_a_double_click_dismisses_one(visit, serve, recognizer):
    [can], [dice], [gear] = (photos(name, 1) for name in ("can", "dice", "gear"))
    camera = FakeCamera(can)
    server = serve(camera, recognizer=recognizer)
    page = visit(server)
    page.type("#name", "can")
    page.gesture(button := page.aim("It's can"))
    for count, camera.image in ((2, dice), (3, gear)):
        page.sees_only(".sighting small", *["desk"] * count)
    page.gesture(button, DOWN, UP)
    page.sees("#report", "Enrolled can")
    assert server.predict(can)[0]["label"] == "can"
    page.sees_only(".sighting small", "desk", "desk")
    time.sleep(1.2)  # the report has moved the cards from under the pointer, so they take their order again
    page.press_twice("Dismiss", apart=0.3)
    page.sees("#undismiss", "1 dismissed")
    assert len(server.get("sightings")) == 1
    page.press("#undismiss")
    eventually(lambda: server.get("status")["dismissed"] == 0)


def test_a_thing_that_is_turned_is_listed_once_and_stays_dismissed_after_a_restart(visit, serve, tmp_path):
    sides = [belt.render("can", 0.5, angle, 1) for angle in range(0, 41, 10)]

    def turn(server, camera):
        for camera.image in sides:
            eventually(lambda: server.service.cameras[0].latest.image is camera.image)
            frame = server.service.cameras[0].latest
            server.service.unknowns._consider(frame, frame.predictions[0])  # which a busy machine might skip

    with Recognizer(gallery=tmp_path / "shop.db", device="cpu") as recognizer:
        first, last = recognizer.embed([sides[0], sides[-1]])
        assert first @ last < SAME_THING
        page = visit(server := serve(camera := FakeCamera(sides[0]), recognizer=recognizer))
        page.sees(".sighting")
        turn(server, camera)
        assert len(server.get("sightings")) == 1
        page.press("Dismiss")
        page.sees("#undismiss", "1 dismissed")
        restarted = serve(camera, recognizer=recognizer)
        sides.reverse()
        turn(restarted, camera)
        assert server.get("sightings") == restarted.get("sightings") == []


def test_a_sighting_is_named_in_its_sheet_even_after_it_has_left_the_list(visit, server):
    page = visit(server, "phone")
    page.press(".name-it")
    page.type("Its name", "mug")
    server.service.unknowns.remove(*server.service.unknowns.recent())
    page.press("Teach")
    page.sees_only("#label", "mug")
    assert [is_about(each, picture(1)) for each in stored(server, "mug")] == [True]
