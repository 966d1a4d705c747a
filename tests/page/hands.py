"""Using the page as a person does: presses at places on the screen, and keystrokes. Scripts fill in nothing."""

import math
import time

import pytest
from selenium.webdriver import ActionChains, Keys

from tests.page import browsers

SCREENS = {"desk": (1280, 800), "phone": (390, 720)}
DOWN, UP = {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}
_DOUBLE_CLICK = 0.55  # seconds
_PATIENCE = 30

# A target is a selector, a selector with a text that its element holds, or else the words of a button or a field.
_FIND = """
const [selector, text, words] = arguments[0];
const plain = (each) => each.replace(/[\\u2068\\u2069]/g, "").replace(/\\s+/g, " ").trim();
const scope = (words && [...document.querySelectorAll("dialog[open]")].at(-1)) || document;
const isMeant = (each) => words
    ? [each.textContent, each.getAttribute("aria-label") ?? ""].map(plain).includes(words)
    : plain(each.textContent).includes(text);
const found = [...scope.querySelectorAll(selector)].filter((each) => each.getClientRects().length && isMeant(each));
const [element] = found;
"""
_AIM = """
if (!element || element.matches(":disabled, [aria-disabled=true]")) return "it is missing or disabled";
const aim = () => {
    const { left, top, width, height } = element.getBoundingClientRect();
    const point = [Math.round(left + width * arguments[1][0]), Math.round(top + height * arguments[1][1])];
    return element.contains(document.elementFromPoint(...point)) && point;
};
return aim() || (element.scrollIntoView({ block: "center", inline: "nearest" }), aim()) || "it is covered";
"""
# The page may shift between aiming and pressing, as when its first frame comes. A person would follow it, so a press
# that comes down on something else is dropped whole, and made again.
_GUARD = """
self.guard?.abort();
const { signal } = (self.guard = new AbortController());
self.missed = null;
for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
    addEventListener(type, (event) => {
        if (type === "pointerdown") self.missed ??= !element?.contains(event.target);
        if (self.missed) event.preventDefault(), event.stopImmediatePropagation();
    }, { capture: true, signal });
}
"""
_WATCH_FAULTS = """
self.faults = [];
for (const type of ["error", "unhandledrejection", "securitypolicyviolation"]) {
    addEventListener(type, (event) => faults.push(`${event.message ?? event.reason?.stack ?? event.blockedURI}`));
}
"""
_CATCH_CHOOSER = """
addEventListener("click", function take(event) {
    if (event.target.type !== "file") return;
    event.preventDefault();
    self.chooser = event.target;
    removeEventListener("click", take, true);
}, true);
"""


def needs_chromium(what):
    if browsers.NAME != "chromium":
        pytest.skip(f"only Chromium's driver can {what}")


def move(point, milliseconds=0):
    return {"type": "pointerMove", "x": round(point[0]), "y": round(point[1]), "duration": milliseconds}


def pause(seconds):
    return {"type": "pause", "duration": round(1000 * seconds)}


