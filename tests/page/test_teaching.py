"""Teaching from the camera: the held button, boxes, and lessons that are broken off."""

import io
import itertools
import time

import cv2
import numpy as np
from selenium.webdriver import Keys

from edgefsl_runtime.sources.photos import read_photo
from tests.detection.scenery import laid
from tests.detection.waved import waved
from tests.page.hands import DOWN, UP, needs_chromium
from tests.page.views import is_about, stored
from tests.server.rig import FakeCamera, eventually, picture

HALVES = np.hstack([picture(2), picture(3)])
RIGHT_HALF = ((0.5, 0.01), (0.99, 0.99))


def test_holding_the_button_teaches(visit, server, camera, screen):
    page = visit(server, screen)
    page.sees_only("#label", "Unknown")
    assert page.is_in_sight("#stage") and page.is_in_sight("#hold")
    page.type("#name", "<b>x</b>")
    page.press("Hold to teach", seconds=0.6)
    page.sees("#report", "Enrolled <b>x</b>")
    page.sees_only("#label", "<b>x</b>")
    page.sees_only("#candidates li", "<b>x</b> 1.00")
    page.sees("#events li", "<b>x</b> appeared desk")
    camera.image = None
    page.sees("#curtain", "desk is unplugged")
    page.sees_only("#label", "No picture")


def test_the_keyboard_teaches_and_tab_leaves_the_button(visit, server):
    page = visit(server)
    page.sees_only("#label", "Unknown")
    page.type("#name", "mug")
    page.keys(Keys.ENTER, Keys.TAB)
    assert page.run("return document.activeElement.id") == "choose"
    page.press("#name")
    page.keys(Keys.TAB, " ")
    page.sees("#hold", "Recording")
    page.keys(Keys.ESCAPE)
    page.sees("#report", "nothing was learnt")
    assert server.names() == []
    page.keys(" ")
    page.sees("#hold", "Recording")
    time.sleep(0.2)
    page.keys(Keys.ENTER)
    page.sees("#report", "Enrolled mug")


def test_every_button_learns_the_box_that_is_marked_and_only_once(visit, serve, screen):
    server = serve(FakeCamera(HALVES))
    page = visit(server, screen)
    page.mark(*RIGHT_HALF)
    page.press(("#wrong", "Name it"))
    page.type("Its name", "named\n")
    page.sees("#report", "Enrolled named")
    assert [is_about(each, picture(3)) for each in stored(server, "named")] == [True]

    page.mark((0.5, 0.01), (0.005, 0.99))
    page.press("Scene is empty")
    page.sees("#report", "the empty scene")
    [view] = server.get("gallery")["empty"]
    assert is_about(read_photo(io.BytesIO(server.service.recognizer.gallery.picture(view))), picture(2))

    page.mark((0.6, 0.2), (0.9, 0.9))
    page.type("#name", "twice")
    page.press_twice("Teach this box", apart=0.3)
    page.sees("#report", "Enrolled twice")
    page.sees_only("#hold", "Hold to teach")
    assert len(stored(server, "twice")) == 1 and server.service.sessions._sessions == ()


def test_a_tap_on_a_moving_object_teaches_the_frame_that_was_tapped(visit, serve):
    first, later = (cv2.resize(laid("steel", ("orange", x, 200))[0], None, fx=2, fy=2) for x in (200, 330))
    camera = FakeCamera(first)
    server = serve(camera, find=True)
    page = visit(server, "phone")
    page.sees_only(".box", "unknown")
    # The object moves on while the page still shows it where it was, as over a slow link.
    page.run("self.requestAnimationFrame = () => {}")
    time.sleep(0.3)
    camera.image = later
    eventually(lambda: server.service.cameras[0].latest.image is later)
    page.press("#picture", at=(200 / 640, 0.5))
    page.until(lambda: page.look("#video", "return element.width") == 1280)
    page.type("#name", "orange")
    page.press("Teach this box")
    page.sees("#report", "Enrolled orange")
    [whole] = server.service.recognizer.pictures(first, find=True)
    assert [is_about(each, whole) for each in stored(server, "orange")] == [True]


