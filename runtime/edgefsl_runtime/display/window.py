"""The window of `run --show`, in which a key teaches what is in view."""

import logging
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import cv2

from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.display.name_field import NameField
from edgefsl_runtime.display.overlay import annotate
from edgefsl_runtime.enrollment.collecting import LIVE_SECONDS
from edgefsl_runtime.enrollment.session import EnrollmentSession
from edgefsl_runtime.errors import EdgeFSLError, SourceError, TwinNameError
from edgefsl_runtime.gallery.history import describe_undo
from edgefsl_runtime.recognizer import Recognizer
from edgefsl_runtime.results.boxes import Box
from edgefsl_runtime.results.predictions import Result
from edgefsl_runtime.sources.frames import Notice

log = logging.getLogger(__name__)

_MESSAGE_SECONDS = 4.0  # for each line
_ENTER, _ESCAPE, _BACKSPACE = (10, 13), 27, (8, 127)
_QUESTION = "What is it called? Enter keeps, Esc cancels."
_HELP = "T teach   U undo   Q quit"


def window_problem() -> str | None:
    """Why no window can be opened, if none can. Another process tries, because Qt aborts the one that fails."""
    trial = subprocess.run(
        [sys.executable, "-c", "import cv2; cv2.namedWindow('trial')"], capture_output=True, check=False
    )
    if trial.returncode == 0:
        return None
    if b"not implemented" in trial.stderr:
        return "This OpenCV has no windows. Run `pip uninstall opencv-python-headless && pip install opencv-python`."
    return "There is no display to open a window on. Set DISPLAY, or use --save OUT.mp4 in place of --show."


def _is_closed(title: str) -> bool:
    try:
        return cv2.getWindowProperty(title, cv2.WND_PROP_VISIBLE) == 0
    except cv2.error:  # Qt has shut down with its last window
        return True


@dataclass
class _Prompt:
    """The name that is being typed, while a session watches from the key press on."""

    session: EnrollmentSession
    text_field: NameField | None
    """Where it is typed. None once that has closed, and for a Python without Tk, whose keys come from the picture."""
    name: str = ""
    named: bool = False
    twin: str | None = None
    """The object whose name this nearly is, once that has been pointed out. Another Enter then insists."""
    start: float = field(default_factory=time.monotonic)

    @property
    def watching(self) -> bool:
        return time.monotonic() - self.start < LIVE_SECONDS