class Page:
    def __init__(self, browser, url, screen):
        self.browser, self.is_phone = browser, screen == "phone"
        self._pointer = "touch" if self.is_phone and browsers.NAME != "webkit" else "mouse"
        self._last_press = (0, (0, 0))
        browsers.resize(browser, *SCREENS[screen], touch=self.is_phone)
        browser.get(url)
        self.run(_WATCH_FAULTS)

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def reload(self):
        assert self.faults() == []
        self.browser.refresh()
        self.run(_WATCH_FAULTS)

    def faults(self):
        return self.run("return self.faults ?? []")

    def look(self, target, script, *arguments):
        """`script` has the target's visible elements in `found`, and the first in `element`."""
        if isinstance(target, tuple):
            query = [*target, None]
        else:
            query = [target, "", None] if target[0] in "#." else ["button, a, input, textarea", None, target]
        return self.run(_FIND + script, query, *arguments)

    def texts(self, target):
        return self.look(target, "return found.map((each) => plain(each.innerText ?? ''))")

    def value(self, target):
        return self.look(target, "return element?.value")

    def box(self, target):
        return self.until(lambda: self.look(target, "return element?.getBoundingClientRect().toJSON()"))

    def until(self, check, wanted=bool):
        deadline = time.monotonic() + _PATIENCE
        while not wanted(value := check()):
            assert time.monotonic() < deadline, f"still {value!r}; {self.texts('#notices')}; {self.faults()}"
            time.sleep(0.08)
        return value

    def sees(self, target, text=""):
        self.until(lambda: self.texts(target), lambda texts: any(text in each for each in texts))

    def sees_only(self, target, *texts):
        self.until(lambda: self.texts(target), lambda found: found == list(texts))

    def sees_no(self, target):
        self.sees_only(target)

    def is_in_sight(self, target):
        box, (width, height) = self.box(target), self.run("return [innerWidth, innerHeight]")
        return box["left"] >= 0 and box["top"] >= 0 and box["right"] <= width + 1 and box["bottom"] <= height + 1

    def keeps_its_width(self):
        """A phone's browser widens the window to fit the page, so that is no measure."""
        widths = "[document.documentElement, ...document.querySelectorAll('dialog')]"
        return self.run(f"return {widths}.every((each) => each.scrollWidth <= each.clientWidth)")

    def aim(self, target, at=(0.5, 0.5), *, guard=""):
        """The place on the screen of a point of the target, once a pointer would really meet it there."""
        return self.until(lambda: self.look(target, guard + _AIM, at), lambda point: isinstance(point, list))

    def gesture(self, point, *steps):
        """Go to `point`, and take `steps`. It comes late enough not to be the last one's double-click."""
        when, where = self._last_press
        if math.dist(point, where) < 30:
            time.sleep(max(0, when + _DOUBLE_CLICK - time.monotonic()))
        pointer = {"type": "pointer", "id": self._pointer, "parameters": {"pointerType": self._pointer}}
        self.browser.execute("actions", {"actions": [{**pointer, "actions": [move(point), *steps]}]})
        if DOWN in steps:
            self._last_press = (time.monotonic(), point)

    def press(self, target, *, at=(0.5, 0.5), seconds=0):
        self._hit(target, at, DOWN, pause(seconds), UP)

    def press_twice(self, target, *, apart=0.12):
        self._hit(target, (0.5, 0.5), DOWN, UP, pause(apart), DOWN, UP)

    def _hit(self, target, at, *steps):
        def attempt():
            self.gesture(self.aim(target, at, guard=_GUARD), *steps)
            if missed := self.run("return self.missed"):
                print(f"The page moved under a press on {target}.")
            return not missed

        def is_still():
            point = self.aim(target, at)
            time.sleep(0.3)
            return point == self.aim(target, at)

        if not self._last_press[0]:  # while it loads, it may also shift between the press and the release
            self.until(is_still)
        self.until(attempt)

    def drag(self, target, start, end):
        self.aim(target, end)
        start, end = self.aim(target, start), self.aim(target, end)
        steps = [[a + (b - a) * share for a, b in zip(start, end, strict=True)] for share in (0.3, 0.6, 1)]
        self.gesture(start, DOWN, *(move(each, 20) for each in steps), pause(0.15), UP)  # so that it is no fling

    def mark(self, start, end):
        self.sees("#rate", "fps")
        if self.is_phone:
            self.press("Mark a box")
        self.drag("#picture", start, end)
        self.sees("#selection")

    def keys(self, *keys):
        ActionChains(self.browser).send_keys("".join(keys).replace("\n", Keys.ENTER)).perform()

    def type(self, target, text):
        """Press a field, and type over what it holds."""
        self.press(target)
        ActionChains(self.browser).key_down(Keys.CONTROL).send_keys("a").key_up(Keys.CONTROL).perform()
        self.keys(text)

    def choose(self, target, *paths):
        """Press a button that opens the system's dialog for files. WebDriver answers in that dialog's place."""
        if paths[0].is_dir():
            needs_chromium("choose a folder")
        self.run(_CATCH_CHOOSER)
        self.press(target)
        self.until(lambda: self.run("return self.chooser")).send_keys("\n".join(map(str, paths)))
        self.run("self.chooser = null")

    def drop(self, *paths):
        needs_chromium("drag files in")
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            self.browser.execute_cdp_cmd("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 200, "data": data})