def test_a_lesson_stays_with_its_camera_and_so_does_a_reload(visit, serve, camera):
    server = serve(camera, FakeCamera(picture(2), "shelf"))
    page = visit(server)
    page.press((".tile", "shelf"))
    page.sees_only("#source", "shelf")
    page.reload()
    page.sees("#rate", "fps")
    page.type("#name", "tin")
    other = page.aim((".tile", "desk"))
    page.press("Hold to teach")
    page.gesture(other, DOWN, UP)
    assert page.texts("#source") == ["shelf"]
    page.sees("#report", "Enrolled tin")
    assert all(is_about(each, picture(2)) for each in stored(server, "tin"))
    page.sees("#events li", "tin appeared shelf")


def test_a_swipe_over_the_picture_scrolls(visit, server):
    needs_chromium("scroll by touch")
    page = visit(server, "phone")
    page.sees("#rate", "fps")
    page.drag("#picture", (0.4, 0.9), (0.5, 0.1))
    page.until(lambda: page.run("return scrollY") > 50)
    page.sees("#rate", "fps")
    assert page.texts("#selection") == []


def test_reloads_during_lessons_teach_nothing_and_use_none_up(visit, server):
    page = visit(server)
    page.sees("#rate", "fps")
    page.type("#name", "mug")
    for _ in range(4):
        page.gesture(button := page.aim("Hold to teach"), DOWN)
        page.sees("#hold", "Recording")
        page.reload()
        page.gesture(button, UP)
        page.sees("#report", "reloaded, so nothing was learnt")
    assert server.names() == []
    page.press("Hold to teach", seconds=0.6)
    page.sees("#report", "Enrolled mug")


def test_a_restart_during_a_lesson_is_said_to_have_taught_nothing(visit, serve, server, relay):
    link, restarted = relay(server), serve(FakeCamera(picture(1)))
    page = visit(link)
    page.sees("#rate", "fps")
    page.type("#name", "mug")
    page.gesture(button := page.aim("Hold to teach"), DOWN)
    eventually(lambda: any(each.session.frames > 3 for each in server.service.sessions._sessions))
    link.lead_to(restarted)
    page.gesture(button, UP)
    page.until(lambda: "nothing was learnt" in "".join(page.texts("#report")).lower())
    page.press("Hold to teach", seconds=0.6)
    page.sees("#report", "Enrolled mug")
    assert (server.names(), restarted.names()) == ([], ["mug"])


def test_a_twin_name_is_asked_about(visit, server):
    server.enroll("banana", picture(2))
    page = visit(server)
    page.type("#name", "Banana")
    page.press("Hold to teach", seconds=0.5)
    page.press("Cancel")
    page.press("Hold to teach")
    page.press("A different object")
    page.sees("#hold", "Recording")
    page.press("#hold")
    page.sees("#report", "Enrolled Banana")
    assert server.names() == ["Banana", "banana"]


def test_a_waved_object_is_shown_outlined_and_a_still_one_gets_advice(visit, server, camera):
    page, frames = visit(server), itertools.cycle(waved("ball"))
    page.type("#name", "ball")
    page.press("Hold to teach", seconds=1)
    page.sees("#report.risky", "move it from side to side")
    page.press(("#report button", "Undo"))
    page.sees_no("#report")
    camera.image = next(frames)
    page.press("Hold to teach")
    while page.texts("#hold.recording"):
        camera.image = next(frames)
        time.sleep(0.1)
    page.sees("#report:not(.risky)", "Enrolled ball")
    shown = read_photo(io.BytesIO(server.http.get(page.look("#report img", "return element.src")).content))
    assert shown[:, :40].min() > 140 > next(frames)[:, :40].min()