class Window:
    """One window for each source. Teaching takes the first region of the first source."""

    def __init__(self, recognizer: Recognizer, regions: Regions) -> None:
        if problem := window_problem():
            raise SourceError(problem)
        self._recognizer, self._regions = recognizer, replace(regions, boxes=regions.boxes and regions.boxes[:1])
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="edgefsl-teach")
        self._task: Future[str] | None = None
        self._prompt: _Prompt | None = None
        self._message = ("", 0.0)
        self._latest: dict[str, tuple[Result, str]] = {}
        self._lines: dict[str, Box | None] = {}
        self._titles: dict[str, str] = {}

    def __enter__(self) -> "Window":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._prompt is not None and self._prompt.text_field is not None:
            self._prompt.text_field.close()
        if self._prompt is not None and self._prompt.named:
            self._learn(self._prompt)
        with self._prompt.session if self._prompt else nullcontext():
            self._worker.shutdown()
        self._collect()
        cv2.destroyAllWindows()

    def show(self, result: Result, status: str, *, line: Box | None = None) -> None:
        self._latest[result.source], self._lines[result.source] = (result, status), line
        if self._prompt and self._prompt.watching and result.source == next(iter(self._latest)):
            self._prompt.session.offer(result.image)
        self._draw(result.source)

    def notify(self, notice: Notice) -> None:
        """Take the label off a source that has gone offline."""
        if notice.kind == "offline" and notice.source in self._latest:
            last = self._latest[notice.source][0]
            self._latest[notice.source] = (replace(last, predictions=[], image=last.image // 3), "offline")
            self._draw(notice.source)

    def poll(self, seconds: float = 0.0) -> bool:
        """Handle keys for `seconds`. False once the user has quit."""
        deadline = time.monotonic() + seconds
        while self._latest:
            key = cv2.waitKey(max(1, min(50, round(1000 * (deadline - time.monotonic())))))
            if any(map(_is_closed, self._titles.values())) or (key >= 0 and not self._press(key)):
                return False
            if self._prompt is not None:
                self._read_field(self._prompt)
            if self._prompt is not None and self._prompt.named and not self._prompt.watching:
                self._learn(self._prompt)
            if self._collect() or key >= 0 or seconds > 0.2:
                self._draw(next(iter(self._latest)))
            if time.monotonic() >= deadline - 0.001:
                break
        return True

    def _press(self, key: int) -> bool:
        prompt = self._prompt
        if prompt is not None and not prompt.named:
            if key == _ESCAPE:
                self._cancel(prompt)
            elif prompt.text_field is not None:
                pass
            elif key in _ENTER:
                self._confirm(prompt)
            elif key in _BACKSPACE:
                prompt.name, prompt.twin = prompt.name[:-1], None
            elif 32 <= key < 127:  # OpenCV gives one byte a key, and Shift and the arrows land above this range
                prompt.name, prompt.twin = prompt.name + chr(key), None
        elif key in (ord("q"), ord("Q"), _ESCAPE):
            return False
        elif key in (ord("t"), ord("T"), ord(" ")) and prompt is None and self._task is None:
            result, _ = next(iter(self._latest.values()))
            if result.predictions:
                self._prompt = _Prompt(self._recognizer.start_enrollment(roi=self._regions), NameField(_QUESTION))
                self._prompt.session.offer(result.image)
        elif key in (ord("u"), ord("U")) and prompt is None and self._task is None:
            self._task = self._worker.submit(lambda: describe_undo(self._recognizer.undo()))
        return True

    def _read_field(self, prompt: _Prompt) -> None:
        if prompt.text_field is None or prompt.text_field.is_open:
            return
        closed, prompt.text_field = prompt.text_field, None
        try:
            name = closed.answer()
        except OSError:
            log.warning("Without Tk (Debian's python3-tk), a name is typed in the picture, in lower-case ASCII.")
            return
        if name is None:
            self._cancel(prompt)
            return
        prompt.name, prompt.twin = name, prompt.twin if name == prompt.name else None
        self._confirm(prompt)
        if not prompt.named:
            prompt.text_field = NameField(f"{prompt.twin} exists. Enter makes a second object, Esc cancels.", name)

    def _cancel(self, prompt: _Prompt) -> None:
        if prompt.text_field is not None:
            prompt.text_field.close()
        prompt.session.cancel()
        self._prompt = None

    def _confirm(self, prompt: _Prompt) -> None:
        try:
            self._recognizer.check_name(prompt.name, allow_twin=prompt.twin is not None)
        except TwinNameError as error:
            prompt.twin = error.twin
            return
        except EdgeFSLError:  # no name gets a number, and anything else is met again and shown when finishing
            pass
        prompt.named = True

    def _learn(self, prompt: _Prompt) -> None:
        def enroll() -> str:
            taken = set(self._recognizer.labels)
            numbered = (f"object {number}" for number in range(1, len(taken) + 2))
            name = prompt.name.strip() or next(name for name in numbered if name not in taken)
            return str(prompt.session.finish(name, allow_twin=True))

        self._prompt = None
        self._task = self._worker.submit(enroll)

    def _collect(self) -> bool:
        if self._task is None or not self._task.done():
            return False
        task, self._task = self._task, None
        try:
            message = task.result()
        except EdgeFSLError as error:
            message = str(error)
        log.info("%s", message)
        self._message = (message, time.monotonic() + _MESSAGE_SECONDS * len(message.splitlines()))
        return True

    def _draw(self, source: str) -> None:
        result, status = self._latest[source]
        if self._prompt is not None:
            twin = self._prompt.twin
            keys = f"{twin} exists. Enter makes a second object" if twin else "Enter keeps, Esc cancels"
            typed = f"Name: {self._prompt.name}" + ("" if self._prompt.named else f"_   {keys}")
            typed = "Type its name in the small window" if self._prompt.text_field else typed
            status = f"{'Move it about.  ' if self._prompt.watching else ''}{typed}"
        elif self._task is not None:
            status = "Learning"
        else:
            status = self._message[0] if time.monotonic() < self._message[1] else f"{status}   {_HELP}"
        if source not in self._titles:
            self._titles[source] = f"edgefsl {len(self._titles) + 1}" if self._titles else "edgefsl"
            cv2.namedWindow(self._titles[source], cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
            scale = min(1.0, 1280 / result.image.shape[1], 800 / result.image.shape[0])
            cv2.resizeWindow(
                self._titles[source], round(result.image.shape[1] * scale), round(result.image.shape[0] * scale)
            )
        cv2.imshow(self._titles[source], annotate(result, status, line=self._lines[source]))
